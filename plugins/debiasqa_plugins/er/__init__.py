"""Entropy regularization (Ko et al. 2020)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from debiasqa import Context, Plugin, PluginOptions, hookimpl


class EntropyRegularization(Plugin):
    """Entropy regularization: reward the encoder for keeping word information evenly at every position."""

    class Options(PluginOptions):
        weight: NonNegativeFloat = 8.0
        """The weight of the entropy in the loss."""

    options: Options
    title = "entropy regularization"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {"authors": {"weight": 8.0}}
    needs = frozenset({"full-width embeddings"})

    @hookimpl
    def loss(self, ctx: Context) -> dict[str, Tensor]:
        """Reward the entropy of how much each hidden state still resembles its word."""
        similarity = torch.cosine_similarity(ctx.word_embeddings, ctx.hidden, dim=-1)
        log_share = similarity.masked_fill(~ctx.mask, -1e9).log_softmax(-1)
        entropy = -(log_share.exp() * log_share).sum(-1)
        return {"entropy": -self.options.weight * entropy}
