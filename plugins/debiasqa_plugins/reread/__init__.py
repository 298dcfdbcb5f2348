"""Rereading a passage from each of its sentences, or a list from each of its documents."""

from __future__ import annotations

import torch
from pydantic import Field
from torch import Tensor

from debiasqa import Context, Example, Plugin, PluginOptions, hookimpl


class Reread(Plugin):
    """Reread: at prediction, read once from each sentence or document, and join the readings."""

    class Options(PluginOptions):
        max_readings: int = Field(8, ge=1, le=64)
        """The most readings of a window or a list. With more parts, they start at evenly spaced ones."""

    options: Options
    title = "reading from each sentence in turn"
    cost = "several readings per answer"
    interface = 4

    @hookimpl
    def orders(self, example: Example) -> list[list[int]]:
        count = len(example.documents or ())
        readings = min(count, self.options.max_readings)
        firsts = (reading * count // readings for reading in range(readings))
        return [[(first + place) % count for place in range(count)] for first in firsts]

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
