"""Checking the answers and questions that were read back against the scores stored with them."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np

from debiasqa._evaluation.intervals import Floats
from debiasqa._evaluation.metrics import METRICS, mark_each, stored_scorer
from debiasqa._store.stored import Question, StoredSet
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")

F1 = METRICS.index("f1")
"""The column of F1 in what `scores_of` returns."""


def scores_of(questions: Sequence[Question], texts: Mapping[str, str], scorer: str) -> Floats:
    """Score each question in percent, as [questions, metrics]. One without an answer scores 0."""
    marks: Floats = np.array(mark_each(questions, texts, scorer))
    return 100 * marks


def check_answers(stored: StoredSet, questions: Sequence[Question], texts: Mapping[str, str]) -> None:
    """Refuse rows or predictions that do not give the result's own scores."""
    fault = _mismatch(stored, questions, texts)
    if fault:
        raise DebiasQAError(
            f"The questions and answers read for {stored.folder.path} are not those that it was scored on: "
            f"{fault}. Restore any edited file, or evaluate again."
        )
    f1 = scores_of(questions, texts, stored.result.scorer)[:, F1]
    changed = np.count_nonzero(~np.isclose(f1, stored.spans.f1, atol=0.01))
    if changed:
        _log.warning(
            f"{stored.folder.path} was scored by earlier rules of the scorer {stored.result.scorer}. "
            f"Today's rules are used, and they judge {changed:,} of its answers differently."
        )


def _mismatch(stored: StoredSet, questions: Sequence[Question], texts: Mapping[str, str]) -> str | None:
    """Name the first thing in which the questions and answers differ from what is stored."""
    spans = stored.spans
    scores = stored.result.scores[stored.name]
    f1 = scores_of(questions, texts, stored_scorer(stored.result.scorer, scores))[:, F1]
    for number, question in enumerate(questions):
        start, end = spans.starts[number], spans.ends[number]
        if start is not None and end is not None and len(texts.get(question.id, "")) != end - start:
            return f"the answer to '{question.id}' is not the stored span"
        if not math.isclose(f1[number], spans.f1[number], abs_tol=0.01):
            return f"'{question.id}' has F1 {f1[number]:.2f}, and had {spans.f1[number]:.2f}"
        if question.passage != spans.passages[number]:
            return f"'{question.id}' is on another passage"

    by_position = scores.get("by_sentence", {})
    for position, claimed in by_position.items():
        count = sum(question.answer_sentence == position for question in questions)
        if count != claimed["n"]:
            return f"position {position} has other questions"
    return None
