"""Exact match, F1 and the strict match, by slice. A scorer is given by its name or a language."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from debiasqa._data.example import Example
from debiasqa._evaluation import contains
from debiasqa._evaluation.repeats import repeated
from debiasqa._evaluation.scorers import CONTAINS, FORMER_CONTAINS, STRICT, scorer_for
from debiasqa._evaluation.slices import by_slice
from debiasqa._evaluation.strict import figures, strict_form, strict_match

Score = tuple[float, float]
"""Exact match and F1, each from 0 to 1."""

METRICS = ("em", "f1", "strict")


class Labelled(Protocol):
    """A question with its gold answers: an `Example`, or a stored row."""

    @property
    def id(self) -> str: ...

    @property
    def answers(self) -> Sequence[str]: ...


class Marks(NamedTuple):
    """One answer's scores, each from 0 to 1, in the order of `METRICS`."""

    em: float
    f1: float
    strict: float


def score_answer(
    prediction: str, golds: Sequence[str], scorer: str = "en", *, squad_v2: bool = False
) -> Score:
    """Score a prediction against the best of the gold answers. No golds means unanswerable.

    SQuAD's two scorers differ on a gold that normalises to nothing, such as "." or "the". Version 1.1 gives
    an empty prediction EM 1 and F1 0 for it. Version 2.0 drops it, and expects no answer if none is left.
    """
    return _score(prediction, tuple(golds), scorer, squad_v2 or not golds)


def answer_key(text: str, language: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return what two answers must share to count as one: their words, and their numbers and signs."""
    words = scorer_for(language).tokens(text) or (strict_form(text),)  # The grade "A" has no word left.
    return words, tuple(figures(text))


def has_unanswerable(examples: Sequence[Labelled]) -> bool:
    """Tell whether a labelled set falls under SQuAD 2.0's rules."""
    return any(not example.answers for example in examples)


def mark_each(examples: Sequence[Labelled], predictions: Mapping[str, str], scorer: str) -> list[Marks]:
    """Score each question. One with no prediction scores 0."""
    squad_v2 = has_unanswerable(examples)
    marks = []
    for example in examples:
        if example.id in predictions:
            prediction, golds = predictions[example.id], tuple(example.answers)
            em, f1 = _score(prediction, golds, scorer, squad_v2)
            strict, _ = _score(prediction, golds, STRICT, squad_v2)
            marks.append(Marks(em, f1, strict))
        else:
            marks.append(Marks(0.0, 0.0, 0.0))
    return marks


def f1_by_question(examples: Sequence[Example], predictions: Mapping[str, str], scorer: str) -> list[float]:
    """Return each question's F1 in percent, to two decimals."""
    return [round(100 * marks.f1, 2) for marks in mark_each(examples, predictions, scorer)]


def count_number_errors(examples: Sequence[Labelled], predictions: Mapping[str, str], scorer: str) -> int:
    """Count the answers that EM accepts, although they differ from the gold in a number or a sign."""
    errors = 0
    for example, marks in zip(examples, mark_each(examples, predictions, scorer), strict=True):
        if marks.em and not marks.strict and example.answers:
            prediction = predictions[example.id]
            accepted = [gold for gold in example.answers if score_answer(prediction, [gold], scorer)[0]]
            if accepted and not any(_has_same_figures(prediction, gold, scorer) for gold in accepted):
                errors += 1
    return errors


def is_scored_strictly(scores: Mapping[str, Any]) -> bool:
    """Tell whether a set's stored scores have the strict match. Those up to version 0.4.0 do not."""
    return "strict" in scores["all"]


def stored_scorer(scorer: str, scores: Mapping[str, Any]) -> str:
    """Return the scorer that gives a set's stored scores again. `scorer` is the one that its result names."""
    return FORMER_CONTAINS if scorer == CONTAINS and not is_scored_strictly(scores) else scorer


def score_examples(
    examples: Sequence[Example],
    predictions: Mapping[str, str],
    scorer: str = "en",
    own: Mapping[str, list[int]] | None = None,
) -> dict[str, Any]:
    """Score one evaluation set in percent, overall, by slice and for each question that repeats.

    A question with no prediction scores 0. `own` gives the numbers of the questions in the user's slices.
    """
    marks = mark_each(examples, predictions, scorer)

    def summary(numbers: list[int]) -> dict[str, Any]:
        return _summary([marks[number] for number in numbers])

    positions = [example.position for example in examples]
    answerable = [bool(example.answers) for example in examples]
    repeats = repeated([example.question for example in examples])
    return by_slice(positions, answerable, summary, own) | {
        "by_question": {question: summary(numbers) for question, numbers in repeats.items()},
        "number_errors": count_number_errors(examples, predictions, scorer),
    }


# A sweep scores one set many times over, and few of its answers change between passes.
@lru_cache(maxsize=1 << 17)
def _score(prediction: str, golds: tuple[str, ...], scorer: str, squad_v2: bool) -> Score:
    if scorer == STRICT:
        right = float(strict_match(prediction, golds))
        return right, right
    if scorer == CONTAINS:
        right = float(contains.is_right(prediction, golds, squad_v2=squad_v2))
        return right, right

    rules = scorer_for(scorer)
    predicted = rules.tokens(prediction)
    targets = {rules.tokens(gold) for gold in set(golds)}
    if squad_v2:
        targets.discard(())
        if not targets:
            return float(not predicted), float(not predicted)
    if scorer == FORMER_CONTAINS:
        right = float(any(contains.holds_without_articles(prediction, gold) for gold in golds))
        return right, right
    if rules.f1_by_character:
        f1 = max(_f1("".join(predicted), "".join(target)) for target in targets)
    else:
        f1 = max(_f1(predicted, target) for target in targets)
    return float(predicted in targets), f1


def _has_same_figures(prediction: str, gold: str, scorer: str) -> bool:
    """Tell whether a prediction has a gold answer's numbers and signs. Under `contains`, it may have more."""
    if scorer in (CONTAINS, FORMER_CONTAINS):
        return set(figures(gold)) <= set(figures(prediction))
    return "".join(figures(gold)) == "".join(figures(prediction))


def _f1(predicted: Sequence[str], target: Sequence[str]) -> float:
    shared = (Counter(predicted) & Counter(target)).total()
    return 2 * shared / (len(predicted) + len(target)) if shared else 0.0


def _summary(marks: Sequence[Marks]) -> dict[str, Any]:
    if not marks:
        return {"n": 0} | dict.fromkeys(METRICS)
    means = [100 * fmean(column) for column in zip(*marks, strict=True)]
    return {"n": len(marks)} | dict(zip(METRICS, means, strict=True))
