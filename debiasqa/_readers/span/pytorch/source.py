"""Where a model comes from: a name, a folder, or the caller's own loaded model."""

from __future__ import annotations

import copy
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from debiasqa._errors import DebiasQAError
from debiasqa._hub import Loading, cache_first, model_file
from debiasqa._readers.span.pytorch.adapters import load_adapter, merged, unwrapped
from debiasqa._readers.span.pytorch.pretrained import (
    Pretrained,
    check_tokenizer,
    load_model,
    read_tokenizer,
    untrained,
)
from debiasqa._readers.span.pytorch.tensors import tensor_checksum

_LOADED = "a loaded "


@dataclass(frozen=True)
class ModelSource:
    model: Any
    tokenizer: Any = None
    """A loaded tokenizer or the name of one. A model that is given by name has its own."""
    loading: Loading = field(default_factory=Loading)

    def __post_init__(self) -> None:
        if self.is_named:
            return
        if not (isinstance(self.model, torch.nn.Module) and hasattr(self.model, "base_model")):
            raise DebiasQAError(
                f"A model is a name, a folder or a transformers model, not a {type(self.model).__name__}."
            )
        if self.tokenizer is None:
            raise DebiasQAError("A loaded model needs its tokenizer. Pass it as tokenizer=.")

    @property
    def is_named(self) -> bool:
        return isinstance(self.model, str | os.PathLike)

    @cached_property
    def name(self) -> str:
        """A loaded model is known by its weights."""
        if self.is_named:
            return str(os.fspath(self.model))
        return f"{_LOADED}{type(self.model).__name__} {tensor_checksum(self.model.state_dict())[:12]}"

    def load(self, *, trained: bool) -> Pretrained:
        """A loaded model is copied, so that the caller's keeps its weights, device, precision and mode."""
        if self.is_named:
            if self.name.startswith(_LOADED) and not os.path.isdir(self.name):  # noqa: PTH112
                raise DebiasQAError(
                    f"This run began from {self.name}. Repeat the whole call, with resume=True."
                )
            load = load_adapter if self._is_adapter() else load_model
            pretrained = load(self.name, trained=trained, tokenizer=self._tokenizer(), loading=self.loading)
            return replace(pretrained, model=merged(pretrained.model))
        from transformers import AutoModelForQuestionAnswering

        model = merged(copy.deepcopy(unwrapped(self.model)).float())
        if has_head := any("QuestionAnswering" in kind.__name__ for kind in type(model).__mro__):
            model.zero_grad()
        elif trained:
            raise untrained(self.name)
        else:
            encoder, model.config.num_labels = model.base_model, 2
            model = AutoModelForQuestionAnswering.from_config(model.config, dtype=torch.float32)
            model.base_model.load_state_dict(encoder.state_dict(), strict=False)
        tokenizer = self._tokenizer()
        check_tokenizer(self.name, tokenizer, model)
        return Pretrained(model, tokenizer, None, trained=has_head)

    def _tokenizer(self) -> Any:
        if not isinstance(self.tokenizer, str | os.PathLike):
            return self.tokenizer
        if self.is_named and self.name.partition("@")[0] == os.fspath(self.tokenizer):
            return None
        return cache_first(os.fspath(self.tokenizer), read_tokenizer, self.loading.access)

    def _is_adapter(self) -> bool:
        access = self.loading.access
        return not model_file(self.name, "config.json", access) and bool(
            model_file(self.name, "adapter_config.json", access)
        )
