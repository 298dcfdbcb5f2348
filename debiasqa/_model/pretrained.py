"""Loading and saving Hugging Face models, with errors that say what to do."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from debiasqa._model.backbone import is_encoder_weight, reads_one_way
from debiasqa._store.migrate import result_beside
from debiasqa._store.published import MARK
from debiasqa._store.settings import CHAT_PREFIX
from debiasqa._util.errors import DebiasQAError, optional
from debiasqa._util.global_settings import shared_override
from debiasqa._util.hub import Loading, commit_of, read_model


@dataclass(frozen=True)
class Pretrained:
    """A transformers model in memory, with its tokenizer."""

    model: Any
    tokenizer: Any
    revision: str | None
    """The Hub commit, unless the model came from a folder."""
    trained: bool = False
    """Whether it came with a span head."""

    @property
    def needs(self) -> list[str]:
        """Return what the run that saved these weights answered with besides them, such as plugins."""
        return list(getattr(self.model.config, MARK, {}).get("needs", []))

    def save(self, folder: Path, needs: Sequence[str] | None = None) -> None:
        """Save the model and its tokenizer.

        `needs` go into config.json, so that a copy of the model alone can tell what it lacks.
        """
        if needs is not None:
            setattr(self.model.config, MARK, {"needs": list(needs)})
        with quiet():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)


def load_model(
    name: str,
    *,
    trained: bool,
    tokenizer: Any = None,
    loading: Loading | None = None,
    allow_decoder: bool = False,
) -> Pretrained:
    """Load a model in float32. Unless it must be `trained` already, a missing span head is made new."""
    loading = loading or Loading()
    read = partial(_load, trained=trained, tokenizer=tokenizer, loading=loading, allow_decoder=allow_decoder)
    return read_model(name, read, loading.access)


def read_tokenizer(name: str, **where: Any) -> Any:
    """Load a tokenizer, and name the extra to install if it needs sentencepiece."""
    from transformers import AutoTokenizer

    try:
        with quiet():
            return AutoTokenizer.from_pretrained(name, trust_remote_code=False, **where)
    except (ImportError, ValueError) as error:
        if "tiktoken" in str(error):  # What transformers tries next, when it cannot read an spm.model.
            for package in ("sentencepiece", "google.protobuf"):
                optional(package, "sentencepiece")
        raise


def _load(
    name: str, trained: bool, tokenizer: Any, loading: Loading, allow_decoder: bool, **where: Any
) -> Pretrained:
    """Load and check a model. `where` holds the keywords of `from_pretrained` that locate its files."""
    revision = None
    if not Path(name).is_dir():
        # Every file comes from one commit, even if another is uploaded meanwhile.
        revision = loading.commit or _find_commit(name, where)
        where["revision"] = revision

    with quiet():
        config = _read_config(name, loading, where)
        is_stored_run = trained and _is_of_a_run(name, config)  # It answers as it was scored.
        if not (allow_decoder or is_stored_run):
            refuse_decoder(name, config)
        made_for = config.architectures or []
        if trained and made_for and not any("QuestionAnswering" in kind for kind in made_for):
            raise untrained(name)
        if tokenizer is None:
            tokenizer = read_tokenizer(name, **where)
        model, report = _read_weights(name, config, loading, where)

    random_weights = set(report["missing_keys"])
    random_weights.update(mismatch[0] for mismatch in report["mismatched_keys"])
    refuse_random_encoder(name, model, random_weights, report["unexpected_keys"])
    has_head = all("pooler" in key.split(".") for key in random_weights)
    if trained and not has_head:
        raise untrained(name)
    check_tokenizer(name, tokenizer, model)
    return Pretrained(model, tokenizer, revision, trained=has_head)


def _read_config(name: str, loading: Loading, where: dict[str, Any]) -> Any:
    """Return the config that the caller gave, as an object or by name, or else the model's own."""
    from transformers import AutoConfig

    read = partial(AutoConfig.from_pretrained, trust_remote_code=False)
    if not loading.config:
        return read(name, **where)
    if isinstance(loading.config, str | os.PathLike):
        return read_model(os.fspath(loading.config), read, loading.access)
    return copy.deepcopy(loading.config)


def _read_weights(name: str, config: Any, loading: Loading, where: dict[str, Any]) -> tuple[Any, Any]:
    """Return the model, and transformers' report of the weights that were missing or did not fit."""
    from transformers import AutoModelForQuestionAnswering

    for_config = {key: value for key, value in loading.keywords.items() if hasattr(config, key)}
    for_model = {key: value for key, value in loading.keywords.items() if key not in for_config}
    config.update(for_config | {"num_labels": 2})
    model, report = AutoModelForQuestionAnswering.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        # With peft installed, transformers looks for an adapter, and would ask the Hub in any case.
        adapter_kwargs={"local_files_only": where.get("local_files_only", False)},
        **for_model,
        **where,
    )
    return model, report


def _find_commit(name: str, where: dict[str, Any]) -> str:
    """Return the Hub commit that the name and any revision stand for."""
    from transformers.utils.hub import cached_file

    config = cached_file(name, "config.json", **where)
    if config is None:
        raise ValueError("it has no config.json")
    return commit_of(Path(config))


def _is_of_a_run(name: str, config: Any) -> bool:
    """Tell whether debiasqa saved this model."""
    return hasattr(config, MARK) or result_beside(Path(name)) is not None


def refuse_decoder(name: str, config: Any) -> None:
    """Stop if the model is a decoder, which cannot learn to say "no answer" in its first token."""
    if reads_one_way(config):
        raise DebiasQAError(
            f"'{name}' is a decoder ({config.model_type}). It reads from left to right, so its first token, "
            'which stands for "no answer", cannot see the passage. Choose an encoder such as BERT or '
            f"RoBERTa, or serve this model and pass it as {CHAT_PREFIX}NAME."
        )


def refuse_random_encoder(name: str, model: Any, missing: Iterable[str], unused: Iterable[str]) -> None:
    """Stop if any weight of the encoder is among the `missing`. `unused` are those that found no place."""
    random = sorted(key for key in missing if is_encoder_weight(model, key))
    if not random:
        return
    remedy = "Check that its weights are complete, and that its config.json belongs to them."
    without_prefix = random[0].partition(".")[2]
    renamed = [key for key in unused if key.endswith(f".{without_prefix}")]
    if renamed:
        remedy = (
            f"It has that one as {renamed[0]}. Call save_pretrained on the transformers model itself, "
            "which under DataParallel or DDP is `model.module`."
        )
    raise DebiasQAError(
        f"'{name}' has no fitting weights for {len(random)} tensors of its encoder, such as {random[0]}, "
        f"so they would be random. {remedy}"
    )


def check_tokenizer(name: str, tokenizer: Any, model: Any) -> None:
    """Stop unless the tokenizer gives offsets, has a vocabulary, and fits the model's embeddings."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise DebiasQAError(
            f"The tokenizer of '{name}' gives no character offsets. Use one with a tokenizer.json."
        )
    # With no tokenizer files, transformers makes one that knows the special tokens only.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise DebiasQAError(f"'{name}' has no tokenizer files. Save the tokenizer beside the model.")
    rows = model.get_input_embeddings().weight.shape[0]
    if len(tokenizer) > rows:
        raise DebiasQAError(
            f"The tokenizer of '{name}' has {len(tokenizer):,} tokens, but the model embeds {rows:,}. "
            "Save the model with its own tokenizer."
        )


def untrained(name: str) -> DebiasQAError:
    """Return the error for a model that has no trained span head."""
    return DebiasQAError(
        f"'{name}' has no trained span head, so its answers would be random. "
        f"Train it with `debiasqa run --model {name}`, or pass a question-answering checkpoint."
    )


@shared_override
def quiet() -> Iterator[None]:
    """Silence transformers' report on weights, which `_load` checks itself."""
    from transformers.utils import logging as settings

    verbosity = settings.get_verbosity()
    had_bars = settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    yield
    settings.set_verbosity(verbosity)
    if had_bars:
        settings.enable_progress_bar()
