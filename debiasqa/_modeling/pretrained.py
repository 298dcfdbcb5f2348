"""Loading and saving Hugging Face models, with errors that say what to do."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from debiasqa._errors import DebiasQAError, first_line

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    revision: str | None
    """The Hub commit, unless the model came from a folder."""

    def save(self, folder: Path) -> None:
        with _quiet():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)


def load_pretrained(name: str, *, trained: bool) -> Pretrained:
    """Load a model in float32. Unless it must be `trained` already, a missing span head is made new."""
    if not Path(name).is_dir() and (Path(name).exists() or name.startswith((".", "/", "~"))):
        raise DebiasQAError(
            f"There is no model folder at {name}. Pass a folder or a Hugging Face model name."
        )
    from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoTokenizer
    from transformers.utils.hub import cached_file, extract_commit_hash

    try:
        with _quiet():
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            revision = (
                None if Path(name).is_dir() else extract_commit_hash(cached_file(name, "config.json"), None)
            )
            made_for = config.architectures or []
            if trained and made_for and not any("QuestionAnswering" in kind for kind in made_for):
                raise _untrained(name)
            config.num_labels = 2
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, report = AutoModelForQuestionAnswering.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    except DebiasQAError:
        raise
    except Exception as error:
        raise DebiasQAError(
            f"Cannot load the model '{name}' ({first_line(error)}). "
            "Check the name and the network, or pass a folder that holds the model."
        ) from error

    new = sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})
    if trained and new:
        raise _untrained(name)
    if inside := [key for key in new if key.startswith(f"{model.base_model_prefix}.")]:
        _log.warning("%s has no weights for %d encoder tensors, such as %s.", name, len(inside), inside[0])
    _check_tokenizer(name, tokenizer, model)
    return Pretrained(model, tokenizer, revision)


def _check_tokenizer(name: str, tokenizer: Any, model: Any) -> None:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise DebiasQAError(
            f"The tokenizer of '{name}' gives no character offsets. Use one with a tokenizer.json."
        )
    # With no tokenizer files, transformers makes one that knows the special tokens only.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise DebiasQAError(f"'{name}' has no tokenizer files. Save the tokenizer beside the model.")
    if len(tokenizer) > (rows := model.get_input_embeddings().weight.shape[0]):
        raise DebiasQAError(
            f"The tokenizer of '{name}' has {len(tokenizer):,} tokens, but the model embeds {rows:,}. "
            "Save the model with its own tokenizer."
        )


def _untrained(name: str) -> DebiasQAError:
    return DebiasQAError(
        f"'{name}' has no trained span head, so its answers would be random. "
        f"Train it with `debiasqa run --model {name}`, or pass a question-answering checkpoint."
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers' report on weights, which `load_pretrained` checks itself."""
    from transformers.utils import logging as settings

    verbosity, bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if bars:
            settings.enable_progress_bar()
