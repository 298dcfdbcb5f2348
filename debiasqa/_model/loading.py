"""Where a model comes from: a name, a folder, or the caller's own loaded model."""

from __future__ import annotations

import copy
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from debiasqa._model.adapters import (
    drops_token_types,
    load_adapter,
    merged,
    saved_without_token_types,
    unwrapped,
)
from debiasqa._model.backbone import ignore_token_types
from debiasqa._model.pretrained import (
    Pretrained,
    check_tokenizer,
    load_model,
    read_tokenizer,
    refuse_decoder,
    refuse_random_encoder,
    untrained,
)
from debiasqa._model.tensors import tensor_checksum
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.hub import Loading, model_file, read_model

_LOADED = "a loaded "


@dataclass(frozen=True)
class PretrainedLoader:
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
        """Load the model with any adapter merged in. Unless it must be `trained`, it may get a new head."""
        return self._read(trained) if self.is_named else self._copy(trained)

    def _read(self, trained: bool) -> Pretrained:
        if self.name.startswith(_LOADED) and not os.path.isdir(self.name):  # noqa: PTH112
            raise DebiasQAError(f"This run began from {self.name}. Repeat the whole call, with resume=True.")
        load = load_adapter if self._is_adapter() else load_model
        pretrained = load(self.name, trained=trained, tokenizer=self._tokenizer(), loading=self.loading)
        if not hasattr(pretrained.model, "peft_config"):
            return pretrained
        model = merged(pretrained.model)
        if saved_without_token_types(self.name, self.loading):
            ignore_token_types(model)
        return replace(pretrained, model=model)

    def _copy(self, trained: bool) -> Pretrained:
        """Copy a loaded model, so that the caller's keeps its weights, device, precision and mode."""
        refuse_decoder(self.name, self.model.config)
        model = merged(copy.deepcopy(unwrapped(self.model)).float())
        if drops_token_types(self.model):
            ignore_token_types(model)
        if has_head := any("QuestionAnswering" in kind.__name__ for kind in type(model).__mro__):
            model.zero_grad()
        elif trained:
            raise untrained(self.name)
        else:
            model = self._with_new_head(model)
        tokenizer = self._tokenizer()
        check_tokenizer(self.name, tokenizer, model)
        return Pretrained(model, tokenizer, None, trained=has_head)

    def _with_new_head(self, headless: Any) -> Any:
        from transformers import AutoModelForQuestionAnswering

        headless.config.num_labels = 2
        try:
            model = AutoModelForQuestionAnswering.from_config(headless.config, dtype=torch.float32)
            report = model.base_model.load_state_dict(headless.base_model.state_dict(), strict=False)
        except (RuntimeError, ValueError) as error:
            raise DebiasQAError(
                f"Cannot put a span head on {self.name} ({first_line(error)}). Pass a model that "
                "AutoModelForQuestionAnswering loads."
            ) from error
        prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
        missing = [prefix + key for key in report.missing_keys]
        refuse_random_encoder(self.name, model, missing, report.unexpected_keys)
        return model

    def _tokenizer(self) -> Any:
        if not isinstance(self.tokenizer, str | os.PathLike):
            return self.tokenizer
        if self.is_named and self.name.partition("@")[0] == os.fspath(self.tokenizer):
            return None
        return read_model(os.fspath(self.tokenizer), read_tokenizer, self.loading.access)

    def _is_adapter(self) -> bool:
        access = self.loading.access
        return not model_file(self.name, "config.json", access) and bool(
            model_file(self.name, "adapter_config.json", access)
        )
