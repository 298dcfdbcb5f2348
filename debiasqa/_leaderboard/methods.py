"""One method's seeds, summed up and compared with another's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev, variance
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from debiasqa._evaluation.intervals import Bootstrap, Floats
from debiasqa._leaderboard.entries import Entry


class Spread(NamedTuple):
    mean: float
    sd: float | None
    """The sample standard deviation over seeds. None for one seed."""


@dataclass(frozen=True, eq=False)
class Row:
    """The runs that differ only in their seed."""

    name: str
    """As the results have it."""
    label: str
    """As the pages show it."""
    entries: Sequence[Entry]

    @property
    def marked_label(self) -> str:
        return self.label + " †" * self.saw_eval_inputs

    @property
    def plugins(self) -> str:
        return self.entries[0].plugins

    @property
    def f1(self) -> float:
        return fmean(self.f1_by_seed)

    @property
    def f1_by_seed(self) -> list[float]:
        return [entry.slices["all"].f1 or 0.0 for entry in self.entries]

    @property
    def f1_by_question(self) -> Floats:
        means: Floats = np.mean([entry.spans.f1 for entry in self.entries], axis=0)
        return means

    @property
    def saw_eval_inputs(self) -> bool:
        return any(entry.result.saw_eval_inputs for entry in self.entries)

    @property
    def train_seconds(self) -> float:
        return fmean(entry.train_seconds for entry in self.entries)

    @property
    def devices(self) -> list[str]:
        return sorted({f"{entry.result.device}, {entry.result.precision}" for entry in self.entries})

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval of `f1` over passages."""
        return Bootstrap(self.f1_by_question[:, None], self.entries[0].spans.passages).margin(0)

    def margin_at(self, position: str) -> float:
        """Roughly the same at one position, and over seeds too.

        Results do not say which question lies where, so this takes the largest variance that scores from
        0 to 100 with that mean can have.
        """
        if not (f1 := self.score(position, "f1")):
            return 0.0
        questions = f1.mean * (100 - f1.mean) / max(self.entries[0].slices[position].n, 1)
        return 1.96 * math.sqrt(questions + (f1.sd or 0) ** 2 / len(self.entries))

    def score(self, part: str, metric: Literal["em", "f1"]) -> Spread | None:
        """None if no question is in that part of the set."""
        return _spread(getattr(entry.slices[part], metric) for entry in self.entries)

    @property
    def own_slices(self) -> dict[str, Spread | None]:
        """F1 on each."""
        return {
            name: _spread(e.own_slices[name] for e in self.entries) for name in self.entries[0].own_slices
        }


def _spread(scores: Iterable[float | None]) -> Spread | None:
    values = [score for score in scores if score is not None]
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None) if values else None


@dataclass(frozen=True)
class Difference:
    """In F1 on all questions."""

    value: float
    margin: float
    """Half the width of the paired 95% interval over passages."""
    noise: float
    """The same, widened by the spread between seeds."""

    @property
    def is_noise(self) -> bool:
        return abs(self.value) <= self.noise


def seed_margin(rows: Sequence[Row]) -> float:
    """Student's 95% margin for one run's F1, from the rows' pooled variance. 0 if none has two seeds."""
    repeated = [row.f1_by_seed for row in rows if len(row.entries) > 1]
    freedom = sum(len(scores) - 1 for scores in repeated)
    if not freedom:
        return 0.0
    pooled = sum((len(scores) - 1) * variance(scores) for scores in repeated) / freedom
    return float(stdtrit(freedom, 0.975)) * math.sqrt(pooled)


def least_margin(passages: Sequence[int]) -> float:
    """Give the floor of a margin over these passages: what none of n passages shows may hold for 3 in n."""
    return Bootstrap(np.zeros((len(passages), 1)), passages).margin(0)


def difference(row: Row, other: Row, one_seed: float) -> Difference:
    """Subtract `other` from `row`. `one_seed` is the `seed_margin`.

    Rows that score alike on every question, with every seed, differ by exactly 0.
    """
    if [entry.spans.f1 for entry in row.entries] == [entry.spans.f1 for entry in other.entries]:
        return Difference(0.0, 0.0, 0.0)
    paired = (row.f1_by_question - other.f1_by_question)[:, None]
    margin = Bootstrap(paired, row.entries[0].spans.passages).margin(0)
    seeds = one_seed * math.sqrt(1 / len(row.entries) + 1 / len(other.entries))
    return Difference(row.f1 - other.f1, margin, math.hypot(margin, seeds))
