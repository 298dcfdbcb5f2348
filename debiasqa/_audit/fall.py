"""What a model loses when its answers are moved from where they were written."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from debiasqa._audit.groups import Group
from debiasqa._audit.probe import Trial
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.intervals import Bootstrap, Floats, Interval


@dataclass(frozen=True, slots=True)
class Fall:
    """F1 on some questions as they were written, and with their passages rotated."""

    asked: int
    f1_as_written: float
    f1_moved: float
    fall: Interval


def overall_fall(trials: Sequence[Trial]) -> Fall:
    """Measure the fall over all the questions that were asked."""
    scores = _scores(trials)
    passages = [trial.original.context for trial in trials]
    [fall] = Bootstrap(scores[:, :1] - scores[:, 1:], passages).differences()
    as_written, moved = scores.mean(axis=0).tolist()
    return Fall(len(trials), as_written, moved, fall)


def group_falls(trials: Sequence[Trial], groups: Sequence[Group]) -> list[Fall | None]:
    """Measure each group's fall, or give None if none of its questions was asked.

    The intervals are Student's, over passages, and are corrected for being tested together.
    """
    group_of = {example.id: number for number, group in enumerate(groups) for example in group.examples}
    by_group = defaultdict(list)
    for trial in trials:
        by_group[group_of[trial.original.id]].append(trial)
    falls = {number: _group_fall(asked, len(by_group)) for number, asked in by_group.items()}
    return [falls.get(number) for number in range(len(groups))]


def _group_fall(trials: Sequence[Trial], tests: int) -> Fall:
    scores = _scores(trials)
    as_written, moved = scores.mean(axis=0).tolist()
    fall = as_written - moved
    passages = passage_numbers([trial.original for trial in trials])
    residuals = np.bincount(passages, weights=scores[:, 0] - scores[:, 1] - fall)
    count = len(residuals)
    margin = 300 / count  # The rule of three, for a few passages that happen to agree.
    if count > 1:
        error = math.sqrt((residuals**2).sum() * count / (count - 1)) / len(trials)
        margin = max(margin, float(stdtrit(count - 1, 1 - 0.025 / tests)) * error)
    interval = Interval(fall, max(fall - margin, -100.0), min(fall + margin, 100.0))
    return Fall(len(trials), as_written, moved, interval)


def _scores(trials: Sequence[Trial]) -> Floats:
    """Return each question's F1 as written, and its mean F1 in the other positions, as [questions, 2]."""
    rows = []
    for trial in trials:
        moved = [move.f1 for move in trial.moves if move.example.spans != trial.original.spans]
        rows.append((trial.f1_as_written, fmean(moved or [trial.f1_as_written])))
    return np.array(rows)
