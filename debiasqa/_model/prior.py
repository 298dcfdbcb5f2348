"""Where the training answers lie."""

from __future__ import annotations

from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor, nn

from debiasqa._data.example import Example
from debiasqa._plugins.context import Context, Unit
from debiasqa._shortcuts.registry import DEFAULT_SHORTCUT, LoadedShortcut, load_shortcut
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.batching import Array
from debiasqa._windows.windows import Windows


class _ByRank(NamedTuple):
    gold: Array
    """[answers, 2, 2]: the ranks of the sentence in which each starts, and ends, as a start and a stop."""
    cumulative: Array
    """[ranks + 1, 2]: the share of the answers below each rank. Tied sentences share an answer equally."""

    def shares(self, tiers: Array) -> Array:
        """From [..., 2] starts and stops of tiers to their mean shares of answers' starts and ends."""
        below, above = (self.cumulative.take(tiers[..., side], axis=0, mode="clip") for side in (0, 1))
        shares: Array = ((above - below) / np.diff(tiers)).astype(np.float32)
        return shares


class AnswerPrior(nn.Module):
    """The shares behind `Context.answer_prior`. An answer counts once, however many windows hold it."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        rows = windows.rows
        answered = np.flatnonzero(rows["last"] > 0)
        self.no_answer = 1 - len(answered) / len(windows)
        numbers, firsts = np.unique(rows["example"][answered], return_index=True)
        answered = answered[firsts]
        gold = windows.token_rows(
            answered, np.stack([rows["first"][answered], rows["last"][answered]], axis=1)
        )
        for unit in get_args(Unit):
            self.register_buffer(
                unit, torch.from_numpy(_shares(windows.tokens[unit][gold])), persistent=False
            )
        self._examples = [windows.examples[number] for number in numbers.tolist()]
        self._sentences = windows.tokens["sentence"][gold]
        self._shortcuts: dict[str, LoadedShortcut] = {}
        self._by_shortcut: dict[str, _ByRank] = {}

    def forward(self, ctx: Context, unit: Unit, shortcut: str = DEFAULT_SHORTCUT) -> Tensor:
        if self._load(shortcut).follows_text:
            shares = self.get_buffer(unit)
            index = ctx.sentence_index if unit == "sentence" else ctx.word_index
            prior = shares[index.clamp(max=len(shares) - 1)].transpose(1, 2)
        elif unit == "sentence":
            table = self._by_sentence(ctx, shortcut).to(ctx.mask.device, non_blocking=True)
            windows = torch.arange(len(table), device=table.device)[:, None]
            prior = table[windows, ctx.sentence_index].transpose(1, 2)
        else:
            raise DebiasQAError(f"The shortcut '{shortcut}' ranks sentences, so it has no prior by {unit}.")
        prior[:, :, 0].fill_(self.no_answer)
        return prior

    def probabilities(self, shortcut: str) -> Tensor:
        """For each training answer, the prior of the sentence in which it starts."""
        known = self._by_rank(shortcut)
        return torch.from_numpy(known.shares(known.gold[:, 0])[:, 0])

    def ranks(self, shortcut: str) -> Tensor:
        """For each training answer, the rank of the sentence in which it starts."""
        loaded, pairs = self._load(shortcut), zip(self._examples, self._sentences[:, 0].tolist(), strict=True)
        return torch.tensor(
            [loaded.ranks(example)[sentence] for example, sentence in pairs], dtype=torch.int64
        )

    def window_ranks(self, ctx: Context, shortcut: str) -> Tensor:
        assert ctx.labels is not None
        sentence = ctx.sentence_index.gather(1, ctx.labels[:, :1])
        if not (loaded := self._load(shortcut)).follows_text:
            # The last column stays -1, and serves the label "no answer".
            rows = [torch.tensor([*loaded.ranks(example), -1]) for example in ctx.examples]
            table = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
            sentence = table.to(sentence.device, non_blocking=True).gather(1, sentence % table.shape[1])
        return sentence[:, 0]

    def _load(self, name: str) -> LoadedShortcut:
        if name not in self._shortcuts:
            self._shortcuts[name] = load_shortcut(name)
        return self._shortcuts[name]

    def _by_rank(self, name: str) -> _ByRank:
        if name not in self._by_shortcut:
            pairs = zip(self._examples, self._sentences, strict=True)
            gold = np.array([self._tiers(name, e)[sentences] for e, sentences in pairs], np.int64).reshape(
                -1, 2, 2
            )
            counts = np.zeros((gold.max(initial=0) + 1, 2))
            for answer in gold.tolist():
                for side, (start, stop) in enumerate(answer):
                    counts[start + 1 : stop + 1, side] += 1 / (stop - start)
            self._by_shortcut[name] = _ByRank(gold, counts.cumsum(0) / max(1, len(gold)))
        return self._by_shortcut[name]

    def _tiers(self, name: str, example: Example) -> Array:
        return np.array([(tier.start, tier.stop) for tier in self._load(name).tiers(example)])

    def _by_sentence(self, ctx: Context, name: str) -> Tensor:
        """[windows, sentences + 1, 2]. The last row stays 0, and serves tokens outside the passage."""
        shares = [self._by_rank(name).shares(self._tiers(name, example)) for example in ctx.examples]
        table = np.zeros((len(shares), max(map(len, shares)) + 1, 2), dtype=np.float32)
        for row, values in zip(table, shares, strict=True):
            row[: len(values)] = values
        return torch.from_numpy(table)


def _shares(gold: Array) -> Array:
    """The last row stays 0. It serves tokens outside the passage (-1) and beyond every answer."""
    counts = np.stack([np.bincount(side, minlength=gold.max(initial=0) + 2) for side in gold.T], axis=1)
    shares: Array = (counts / max(1, len(gold))).astype(np.float32)
    return shares
