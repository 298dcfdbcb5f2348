"""Measuring what one shortcut alone does to a model's answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Bootstrap, Floats, Interval
from debiasqa._evaluation.metrics import score_answer
from debiasqa._readers.reader import Answer, context_offsets
from debiasqa._shortcuts.placement import Placements
from debiasqa._util.errors import DebiasQAError

_WORST_CASES = 10
"""How many questions the report shows."""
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


class Move(NamedTuple):
    """A question under one condition, with the model's answer and its F1."""

    position: str
    example: Example
    answer: Answer
    f1: float


class Trial(NamedTuple):
    """A question as it was written, and under each condition that it can take."""

    original: Example
    f1_as_written: float
    moves: list[Move]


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
    """The gain over the retriever's order. Its interval is corrected for testing several orders together."""


@dataclass(frozen=True, slots=True)
class Probe:
    """A model's scores on the same questions in each position, in percent."""

    questions: int
    passages: int
    left_out: dict[str, int]
    em: dict[str, float]
    f1: dict[str, Interval]
    f1_as_written: Interval
    """F1 on the unchanged passages, which shows what the change itself costs."""
    gap: Interval
    """F1 in the best position less F1 in the worst."""
    worst_cases: list[Case]
    rereading: Rereading | None = None
    asked: dict[str, int] = field(default_factory=dict)
    """How many of the questions could take each position."""
    references: dict[str, Interval] = field(default_factory=dict)
    orders: dict[str, Alternative] = field(default_factory=dict)
    faults: dict[str, int] = field(default_factory=dict)
    """How many of a language model's replies were faulty, by cause."""
    trials: list[Trial] = field(default_factory=list, repr=False)
    """What happened to each question. The JSON document leaves this out."""

    @property
    def best_position(self) -> str:
        """Return the position with the highest F1. A tie goes to the first."""
        return max(self.f1, key=lambda position: self.f1[position].value)

    @property
    def worst_position(self) -> str:
        """Return the position with the lowest F1. A tie goes to the last."""
        return min(reversed(self.f1), key=lambda position: self.f1[position].value)

    @property
    def best_order(self) -> str:
        """Return the name of the order that gains most."""
        return max(self.orders, key=lambda name: self.orders[name].gain.value)


Ask = Callable[[Sequence[Example]], Sequence[Answer]]
_Answers = Mapping[tuple[str, str], Answer]
"""A model's answers, by question and passage."""
_Attempts = list[list[Attempt | None]]
"""A table of [questions, positions], with None where a question cannot take a position."""


def probe(
    placements: Placements, answer: Ask, scorer: str = "en", without: tuple[str, Ask] | None = None
) -> Probe:
    """Ask every question in every position, through one call of `answer`, which must keep their order.

    `without` is the name of a plugin that rereads, and how the model answers without that plugin.
    """
    answers = _ask(answer, all_forms(placements))
    plain_answers: _Answers = {}
    if without:
        plugin, answer_plainly = without
        plain_answers = _ask(answer_plainly, placements.originals)
    placements = _without_failures(placements, answers, plain_answers)
    positions = list(placements.by_position)
    passages = [example._passage for example in placements.originals]

    attempts = _attempts(placements, answers, scorer)
    em = Bootstrap(_score_table(attempts, "em"), passages)
    f1 = Bootstrap(_score_table(attempts, "f1"), passages)
    as_written = _f1_scores(placements.originals, answers, scorer)

    rereading = None
    if without:
        plain = _f1_scores(placements.originals, plain_answers, scorer)
        [gain] = _gains([as_written], plain, passages)
        rereading = Rereading(plugin, _mean(plain, passages), gain)

    references = {}
    for name, examples in placements.references.items():
        references[name] = _mean(_f1_scores(examples, answers, scorer), passages)

    orders = {}
    if placements.alternatives:
        columns = [_f1_scores(examples, answers, scorer) for examples in placements.alternatives.values()]
        gains = _gains(columns, as_written, passages)
        for name, column, gain in zip(placements.alternatives, columns, gains, strict=True):
            orders[name] = Alternative(_mean(column, passages), gain)

    return Probe(
        questions=len(placements.originals),
        passages=len(set(passages)),
        left_out=placements.left_out,
        em=dict(zip(positions, em.means.tolist(), strict=True)),
        f1={position: f1.column(number) for number, position in enumerate(positions)},
        f1_as_written=_mean(as_written, passages),
        gap=f1.interval(lambda means: np.ptp(means, axis=-1)),
        worst_cases=_worst_cases(placements.originals, attempts, f1.means.tolist()),
        rereading=rereading,
        asked={
            position: len(column) - column.count(None) for position, column in placements.by_position.items()
        },
        references=references,
        orders=orders,
        faults=dict(_faults(answers)),
        trials=_trials(placements, answers, attempts, as_written),
    )


def all_forms(placements: Placements) -> list[Example]:
    """List every form of every question, with the forms of one question next to each other."""
    rows = zip(
        *placements.by_position.values(),
        placements.originals,
        *placements.alternatives.values(),
        *placements.references.values(),
        strict=True,
    )
    return [example for row in rows for example in row if example is not None]


def _key(example: Example) -> tuple[str, str]:
    return example.question, example.context


def _ask(answer: Ask, examples: Iterable[Example]) -> _Answers:
    """Ask each distinct question once. One placement is usually the same as the passage as written."""
    distinct = {_key(example): example for example in examples}
    return dict(zip(distinct, answer(list(distinct.values())), strict=True))


def _faults(answers: _Answers) -> Counter[str]:
    """Count a language model's faulty replies by cause."""
    return Counter(reply.fault for answer in answers.values() for reply in answer._replies if reply.fault)


def _without_failures(placements: Placements, answers: _Answers, plain_answers: _Answers) -> Placements:
    """Leave out every question with a failed reply, in all positions, as a failure is no sign of bias.

    The references decide nothing, so a failure there only scores 0.
    """
    failed = {key for key, answer in answers.items() if answer.failed}
    failed |= {key for key, answer in plain_answers.items() if answer.failed}
    rows = zip(
        placements.originals, *placements.by_position.values(), *placements.alternatives.values(), strict=True
    )
    kept = []
    for number, row in enumerate(rows):
        if failed.isdisjoint(_key(example) for example in row if example is not None):
            kept.append(number)

    asked = len(placements.originals)
    lost = asked - len(kept)
    if lost > _MOST_FAILED * asked:
        faults = _faults(answers) + _faults(plain_answers)
        causes = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
        raise DebiasQAError(
            f"For {lost:,} of {asked:,} questions a reply failed ({causes}), so there is no verdict. "
            "See which with `debiasqa evaluate --rows FILE`, and mend the prompt or the model's limits."
        )
    return placements.only(kept, "a reply failed")


def _attempts(placements: Placements, answers: _Answers, scorer: str) -> _Attempts:
    """Score the model's answer to each question in each position."""
    table: _Attempts = [[] for _ in placements.originals]
    for position, column in placements.by_position.items():
        for row, example in zip(table, column, strict=True):
            row.append(
                None if example is None else _attempt(example, position, answers[_key(example)], scorer)
            )
    return table


def _trials(
    placements: Placements, answers: _Answers, attempts: _Attempts, as_written: Floats
) -> list[Trial]:
    """Gather each question's answers and scores."""
    trials = []
    for number, original in enumerate(placements.originals):
        moves = []
        for attempt, column in zip(attempts[number], placements.by_position.values(), strict=True):
            example = column[number]
            if attempt and example:
                moves.append(Move(attempt.position, example, answers[_key(example)], attempt.f1))
        trials.append(Trial(original, float(as_written[number]), moves))
    return trials


def _score_table(attempts: _Attempts, metric: str) -> Floats:
    """Return the attempts' "em" or "f1" as a table without holes."""
    rows = []
    for row in attempts:
        rows.append([np.nan if attempt is None else getattr(attempt, metric) for attempt in row])
    return _fill_holes(np.array(rows))


def _fill_holes(scores: Floats) -> Floats:
    """Fill in a table of [questions, positions] that has NaN where a passage is too short.

    Long passages may be harder, so a position is compared with the first on the questions that take both.
    A column's mean becomes the first's plus that difference, and its spread that of those questions alone.
    """
    first = scores[:, :1]
    changes = scores - first
    mean_change = np.nanmean(changes, axis=0)
    share_asked = 1 - np.isnan(changes).mean(axis=0)
    shift = np.clip(mean_change, -first.mean(), 100 - first.mean())  # Keeps each mean from 0 to 100.
    deviations = np.nan_to_num(changes - mean_change) / share_asked
    return np.where(share_asked == 1, scores, first + shift + deviations)


def _f1_scores(examples: Sequence[Example], answers: _Answers, scorer: str) -> Floats:
    """Return each question's F1, in percent. A failed reply scores 0."""
    scores = []
    for example in examples:
        answer = answers[_key(example)]
        _, f1 = score_answer(answer.text, example.answers, scorer)
        scores.append(0.0 if answer.failed else 100 * f1)
    return np.array(scores)


def _mean(scores: Floats, passages: Sequence[str]) -> Interval:
    """Return the mean of one score for each question, with its interval."""
    return Bootstrap(scores[:, None], passages).column(0)


def _gains(columns: Sequence[Floats], base: Floats, passages: Sequence[str]) -> list[Interval]:
    """Return what each column of scores gains over `base`, on the same questions."""
    return Bootstrap(np.column_stack(columns) - base[:, None], passages).differences()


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
    """Return the span that the report marks as gold. A gold document without the answer is marked whole."""
    gold = example._gold_document
    if not example.documents or gold is None:
        return example.spans[0]
    document_start = example.sentence_starts[example.documents.index(gold)]
    start, end = gold._span or (0, len(gold.text))
    return document_start + start, document_start + end


def _worst_cases(originals: list[Example], attempts: _Attempts, means: list[float]) -> list[Case]:
    """Find the questions that position changes most. Ties go to the model's best and worst positions.

    `means` has the model's mean F1 in each position.
    """
    cases = []
    for example, row in zip(originals, attempts, strict=True):
        made = [(attempt, mean) for attempt, mean in zip(row, means, strict=True) if attempt]
        made.sort(key=lambda pair: (pair[0].f1, pair[1]), reverse=True)
        best, best_mean = made[0]
        worst, worst_mean = made[-1]
        if best.f1 > worst.f1:
            drop = (best.f1 - worst.f1, best_mean - worst_mean)
            cases.append((drop, Case(example.id, example.question, example.answers, best, worst)))
    cases.sort(key=lambda pair: pair[0], reverse=True)
    return [case for _, case in cases[:_WORST_CASES]]
