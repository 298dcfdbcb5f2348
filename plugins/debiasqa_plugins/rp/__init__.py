"""Random position (Ko et al. 2020)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt

from debiasqa import Context, DebiasQAError, Embedding, ModelInfo, Plugin, PluginOptions, hookimpl


class RandomPosition(Plugin):
    """Random position: train with sorted random position ids, so that no position means much."""

    class Options(PluginOptions):
        positions: PositiveInt | None = None
        """How many positions to draw from. Unset, it is all that the model has."""

    options: Options
    title = "random position"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {"authors": {"positions": None}}
    acts_in = "training"
    needs = frozenset({"position ids"})

    @hookimpl
    def setup(self, model: ModelInfo) -> None:
        """Check that the range of positions holds a whole window, and that the model has it."""
        self.positions = self.options.positions or model.max_positions
        if not model.window_length <= self.positions <= model.max_positions:
            raise DebiasQAError(
                f"rp.positions must lie between the window's length, {model.window_length}, "
                f"and the model's range, {model.max_positions}."
            )

    @hookimpl
    def embed(self, embedding: Embedding, ctx: Context) -> Embedding:
        """Draw distinct position ids for each window, and sort them."""
        windows, tokens = ctx.mask.shape
        draws = torch.rand(windows, self.positions, generator=ctx.generator)
        shuffled = draws.to(ctx.mask.device, non_blocking=True).argsort(dim=-1, stable=True)
        # Padding takes the highest position, which sorts it behind the real tokens.
        chosen = shuffled[:, :tokens].masked_fill(~ctx.mask, self.positions - 1)
        return embedding.with_positions(chosen.sort().values)
