"""Counting where the training answers lie, for plugins that correct for it.

A shortcut ranks the sentences of a passage. Sentences that it cannot tell apart form a tier, which covers a
range of ranks. Here a tier is a pair of numbers: the start and the stop of that range.
"""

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
    """How the training answers are spread over one shortcut's ranks."""

    gold: Array
    """[answers, 2, 2]: the tier of the sentence in which each answer starts, and of that in which it ends."""
    cumulative: Array
    """[ranks + 1, 2]: the share of the answers below each rank. Tied sentences share an answer equally."""

    def shares(self, tiers: Array) -> Array:
        """Return the share of answers that start, and that end, in one sentence of each tier: [..., 2]."""
        below_start = self.cumulative.take(tiers[..., 0], axis=0, mode="clip")
        below_stop = self.cumulative.take(tiers[..., 1], axis=0, mode="clip")
        tier_sizes = np.diff(tiers)
        shares: Array = ((below_stop - below_start) / tier_sizes).astype(np.float32)
        return shares


class AnswerPrior(nn.Module):
    """The shares behind `Context.answer_prior`. An answer counts once, however many windows hold it."""

    def __init__(self, windows: Windows) -> None:
        super().__init__()
        rows = windows.rows
        answered = np.flatnonzero(rows["last"] > 0)
        self.no_answer = 1 - len(answered) / len(windows)
        """The share of the windows that hold no answer."""

        # Of the windows that hold an example's answer, only the first counts.
        example_numbers, firsts = np.unique(rows["example"][answered], return_index=True)
        counted = answered[firsts]
        labels = np.stack([rows["first"][counted], rows["last"][counted]], axis=1)
        gold_tokens = windows.token_rows(counted, labels)
        for unit in get_args(Unit):
            shares = _shares_by_index(windows.tokens[unit][gold_tokens])
            self.register_buffer(unit, torch.from_numpy(shares), persistent=False)

        self._examples = [windows.examples[number] for number in example_numbers.tolist()]
        self._sentences = windows.tokens["sentence"][gold_tokens]
        """[answers, 2]: the sentences in which each answer starts and ends."""
        self._shortcuts: dict[str, LoadedShortcut] = {}
        self._by_shortcut: dict[str, _ByRank] = {}

    def forward(self, ctx: Context, unit: Unit, shortcut: str = DEFAULT_SHORTCUT) -> Tensor:
        """Return the share of answers that start, and end, in each token's unit: [windows, 2, tokens]."""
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
        """Return, for each training answer, the prior of the sentence in which it starts."""
        by_rank = self._by_rank(shortcut)
        start_tiers = by_rank.gold[:, 0]
        return torch.from_numpy(by_rank.shares(start_tiers)[:, 0])

    def ranks(self, shortcut: str) -> Tensor:
        """Return, for each training answer, the rank of the sentence in which it starts."""
        loaded = self._load(shortcut)
        starts = zip(self._examples, self._sentences[:, 0].tolist(), strict=True)
        ranks = [loaded.ranks(example)[sentence] for example, sentence in starts]
        return torch.tensor(ranks, dtype=torch.int64)

    def window_ranks(self, ctx: Context, shortcut: str) -> Tensor:
        """Return the rank of the sentence in which each window's answer starts, or -1 if it has none."""
        assert ctx.labels is not None
        sentences = ctx.sentence_index.gather(1, ctx.labels[:, :1])
        loaded = self._load(shortcut)
        if loaded.follows_text:
            return sentences[:, 0]
        # The label "no answer" lies in sentence -1, so each row ends in an extra -1 for it to find.
        rows = [torch.tensor([*loaded.ranks(example), -1]) for example in ctx.examples]
        table = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
        table = table.to(sentences.device, non_blocking=True)
        return table.gather(1, sentences % table.shape[1])[:, 0]

    def _load(self, name: str) -> LoadedShortcut:
        if name not in self._shortcuts:
            self._shortcuts[name] = load_shortcut(name)
        return self._shortcuts[name]

    def _by_rank(self, name: str) -> _ByRank:
        if name not in self._by_shortcut:
            self._by_shortcut[name] = self._count_by_rank(name)
        return self._by_shortcut[name]

    def _count_by_rank(self, name: str) -> _ByRank:
        answers = zip(self._examples, self._sentences, strict=True)
        tiers = [self._tiers(name, example)[sentences] for example, sentences in answers]
        gold = np.array(tiers, np.int64).reshape(-1, 2, 2)
        counts = np.zeros((gold.max(initial=0) + 1, 2))
        for answer in gold.tolist():
            for side, (start, stop) in enumerate(answer):
                counts[start + 1 : stop + 1, side] += 1 / (stop - start)
        return _ByRank(gold, counts.cumsum(0) / max(1, len(gold)))

    def _tiers(self, name: str, example: Example) -> Array:
        """Return the tier of each of the example's sentences, as [sentences, 2]."""
        return np.array([(tier.start, tier.stop) for tier in self._load(name).tiers(example)])

    def _by_sentence(self, ctx: Context, name: str) -> Tensor:
        """Return the shares of each window's sentences, as [windows, sentences + 1, 2].

        The last row stays 0, and serves tokens outside the passage, whose sentence is -1.
        """
        by_rank = self._by_rank(name)
        shares = [by_rank.shares(self._tiers(name, example)) for example in ctx.examples]
        most_sentences = max(len(values) for values in shares)
        table = np.zeros((len(shares), most_sentences + 1, 2), dtype=np.float32)
        for row, values in zip(table, shares, strict=True):
            row[: len(values)] = values
        return torch.from_numpy(table)


def _shares_by_index(gold: Array) -> Array:
    """Return the share of answers that start, and end, in each sentence or word: [indices + 1, 2].

    `gold` is [answers, 2]. The last row stays 0. It serves tokens outside the passage, whose index is -1, and
    those beyond every answer.
    """
    size = gold.max(initial=0) + 2
    counts = np.stack([np.bincount(side, minlength=size) for side in gold.T], axis=1)
    shares: Array = (counts / max(1, len(gold))).astype(np.float32)
    return shares
