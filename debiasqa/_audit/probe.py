"""Measuring what one shortcut alone does to a model's answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Bootstrap, Interval
from debiasqa._evaluation.metrics import score_answer
from debiasqa._readers.reader import Answer
from debiasqa._shortcuts.placement import Placements

_WORST_CASES = 10


@dataclass(frozen=True, slots=True)
class Attempt:
    """A model's answer to a question in one position."""

    position: str
    context: str
    gold_span: tuple[int, int]
    prediction: str
    predicted_span: tuple[int, int] | None
    em: float
    f1: float


@dataclass(frozen=True, slots=True)
class Case:
    """A question that the model answers better in one position than in another."""

    id: str
    question: str
    answers: tuple[str, ...]
    best: Attempt
    worst: Attempt


@dataclass(frozen=True, slots=True)
class Rereading:
    """What a plugin that reads each passage in several orders does on the passages as written."""

    plugin: str
    f1_without: Interval
    gain: Interval


@dataclass(frozen=True, slots=True)
class Probe:
    """A model's scores on the same questions in each position, in percent."""

    questions: int
    passages: int
    left_out: dict[str, int]
    em: dict[str, float]
    f1: dict[str, Interval]
    f1_as_written: Interval
    """On the passages before rotation, which shows what rotation itself costs."""
    gap: Interval
    """F1 in the best position less F1 in the worst."""
    worst_cases: list[Case]
    rereading: Rereading | None = None

    @property
    def best_position(self) -> str:
        return max(self.f1, key=lambda position: self.f1[position].value)

    @property
    def worst_position(self) -> str:
        return min(reversed(self.f1), key=lambda position: self.f1[position].value)


Ask = Callable[[Sequence[Example]], Sequence[Answer]]


def probe(
    placements: Placements, answer: Ask, scorer: str = "en", without: tuple[str, Ask] | None = None
) -> Probe:
    """Ask every question in every position, through one call of `answer`, which must keep their order.

    `without` is the name of a plugin that rereads, and how the model answers without that.
    """
    originals, positions = placements.originals, list(placements.by_position)
    rows = list(zip(*placements.by_position.values(), originals, strict=True))
    # One placement usually is the passage as written, and need not be asked twice.
    inputs = {(example.question, example.context): example for row in rows for example in row}
    predictions = dict(zip(inputs, answer(list(inputs.values())), strict=True))
    attempts = [
        [
            _attempt(e, key, predictions[e.question, e.context], scorer)
            for e, key in zip(row, [*positions, ""], strict=True)
        ]
        for row in rows
    ]
    passages = [example.context for example in originals]
    f1 = Bootstrap(np.array([[attempt.f1 for attempt in row] for row in attempts]), passages)
    rereading = None
    if without:
        plain = [_attempt(e, "", a, scorer).f1 for e, a in zip(originals, without[1](originals), strict=True)]
        gains = Bootstrap(
            np.array([[row[-1].f1 - f] for row, f in zip(attempts, plain, strict=True)]), passages
        )
        gain, margin = float(gains.means[0]), gains.margin(0)
        f1_without = Bootstrap(np.array(plain)[:, None], passages).column(0)
        rereading = Rereading(without[0], f1_without, Interval(gain, gain - margin, gain + margin))
    return Probe(
        rereading=rereading,
        questions=len(originals),
        passages=len(set(passages)),
        left_out=placements.left_out,
        em={position: fmean(row[k].em for row in attempts) for k, position in enumerate(positions)},
        f1={position: f1.column(k) for k, position in enumerate(positions)},
        f1_as_written=f1.column(-1),
        gap=f1.interval(lambda means: np.ptp(means[..., :-1], axis=-1)),
        worst_cases=_worst_cases(originals, [row[:-1] for row in attempts], f1.means[:-1].tolist()),
    )


def _attempt(example: Example, position: str, prediction: Answer, scorer: str) -> Attempt:
    em, f1 = score_answer(prediction.text, example.answers, scorer)
    start, end = prediction.start, prediction.end
    return Attempt(
        position=position,
        context=example.context,
        gold_span=example.spans[0],
        prediction=prediction.text,
        predicted_span=None if start is None or end is None else (start, end),
        em=100 * em,
        f1=100 * f1,
    )


def _worst_cases(originals: list[Example], attempts: list[list[Attempt]], means: list[float]) -> list[Case]:
    """Find the questions that position changes most. Ties go to the model's best and worst positions."""
    cases = []
    for example, row in zip(originals, attempts, strict=True):
        ranked = sorted(zip(row, means, strict=True), key=lambda pair: (-pair[0].f1, -pair[1]))
        (best, best_mean), (worst, worst_mean) = ranked[0], ranked[-1]
        if best.f1 > worst.f1:
            case = Case(example.id, example.question, example.answers, best, worst)
            cases.append(((worst.f1 - best.f1, worst_mean - best_mean), case))
    return [case for _, case in sorted(cases, key=lambda pair: pair[0])[:_WORST_CASES]]
