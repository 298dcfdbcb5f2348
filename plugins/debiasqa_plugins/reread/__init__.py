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
        """The most readings of a passage or a list. With more parts, they start at evenly spaced ones."""

    options: Options
    title = "reading from each sentence in turn"
    cost = "several readings per answer"
    orders_sentences = True

    @hookimpl
    def orders(self, example: Example) -> list[list[int]]:
        """Rotate the documents, or a passage's sentences, so that each reading starts at another one."""
        count = len(example.documents or ())
        readings = min(count, self.options.max_readings)
        firsts = [reading * count // readings for reading in range(readings)]
        return [[(first + place) % count for place in range(count)] for first in firsts]

    @hookimpl
    def views(self, ctx: Context) -> Tensor:
        """Rotate each window's passage, so that each reading starts at another sentence.

        A window with fewer sentences than readings gets some views twice, and those are read only once.
        """
        readings = self.options.max_readings
        in_passage = ctx.passage_mask

        # Sentences are counted within the window, which may start in the middle of one.
        starts_sentence = in_passage & (ctx.sentence_index != ctx.sentence_index.roll(1, 1))
        sentence_number = starts_sentence.long().cumsum(1)  # From 1, and 0 before the passage.
        sentence_count = starts_sentence.long().sum(1, keepdim=True)

        # Each reading moves some sentences from the front to the back. These are [readings, windows, 1].
        reading = torch.arange(readings, device=in_passage.device)[:, None, None]
        moved_sentences = reading * sentence_count // readings
        moved_tokens = (in_passage & (sentence_number <= moved_sentences)).sum(-1, keepdim=True)

        place = torch.arange(in_passage.shape[1], device=in_passage.device)
        passage_start = (sentence_number == 0).sum(1, keepdim=True)
        passage_length = in_passage.sum(1, keepdim=True).clamp(min=1)
        rotated = passage_start + (place - passage_start + moved_tokens) % passage_length
        return torch.where(in_passage, rotated, place)
