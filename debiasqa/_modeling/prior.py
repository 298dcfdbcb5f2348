"""Where the training answers lie."""

from __future__ import annotations

from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from debiasqa._modeling.windows import Windows
from debiasqa._plugins.context import Context, Unit


class AnswerPrior(nn.Module):
    """The shares behind `Context.answer_prior`. An answer counts once, however many windows hold it."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        rows = windows.rows
        answered = np.flatnonzero(rows["last"] > 0)
        self.no_answer = 1 - len(answered) / len(windows)
        answered = answered[np.unique(rows["example"][answered], return_index=True)[1]]
        gold = windows.token_rows(
            answered, np.stack([rows["first"][answered], rows["last"][answered]], axis=1)
        )
        for unit in get_args(Unit):
            index = windows.tokens[unit][gold]
            # The last row stays 0. It serves tokens outside the passage (-1) and beyond every answer.
            size = index.max(initial=0) + 2
            counts = np.stack([np.bincount(side, minlength=size) for side in index.T], axis=1)
            self.register_buffer(
                unit, torch.from_numpy(counts / max(1, len(answered))).float(), persistent=False
            )

    def forward(self, ctx: Context, unit: Unit) -> Tensor:
        shares = self.get_buffer(unit)
        index = ctx.sentence_index if unit == "sentence" else ctx.word_index
        prior = shares[index.clamp(max=len(shares) - 1)].transpose(1, 2)
        prior[:, :, 0].fill_(self.no_answer)
        return prior
