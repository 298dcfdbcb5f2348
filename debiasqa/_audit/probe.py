"""Measuring what one shortcut alone does to a model's answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Bootstrap, Floats, Interval
from debiasqa._evaluation.metrics import score_answer
from debiasqa._readers.reader import Answer, context_offsets
from debiasqa._shortcuts.placement import Placements
from debiasqa._util.errors import DebiasQAError

_WORST_CASES = 10
_MOST_FAILED = 1 / 5
"""The share of the questions that may be left out for a failed reply."""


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
    """What a plugin that chooses the order of reading does on the passages or lists as written."""

    plugin: str
    f1_without: Interval
    gain: Interval


@dataclass(frozen=True, slots=True)
class Alternative:
    """Another order of the real lists."""

    f1: Interval
    gain: Interval
    """Over the retriever's order. The intervals of all alternatives hold together."""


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
    asked: dict[str, int] = field(default_factory=dict)
    """How many of the questions could take each position."""
    references: dict[str, Interval] = field(default_factory=dict)
    orders: dict[str, Alternative] = field(default_factory=dict)
    faults: dict[str, int] = field(default_factory=dict)
    """A language model's replies that were no ordinary ones, by cause."""

    @property
    def best_position(self) -> str:
        return max(self.f1, key=lambda position: self.f1[position].value)

    @property
    def worst_position(self) -> str:
        return min(reversed(self.f1), key=lambda position: self.f1[position].value)

    @property
    def best_order(self) -> str:
        return max(self.orders, key=lambda name: self.orders[name].gain.value)


Ask = Callable[[Sequence[Example]], Sequence[Answer]]
_Answers = Mapping[tuple[str, str], Answer]
"""By question and passage."""


def probe(
    placements: Placements, answer: Ask, scorer: str = "en", without: tuple[str, Ask] | None = None
) -> Probe:
    """Ask every question in every position, through one call of `answer`, which must keep their order.

    `without` is the name of a plugin that rereads, and how the model answers without that.
    """
    columns = (
        *placements.by_position.values(),
        placements.originals,
        *placements.alternatives.values(),
        *placements.references.values(),
    )
    # One placement usually is the passage as written, and need not be asked twice.
    predictions = _ask(answer, (e for row in zip(*columns, strict=True) for e in row if e))
    plain_predictions = _ask(without[1], placements.originals) if without else {}
    placements = _without_failures(placements, predictions, plain_predictions)
    originals, placed = placements.originals, placements.by_position
    passages = [example._passage for example in originals]

    def scores(examples: Sequence[Example], answers: _Answers = predictions) -> Floats:
        f1 = []
        for example in examples:
            given = answers[example.question, example.context]
            f1.append(0.0 if given.failed else 100 * score_answer(given.text, example.answers, scorer)[1])
        return np.array(f1)

    def mean(column: Floats) -> Interval:
        return Bootstrap(column[:, None], passages).column(0)

    attempts = [
        [
            e and _attempt(e, key, predictions[e.question, e.context], scorer)
            for key, e in zip(placed, row, strict=True)
        ]
        for row in zip(*placed.values(), strict=True)
    ]
    em, f1 = (
        Bootstrap(
            _completed(np.array([[getattr(a, metric, np.nan) for a in row] for row in attempts])), passages
        )
        for metric in ("em", "f1")
    )
    as_written, rereading = scores(originals), None
    if without:
        plain = scores(originals, plain_predictions)
        rereading = Rereading(without[0], mean(plain), _gains({"": as_written}, plain, passages)[""])
    orders = {name: scores(examples) for name, examples in placements.alternatives.items()}
    gains = _gains(orders, as_written, passages) if orders else {}
    return Probe(
        rereading=rereading,
        questions=len(originals),
        passages=len(set(passages)),
        left_out=placements.left_out,
        em=dict(zip(placed, em.means.tolist(), strict=True)),
        f1={position: f1.column(k) for k, position in enumerate(placed)},
        f1_as_written=mean(as_written),
        gap=f1.interval(lambda means: np.ptp(means, axis=-1)),
        worst_cases=_worst_cases(originals, attempts, f1.means.tolist()),
        asked={position: sum(map(bool, examples)) for position, examples in placed.items()},
        references={name: mean(scores(examples)) for name, examples in placements.references.items()},
        orders={name: Alternative(mean(column), gains[name]) for name, column in orders.items()},
        faults=_faults(predictions),
    )


def _ask(answer: Ask, examples: Iterable[Example]) -> _Answers:
    distinct = {(example.question, example.context): example for example in examples}
    return dict(zip(distinct, answer(list(distinct.values())), strict=True))


def _faults(answers: _Answers) -> dict[str, int]:
    return dict(Counter(reply.fault for a in answers.values() for reply in a._replies if reply.fault))


def _without_failures(placements: Placements, answers: _Answers, plain_answers: _Answers) -> Placements:
    """Leave out every question with a failed reply, in all positions, as a failure is no sign of bias.

    The references decide nothing, so a failure there only scores 0.
    """
    failed = {key for some in (answers, plain_answers) for key, answer in some.items() if answer.failed}
    rows = zip(
        placements.originals, *placements.by_position.values(), *placements.alternatives.values(), strict=True
    )
    kept = [n for n, row in enumerate(rows) if not any(e and (e.question, e.context) in failed for e in row)]
    asked = len(placements.originals)
    lost = asked - len(kept)
    if lost > _MOST_FAILED * asked:
        faults = Counter(_faults(answers)) + Counter(_faults(plain_answers))
        causes = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
        raise DebiasQAError(
            f"For {lost:,} of {asked:,} questions a reply failed ({causes}), so there is no verdict. "
            "See which with `debiasqa evaluate --rows FILE`, and mend the prompt or the model's limits."
        )
    return placements.only(kept, "a reply failed")


def _completed(scores: Floats) -> Floats:
    """Fill in a table of [questions, positions] that has NaN where a passage is too short.

    Long passages may be harder, so a position is compared with the first on the questions that take both.
    A column's mean becomes the first's plus that difference, and its spread that of those questions alone.
    """
    first, changes = scores[:, :1], scores - scores[:, :1]
    mean, share = np.nanmean(changes, axis=0), 1 - np.isnan(changes).mean(axis=0)
    filled = first + np.clip(mean, -first.mean(), 100 - first.mean()) + np.nan_to_num(changes - mean) / share
    return np.where(share == 1, scores, filled)


def _gains(columns: Mapping[str, Floats], base: Floats, passages: Sequence[str]) -> dict[str, Interval]:
    gains = Bootstrap(np.column_stack(list(columns.values())) - base[:, None], passages)
    return dict(zip(columns, gains.differences(), strict=True))


def _attempt(example: Example, position: str, prediction: Answer, scorer: str) -> Attempt:
    em, f1 = score_answer(prediction.text, example.answers, scorer)
    predicted = context_offsets(example, prediction)
    return Attempt(
        position=position,
        context=example.context,
        gold_span=_gold_span(example),
        prediction=prediction.text,
        predicted_span=None if predicted[0] is None else predicted,
        em=100 * em,
        f1=100 * f1,
    )


def _gold_span(example: Example) -> tuple[int, int]:
    """In a list, the answer within the gold document, or else all of that document."""
    if not (example.documents and (gold := example._gold_document)):
        return example.spans[0]
    shift, (start, end) = (
        example.sentence_starts[example.documents.index(gold)],
        gold._span or (0, len(gold.text)),
    )
    return shift + start, shift + end


def _worst_cases(
    originals: list[Example], attempts: list[list[Attempt | None]], means: list[float]
) -> list[Case]:
    """Find the questions that position changes most. Ties go to the model's best and worst positions."""
    cases = []
    for example, row in zip(originals, attempts, strict=True):
        made = [(attempt, mean) for attempt, mean in zip(row, means, strict=True) if attempt]
        ranked = sorted(made, key=lambda pair: (-pair[0].f1, -pair[1]))
        (best, best_mean), (worst, worst_mean) = ranked[0], ranked[-1]
        if best.f1 > worst.f1:
            case = Case(example.id, example.question, example.answers, best, worst)
            cases.append(((worst.f1 - best.f1, worst_mean - best_mean), case))
    return [case for _, case in sorted(cases, key=lambda pair: pair[0])[:_WORST_CASES]]
