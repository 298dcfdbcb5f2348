"""Loading and saving Hugging Face models, with errors that say what to do."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from debiasqa._errors import DebiasQAError, first_line, is_out_of_memory
from debiasqa._host import shared_override
from debiasqa._hub import check_access, explain, pinned

T = TypeVar("T")

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Pretrained:
    model: Any
    tokenizer: Any
    revision: str | None
    """The Hub commit, unless the model came from a folder."""
    trained: bool = False
    """Whether it came with a span head."""

    def save(self, folder: Path) -> None:
        with quiet():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)


def load_model(name: str, *, trained: bool, tokenizer: Any = None) -> Pretrained:
    """Load a model in float32. Unless it must be `trained` already, a missing span head is made new."""
    return cache_first(name, partial(_load, trained=trained, tokenizer=tokenizer))


def cache_first(name: str, read: Callable[..., T]) -> T:
    """Have `read`, which is like a `from_pretrained`, take a folder, the Hub's cache, or else the Hub."""
    folder = os.path.expanduser(name)  # noqa: PTH111 (pathlib raises on an unknown ~user)
    is_local = Path(folder).is_dir()
    if not is_local and (Path(folder).exists() or name.startswith((".", "/", "~"))):
        raise DebiasQAError(
            f"There is no model folder at {name}. Pass a folder or a Hugging Face model name."
        )
    try:
        if is_local:
            return read(folder, local_files_only=True)
        repository, revision = pinned(name)
        with suppress(OSError, ValueError, _NoTokenizer):  # The cache lacks all of it, or a part.
            return read(repository, revision=revision, local_files_only=True)
        check_access(name, "model")
        return read(repository, revision=revision)
    except Exception as error:
        if isinstance(error, DebiasQAError) or is_out_of_memory(error):
            raise
        cause = (
            not is_local and explain(error, name, "model")
        ) or f"{first_line(error).rstrip('.')}. Mend that"
        raise DebiasQAError(
            f"Cannot load the model '{name}': {cause}, or pass a folder that holds a model."
        ) from error


class _NoTokenizer(DebiasQAError):
    pass


def _load(name: str, trained: bool, tokenizer: Any, **where: Any) -> Pretrained:
    from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoTokenizer
    from transformers.utils.hub import cached_file

    with quiet():
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **where)
        made_for = config.architectures or []
        if trained and made_for and not any("QuestionAnswering" in kind for kind in made_for):
            raise untrained(name)
        config.num_labels = 2
        if tokenizer is None:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **where)
        model, report = AutoModelForQuestionAnswering.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **where,
        )
    # The cache keeps a model's files in a folder named after their commit.
    revision = (
        None if Path(name).is_dir() else Path(str(cached_file(name, "config.json", **where))).parent.name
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
        raise _NoTokenizer(f"'{name}' has no tokenizer files. Save the tokenizer beside the model.")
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
