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

    @hookimpl
    def inference(self, logits: Tensor, ctx: Context) -> Tensor:
        """Subtract the logits of a second reading, in which the question is hidden."""
        before_passage = (ctx.passage_mask.long().cumsum(1) == 0) & ctx.mask
        # Of those tokens, the first stands for "no answer" and the last is a separator. Both stay visible.
        is_not_first = before_passage.long().cumsum(1) > 1
        is_not_last = before_passage.roll(-1, 1)
        question = before_passage & is_not_first & is_not_last
        return logits - self.options.alpha * ctx.encode(mask=ctx.mask & ~question)
