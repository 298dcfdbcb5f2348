"""Learned-mixin (Clark et al. 2019; Ko et al. 2020)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from debiasqa import Context, ModelInfo, Plugin, PluginOptions, hookimpl


class LearnedMixin(Plugin):
    """Learned-mixin: train beside a position prior whose weight the model learns, and predict without it."""

    class Options(PluginOptions):
        bias: Literal["prob", "log"] = "prob"
        """Mix in the prior p itself, or log(p + smoothing)."""
        prior: Literal["sentence", "word"] = "sentence"
        """Count training answers by sentence or by word position."""
        shortcut: str = "position"
        """The shortcut whose prior to train against, such as overlap."""
        smoothing: PositiveFloat = 0.001
        """Added to p under the logarithm."""
        offset: float | None = None
        """Where the gate's learned offset c starts. Unset, the gate has no offset."""
        entropy_weight: NonNegativeFloat = 0.0
        """The weight of the penalty that keeps the gate from closing (learned-mixin+H)."""

    options: Options
    title = "learned-mixin"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "authors": {"bias": "prob", "prior": "sentence", "offset": None, "entropy_weight": 0.0},
        "clark": {
            "bias": "log",
            "prior": "sentence",
            "smoothing": 0.001,
            "offset": 0.0,
            "entropy_weight": 0.0,
        },
    }
    claims = frozenset({"position prior"})

    @hookimpl
    def setup(self, model: ModelInfo) -> None:
        """Create the gate, which scores each hidden state."""
        self.gate = nn.Linear(model.hidden_size, 1, bias=self.options.offset is not None)
        nn.init.normal_(self.gate.weight, std=0.02)
        if self.options.offset is not None:
            nn.init.constant_(self.gate.bias, self.options.offset)

    @hookimpl
    def logits(self, logits: Tensor, ctx: Context) -> Tensor:
        """Add the gated prior to the model's log-probabilities."""
        return logits.log_softmax(-1) + self._gated_bias(ctx)

    @hookimpl
    def loss(self, ctx: Context) -> dict[str, Tensor] | None:
        """Penalise the entropy of the gated prior, which keeps the gate from closing."""
        if not self.options.entropy_weight:
            return None
        log_share = self._gated_bias(ctx).masked_fill(~ctx.mask[:, None], -1e9).log_softmax(-1)
        entropy = -(log_share.exp() * log_share).sum(-1)
        return {"entropy": self.options.entropy_weight * entropy.mean(-1)}

    def _gated_bias(self, ctx: Context) -> Tensor:
        """Return g · b, the prior b times the gate g. Each window has one gate, for both start and end."""
        bias = ctx.answer_prior(self.options.prior, self.options.shortcut)
        if self.options.bias == "log":
            bias = (bias + self.options.smoothing).log()
        scores = self.gate(ctx.hidden).squeeze(-1)
        highest_score = scores.masked_fill(~ctx.mask, -torch.inf).amax(-1)
        gate = nn.functional.softplus(highest_score)
        return gate[:, None, None] * bias
