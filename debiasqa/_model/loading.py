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
"""How the name of a model starts that was given as an object."""


@dataclass(frozen=True)
class PretrainedLoader:
    """A model as the user gave it, which is not read or copied until `load` is called."""

    model: Any
    """A Hub name, a folder or a transformers model."""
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
        """Return the name that was given. A loaded model is named by its class and its weights."""
        if self.is_named:
            return str(os.fspath(self.model))
        return f"{_LOADED}{type(self.model).__name__} {tensor_checksum(self.model.state_dict())[:12]}"

    def load(self, *, trained: bool, allow_decoder: bool = False) -> Pretrained:
        """Load the model with any adapter merged in. Unless it must be `trained`, it may get a new head.

        A decoder is refused without `allow_decoder`, which is for a stored run that began with one.
        """
        if self.is_named:
            return self._read(trained, allow_decoder)
        return self._copy(trained, allow_decoder)

    def _read(self, trained: bool, allow_decoder: bool) -> Pretrained:
        """Read a model or an adapter from its folder or the Hub."""
        if self.name.startswith(_LOADED) and not os.path.isdir(self.name):  # noqa: PTH112
            raise DebiasQAError(f"This run began from {self.name}. Repeat the whole call, with resume=True.")
        load = load_adapter if self._is_adapter() else load_model
        pretrained = load(
            self.name,
            trained=trained,
            tokenizer=self._tokenizer(),
            loading=self.loading,
            allow_decoder=allow_decoder,
        )
        if not hasattr(pretrained.model, "peft_config"):
            return pretrained
        model = merged(pretrained.model)
        if saved_without_token_types(self.name, self.loading):
            ignore_token_types(model)
        return replace(pretrained, model=model)

    def _copy(self, trained: bool, allow_decoder: bool) -> Pretrained:
        """Copy a loaded model, so that the caller's keeps its weights, device, precision and mode."""
        if not allow_decoder:
            refuse_decoder(self.name, self.model.config)
        model = copy.deepcopy(unwrapped(self.model))
        model = merged(model.float())
        if drops_token_types(self.model):
            ignore_token_types(model)
        has_head = any("QuestionAnswering" in kind.__name__ for kind in type(model).__mro__)
        if has_head:
            model.zero_grad()
        elif trained:
            raise untrained(self.name)
        else:
            model = self._with_new_head(model)
        tokenizer = self._tokenizer()
        check_tokenizer(self.name, tokenizer, model)
        return Pretrained(model, tokenizer, None, trained=has_head)

    def _with_new_head(self, headless: Any) -> Any:
        """Return a QA model with the encoder's weights of `headless`, and a random span head."""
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
        """Return the tokenizer that was given, loaded. None stands for the model's own."""
        if not isinstance(self.tokenizer, str | os.PathLike):
            return self.tokenizer
        tokenizer_name = os.fspath(self.tokenizer)
        if self.is_named and self.name.partition("@")[0] == tokenizer_name:
            return None
        return read_model(tokenizer_name, read_tokenizer, self.loading.access)

    def _is_adapter(self) -> bool:
        if model_file(self.name, "config.json", self.loading.access):
            return False
        return bool(model_file(self.name, "adapter_config.json", self.loading.access))
