"""Bias product (Clark et al. 2019; Ko et al. 2020)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat
from torch import Tensor

from debiasqa import Context, Plugin, PluginOptions, hookimpl


class BiasProduct(Plugin):
    """Bias product: train beside a fixed position prior, and predict without it."""

    class Options(PluginOptions):
        bias: Literal["prob", "log"] = "log"
        """Add the prior p itself, or log(p + smoothing), which makes a product of experts."""
        prior: Literal["sentence", "word"] = "sentence"
        """Count training answers by sentence or by word position."""
        shortcut: str = "position"
        """The shortcut whose prior to train against, such as overlap."""
        smoothing: PositiveFloat = 0.001
        """Added to p under the logarithm."""

    options: Options
    title = "bias product"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "authors": {"bias": "prob", "prior": "sentence"},
        "clark": {"bias": "log", "prior": "sentence", "smoothing": 0.001},
    }
    claims = frozenset({"position prior"})

    @hookimpl
    def logits(self, logits: Tensor, ctx: Context) -> Tensor:
        """Add the prior to the model's log-probabilities."""
        bias = ctx.answer_prior(self.options.prior, self.options.shortcut)
        if self.options.bias == "log":
            bias = (bias + self.options.smoothing).log()
        return logits.log_softmax(-1) + bias
