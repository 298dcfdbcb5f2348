"""Rereading a passage from each of its sentences."""

from __future__ import annotations

import torch
from pydantic import Field
from torch import Tensor

from debiasqa import Context, Plugin, PluginOptions, hookimpl


class Reread(Plugin):
    """Reread: at prediction, read the passage once from each sentence, and average the logits."""

    class Options(PluginOptions):
        max_readings: int = Field(8, ge=1, le=64)
        """The most readings of a window. With more sentences, they start at evenly spaced ones."""

    options: Options
    interface = 2

    @hookimpl
    def views(self, ctx: Context) -> Tensor:
        most, passage = self.options.max_readings, ctx.passage_mask
        place = torch.arange(passage.shape[1], device=passage.device)
        # Sentences are counted within the window, which may start in the middle of one.
        opens = (passage & (ctx.sentence_index != ctx.sentence_index.roll(1, 1))).long()
        first = torch.arange(most, device=passage.device)[:, None, None] * opens.sum(1, keepdim=True) // most
        skipped = (passage & (opens.cumsum(1) <= first)).sum(-1, keepdim=True)

        begin = (opens.cumsum(1) == 0).sum(1, keepdim=True)
        length = passage.sum(1, keepdim=True).clamp(min=1)
        return torch.where(passage, begin + (place - begin + skipped) % length, place)
