"""Subtracting what the model would answer without the question."""

from __future__ import annotations

from pydantic import NonNegativeFloat
from torch import Tensor

from debiasqa import Context, Plugin, PluginOptions, hookimpl


class QuestionFree(Plugin):
    """Question-free reading: subtract the logits that the passage gives without the question."""

    class Options(PluginOptions):
        alpha: NonNegativeFloat = 1.0
        """How much of those logits to subtract."""

    options: Options
    title = "question-free reading"
    cost = "a second reading"
    interface = 4

    @hookimpl
    def inference(self, logits: Tensor, ctx: Context) -> Tensor:
        # The first token stands for "no answer", and the last before the passage is a separator. Both stay.
        before = (ctx.passage_mask.long().cumsum(1) == 0) & ctx.mask
        question = before & before.roll(-1, 1) & (before.long().cumsum(1) > 1)
        return logits - self.options.alpha * ctx.encode(mask=ctx.mask & ~question)
