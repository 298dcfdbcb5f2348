"""Exact match and F1, overall and by answer position. A scorer is given by its name or a language."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

from debiasqa._data.example import Example
from debiasqa._evaluation.scorers import CONTAINS, scorer_for
from debiasqa._evaluation.slices import by_slice

Score = tuple[float, float]
"""Exact match and F1, each from 0 to 1."""


def score_answer(
    prediction: str, golds: Sequence[str], scorer: str = "en", *, squad_v2: bool = False
) -> Score:
    """Score a prediction against the best of the gold answers. No golds means unanswerable.

    SQuAD's two scorers differ on a gold that normalises to nothing, such as "." or "the". Version 1.1 gives
    an empty prediction EM 1 and F1 0 for it. Version 2.0 drops it, and expects no answer if none is left.
    """
    return _score(prediction, tuple(golds), scorer, squad_v2 or not golds)


def has_unanswerable(examples: Sequence[Example]) -> bool:
    """Tell whether a labelled set falls under SQuAD 2.0's rules."""
    return any(not example.answers for example in examples)


def by_question(examples: Sequence[Example], predictions: Mapping[str, str], scorer: str) -> list[Score]:
    """A question with no prediction scores 0."""
    squad_v2 = has_unanswerable(examples)
    return [
        _score(predictions[e.id], e.answers, scorer, squad_v2) if e.id in predictions else (0.0, 0.0)
        for e in examples
    ]


def f1_by_question(examples: Sequence[Example], predictions: Mapping[str, str], scorer: str) -> list[float]:
    """In percent, to two decimals."""
    return [round(100 * f1, 2) for _, f1 in by_question(examples, predictions, scorer)]


def score_examples(
    examples: Sequence[Example],
    predictions: Mapping[str, str],
    scorer: str = "en",
    own: Mapping[str, list[int]] | None = None,
) -> dict[str, Any]:
    """Score one evaluation set, in percent. A question with no prediction scores 0."""
    scores = by_question(examples, predictions, scorer)
    positions, answerable = [e.position for e in examples], [bool(e.answers) for e in examples]
    return by_slice(positions, answerable, lambda numbers: _summary([scores[n] for n in numbers]), own)


# A sweep scores one set many times over, and few of its answers change between passes.
@lru_cache(maxsize=1 << 16)
def _score(prediction: str, golds: tuple[str, ...], scorer: str, squad_v2: bool) -> Score:
    rules = scorer_for(scorer)
    predicted = rules.tokens(prediction)
    targets = {rules.tokens(gold) for gold in set(golds)}
    if squad_v2:
        targets.discard(())
        if not targets:
            return float(not predicted), float(not predicted)
    if scorer == CONTAINS:
        return (float(any(_contains(prediction, gold) for gold in golds)),) * 2
    units: Callable[[Sequence[str]], Sequence[str]] = "".join if rules.f1_by_character else tuple
    return float(predicted in targets), max(_f1(units(predicted), units(target)) for target in targets)


def _contains(reply: str, gold: str) -> bool:
    """As whole words. Punctuation counts as nothing, as in "U.S.", or as a space, as in "Ann's"."""
    tokens = scorer_for(CONTAINS).tokens
    spaced = [
        "".join(" " if unicodedata.category(c)[0] == "P" else c for c in text) for text in (reply, gold)
    ]
    return any(
        tokens(part) and f" {' '.join(tokens(part))} " in f" {' '.join(tokens(whole))} "
        for whole, part in ((reply, gold), spaced)
    )


def _f1(predicted: Sequence[str], target: Sequence[str]) -> float:
    shared = (Counter(predicted) & Counter(target)).total()
    return 2 * shared / (len(predicted) + len(target)) if shared else 0.0


def _summary(scores: Sequence[Score]) -> dict[str, Any]:
    if not scores:
        return {"n": 0, "em": None, "f1": None}
    em, f1 = zip(*scores, strict=True)
    return {"n": len(scores), "em": 100 * fmean(em), "f1": 100 * fmean(f1)}
