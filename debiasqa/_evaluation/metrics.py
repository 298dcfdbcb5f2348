"""Exact match and F1, overall and by answer position. A scorer is given by its name or a language."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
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
    """Score each question. One with no prediction scores 0."""
    squad_v2 = has_unanswerable(examples)
    scores = []
    for example in examples:
        if example.id in predictions:
            scores.append(_score(predictions[example.id], example.answers, scorer, squad_v2))
        else:
            scores.append((0.0, 0.0))
    return scores


def f1_by_question(examples: Sequence[Example], predictions: Mapping[str, str], scorer: str) -> list[float]:
    """Return each question's F1 in percent, to two decimals."""
    return [round(100 * f1, 2) for _, f1 in by_question(examples, predictions, scorer)]


def score_examples(
    examples: Sequence[Example],
    predictions: Mapping[str, str],
    scorer: str = "en",
    own: Mapping[str, list[int]] | None = None,
) -> dict[str, Any]:
    """Score one evaluation set in percent, overall and by slice.

    A question with no prediction scores 0. `own` gives the numbers of the questions in the user's slices.
    """
    scores = by_question(examples, predictions, scorer)
    positions = [example.position for example in examples]
    answerable = [bool(example.answers) for example in examples]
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
        found = float(any(_contains(prediction, gold) for gold in golds))
        return found, found
    if rules.f1_by_character:
        f1 = max(_f1("".join(predicted), "".join(target)) for target in targets)
    else:
        f1 = max(_f1(predicted, target) for target in targets)
    return float(predicted in targets), f1


def _contains(reply: str, gold: str) -> bool:
    """Tell whether a reply holds a gold answer as whole words.

    Punctuation counts as nothing, as in "U.S.", or as a space, as in "Ann's".
    """
    return _has_tokens(reply, gold) or _has_tokens(_punctuation_to_space(reply), _punctuation_to_space(gold))


def _has_tokens(whole: str, part: str) -> bool:
    """Tell whether the tokens of `part` occur in a row among those of `whole`."""
    rules = scorer_for(CONTAINS)
    wanted = " ".join(rules.tokens(part))
    present = " ".join(rules.tokens(whole))
    return bool(wanted) and f" {wanted} " in f" {present} "


def _punctuation_to_space(text: str) -> str:
    return "".join(" " if unicodedata.category(char).startswith("P") else char for char in text)


def _f1(predicted: Sequence[str], target: Sequence[str]) -> float:
    shared = (Counter(predicted) & Counter(target)).total()
    return 2 * shared / (len(predicted) + len(target)) if shared else 0.0


def _summary(scores: Sequence[Score]) -> dict[str, Any]:
    if not scores:
        return {"n": 0, "em": None, "f1": None}
    em, f1 = zip(*scores, strict=True)
    return {"n": len(scores), "em": 100 * fmean(em), "f1": 100 * fmean(f1)}
