"""A Hugging Face QA model, and all that differs between architectures."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from debiasqa._plugins.context import ModelInfo
from debiasqa._windows.batching import Batch


class _Family(NamedTuple):
    """What sets one family of architectures apart."""

    positions_follow_padding: bool = False
    """Position ids start after the padding token's id, which makes 2 the first."""
    takes_full_mask: bool = False
    """It accepts a ready 4-D mask. Given a 2-D one, transformers reads it on the host at every step."""


_FAMILIES = {
    "bert": _Family(takes_full_mask=True),
    "deberta-v2": _Family(),
    "distilbert": _Family(takes_full_mask=True),
    "electra": _Family(takes_full_mask=True),
    "modernbert": _Family(),
    "mpnet": _Family(positions_follow_padding=True),
    "roberta": _Family(positions_follow_padding=True, takes_full_mask=True),
    "xlm-roberta": _Family(positions_follow_padding=True, takes_full_mask=True),
}


def reads_one_way(config: Any) -> bool:
    """Tell whether a model is a decoder alone, in which a token sees only those before it."""
    from transformers.models.auto import modeling_auto

    if getattr(config, "is_encoder_decoder", False):
        return False
    if getattr(config, "is_decoder", False) or getattr(config, "causal", False):
        return True
    kind = config.model_type
    generates = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    is_encoder = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES or kind == "xlnet"
    return generates and not is_encoder


def under_the_head(model: Any) -> Any:
    """Return the module whose output the span head reads. T5 has no base model, and ends in its decoder."""
    return model.decoder if model.base_model is model else model.base_model


def is_encoder_weight(model: Any, key: str) -> bool:
    """Tell whether a weight acts before the span head. A pooler's output is never read."""
    parts = key.split(".")
    if "pooler" in parts:
        return False
    if model.base_model is model:
        return parts[0] != "qa_outputs"
    return bool(parts[0] == model.base_model_prefix)


def ignore_token_types(model: Any) -> None:
    """Make a model read every token as of type 0, in any program that loads its weights."""
    for name, module in model.named_modules():
        if name.endswith("token_type_embeddings"):
            with torch.no_grad():
                module.weight[1:] = module.weight[0]


class Encoded(NamedTuple):
    """What one pass of the model gives."""

    logits: Tensor
    """[windows, 2, tokens]"""
    hidden: Tensor
    """[windows, tokens, hidden size]: what the span head read."""
    embeddings: Tensor | None
    """[windows, tokens, width]: the embedding layer's output. None outside the known families."""


@dataclass
class _Pass:
    """The state of one call of a model.

    The model's torch hooks stay registered, and find the call in a context variable, so threads can share it.
    """

    changes: Sequence[Callable[[Tensor], Tensor]]
    """What plugins do to the embedding layer's output."""
    modes: ExitStack
    """The modes, such as mixed precision, that last until the call ends."""
    seen: dict[str, Tensor] = field(default_factory=dict)
    """The "embeddings" and the "hidden" states, as the torch hooks saw them."""


_PASS: ContextVar[_Pass | None] = ContextVar("pass", default=None)


def _full_precision(like: Tensor) -> AbstractContextManager[object]:
    """Return a context that turns mixed precision off on the device of `like`."""
    device = "cpu" if like.is_meta else like.device.type
    if torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return nullcontext()


def _after_embeddings(_module: nn.Module, _inputs: object, vectors: Tensor) -> Tensor:
    """Keep the embedding layer's output, and apply the plugins' changes to it in float32."""
    call = _PASS.get()
    if call is None:
        return vectors
    call.seen["embeddings"] = vectors
    for change in call.changes:
        with _full_precision(vectors):
            vectors = change(vectors.float())
    return vectors


def _after_encoder(_module: nn.Module, _inputs: object, output: Any) -> None:
    """Keep the hidden states, and make the span head work on them in float32.

    In bf16, logits that are close would tie, and a tie goes to the earlier span.
    """
    call = _PASS.get()
    if call is None:
        return
    hidden = output[0].float()
    first_field = next(iter(output))
    output[first_field] = hidden
    call.seen["hidden"] = hidden
    call.modes.enter_context(_full_precision(hidden))


def _has_token_types(model: Any) -> bool:
    takes_them = "token_type_ids" in inspect.signature(model.forward).parameters
    return takes_them and getattr(model.config, "type_vocab_size", 0) > 1


def _count_positions(config: Any) -> int:
    """Return how many positions a model has, or 512 if it sets no limit."""
    positions: int = getattr(config, "max_position_embeddings", 0)
    return positions if positions > 0 else 512


class Backbone(nn.Module):
    """Any QA model behind one interface. Plugins can change the input only of those in `_FAMILIES`."""

    def __init__(
        self,
        model: Any,
        encoder_mode: Callable[[], AbstractContextManager[object]] = nullcontext,
        *,
        token_types: bool = True,
    ) -> None:
        """Wrap a transformers model, whose encoder will run inside `encoder_mode`.

        That mode may lower the precision. The model gets any token types, unless `token_types` is false.
        """
        super().__init__()
        self.model = model
        self._encoder_mode = encoder_mode
        config = model.config
        config.return_dict = True

        self._is_known = config.model_type in _FAMILIES
        family = _FAMILIES.get(config.model_type, _Family())
        self._takes_full_mask = family.takes_full_mask and config._attn_implementation == "sdpa"
        self._takes_token_types = token_types and _has_token_types(model)
        self._first_position = 0
        if family.positions_follow_padding:
            self._first_position = model.base_model.embeddings.padding_idx + 1
        self.max_positions: int = _count_positions(config) - self._first_position

        encoder = under_the_head(model)
        if _after_encoder not in encoder._forward_hooks.values():  # Several backbones may wrap one model.
            encoder.register_forward_hook(_after_encoder)
            if self._is_known:
                model.base_model.embeddings.register_forward_hook(_after_embeddings)

    def info(self, window_length: int) -> ModelInfo:
        """Describe the model for the plugins' `setup` hook."""
        config = self.model.config
        # DeBERTa projects narrow embeddings inside the embedding layer, and ELECTRA after it.
        narrow = config.model_type == "electra"
        return ModelInfo(
            architecture=config.model_type,
            hidden_size=config.hidden_size,
            embedding_size=config.embedding_size if narrow else config.hidden_size,
            max_positions=self.max_positions,
            window_length=window_length,
        )

    def lacks(self) -> dict[str, str | None]:
        """Map each thing that a plugin can need to why this model lacks it, or to None if it has it."""
        config = self.model.config
        reasons: dict[str, str | None] = {
            "position ids": None,
            "embedding layer": None,
            "full-width embeddings": None,
        }
        if not self._is_known:
            unknown = f"debiasqa reaches inside only {', '.join(_FAMILIES)} models"
            reasons["position ids"] = unknown
            reasons["embedding layer"] = unknown
        if not getattr(config, "position_biased_input", True):
            reasons["position ids"] = f"this {config.model_type} model ignores them"
        width = self.model.get_input_embeddings().weight.shape[1]
        if width != config.hidden_size:
            reasons["full-width embeddings"] = (
                f"this model's word embeddings are {width} wide and its hidden states {config.hidden_size}"
            )
        return reasons

    def layers(self) -> nn.ModuleList:
        """Return the encoder's repeated layers, which are the model's longest list of modules."""
        lists = (module for module in self.model.modules() if isinstance(module, nn.ModuleList))
        return max(lists, key=len, default=nn.ModuleList())

    def compile_layers(self) -> None:
        """Compile the repeated encoder layer alone, which is quick and leaves the hooks outside the graph."""
        for layer in self.layers():
            layer.compile(dynamic=True)

    def forward(
        self, batch: Batch[Tensor], position_ids: Tensor, changes: Sequence[Callable[[Tensor], Tensor]] = ()
    ) -> Encoded:
        """Run the model with these position ids, and with `changes` applied to its embeddings."""
        inputs = {"input_ids": batch.input_ids}
        if self._takes_full_mask:
            inputs["attention_mask"] = batch.mask[:, None, None, :]
        else:
            inputs["attention_mask"] = batch.mask.long()
        if self._takes_token_types:
            inputs["token_type_ids"] = batch.token_types
        if self._is_known:
            inputs["position_ids"] = position_ids + self._first_position

        with ExitStack() as modes:
            call = _Pass(changes, modes)
            token = _PASS.set(call)
            modes.callback(_PASS.reset, token)
            modes.enter_context(self._encoder_mode())
            output = self.model(**inputs)
        logits = torch.stack([output.start_logits, output.end_logits], dim=1)
        return Encoded(logits, call.seen["hidden"], call.seen.get("embeddings"))
