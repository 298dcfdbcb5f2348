"""Loading and saving Hugging Face models, with errors that say what to do."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from debiasqa._errors import DebiasQAError, optional
from debiasqa._host import shared_override
from debiasqa._hub import Incomplete, Loading, cache_first, commit_of
from debiasqa._store.published import MARK

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    revision: str | None
    """The Hub commit, unless the model came from a folder."""
    trained: bool = False
    """Whether it came with a span head."""

    @property
    def needs(self) -> list[str]:
        """What the run that saved these weights answered with, besides them."""
        return list(getattr(self.model.config, MARK, {}).get("needs", []))

    def save(self, folder: Path, needs: Sequence[str] | None = None) -> None:
        """`needs` go into config.json, so that a copy of the model alone can tell what it lacks."""
        if needs is not None:
            setattr(self.model.config, MARK, {"needs": list(needs)})
        with quiet():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)


def load_model(
    name: str, *, trained: bool, tokenizer: Any = None, loading: Loading | None = None
) -> Pretrained:
    """Load a model in float32. Unless it must be `trained` already, a missing span head is made new."""
    loading = loading or Loading()
    read = partial(_load, trained=trained, tokenizer=tokenizer, loading=loading)
    return cache_first(name, read, loading.access)


def read_tokenizer(name: str, **where: Any) -> Any:
    from transformers import AutoTokenizer

    try:
        with quiet():
            return AutoTokenizer.from_pretrained(name, trust_remote_code=False, **where)
    except (ImportError, ValueError) as error:
        if "tiktoken" in str(error):  # What transformers tries next, when it cannot read an spm.model.
            for package in ("sentencepiece", "google.protobuf"):
                optional(package, "sentencepiece")
        raise


def _load(name: str, trained: bool, tokenizer: Any, loading: Loading, **where: Any) -> Pretrained:
    from transformers import AutoConfig, AutoModelForQuestionAnswering
    from transformers.utils.hub import cached_file

    with quiet():
        config = copy.deepcopy(loading.config) or AutoConfig.from_pretrained(
            name, trust_remote_code=False, **where
        )
        if isinstance(config, str | os.PathLike):
            config = cache_first(
                os.fspath(config),
                partial(AutoConfig.from_pretrained, trust_remote_code=False),
                loading.access,
            )
        made_for = config.architectures or []
        if trained and made_for and not any("QuestionAnswering" in kind for kind in made_for):
            raise untrained(name)
        of_config = {key: value for key, value in loading.keywords.items() if hasattr(config, key)}
        config.update(of_config | {"num_labels": 2})
        if tokenizer is None:
            tokenizer = read_tokenizer(name, **where)
        model, report = AutoModelForQuestionAnswering.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            # With peft installed, transformers looks for an adapter, and would ask the Hub in any case.
            adapter_kwargs={"local_files_only": where.get("local_files_only", False)},
            **{key: value for key, value in loading.keywords.items() if key not in of_config},
            **where,
        )
    revision = (
        None if Path(name).is_dir() else commit_of(Path(str(cached_file(name, "config.json", **where))))
    )
    new = sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})
    if trained and new:
        raise untrained(name)
    if inside := [key for key in new if key.startswith(f"{model.base_model_prefix}.")]:
        _log.warning("%s has no weights for %d encoder tensors, such as %s.", name, len(inside), inside[0])
    check_tokenizer(name, tokenizer, model)
    return Pretrained(model, tokenizer, revision, trained=not new)


def check_tokenizer(name: str, tokenizer: Any, model: Any) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise DebiasQAError(
            f"The tokenizer of '{name}' gives no character offsets. Use one with a tokenizer.json."
        )
    # With no tokenizer files, transformers makes one that knows the special tokens only.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise Incomplete(f"'{name}' has no tokenizer files. Save the tokenizer beside the model.")
    if len(tokenizer) > (rows := model.get_input_embeddings().weight.shape[0]):
        raise DebiasQAError(
            f"The tokenizer of '{name}' has {len(tokenizer):,} tokens, but the model embeds {rows:,}. "
            "Save the model with its own tokenizer."
        )


def untrained(name: str) -> DebiasQAError:
    return DebiasQAError(
        f"'{name}' has no trained span head, so its answers would be random. "
        f"Train it with `debiasqa run --model {name}`, or pass a question-answering checkpoint."
    )


@shared_override
def quiet() -> Iterator[None]:
    """Silence transformers' report on weights, which `_load` checks itself."""
    from transformers.utils import logging as settings

    verbosity, bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    yield
    settings.set_verbosity(verbosity)
    if bars:
        settings.enable_progress_bar()
