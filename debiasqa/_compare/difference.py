"""The difference between two systems' answers to one set: by slice, and question by question."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from itertools import zip_longest
from typing import Any

import numpy as np

from debiasqa._compare.checks import F1, scores_of
from debiasqa._compare.significance import t_test
from debiasqa._evaluation.intervals import Floats
from debiasqa._evaluation.metrics import METRICS, count_number_errors
from debiasqa._evaluation.own_slices import members
from debiasqa._evaluation.repeats import repeated
from debiasqa._evaluation.slices import by_slice
from debiasqa._store.stored import Question

Answers = Sequence[Mapping[str, str]]
"""A system's answers by question id, for each of its runs."""


def compare_answers(
    questions: Sequence[Question],
    a: Answers,
    b: Answers,
    *,
    scorer: str,
    top: int,
    own_slices: Mapping[str, Set[str]],
    paired_seeds: bool,
) -> dict[str, Any]:
    """Test B minus A on each slice, and list the `top` questions that changed most between the first runs."""
    # Both are [runs, questions, metrics].
    a_scores = np.stack([scores_of(questions, texts, scorer) for texts in a])
    b_scores = np.stack([scores_of(questions, texts, scorer) for texts in b])

    def test_slice(numbers: list[int]) -> dict[str, Any]:
        tests: dict[str, Any] = {"n": len(numbers)} | dict.fromkeys(METRICS)
        if numbers:
            passages = [questions[number].passage for number in numbers]
            for column, metric in enumerate(METRICS):
                a_slice, b_slice = a_scores[:, numbers, column], b_scores[:, numbers, column]
                tests[metric] = t_test(a_slice, b_slice, passages, paired_seeds=paired_seeds)
        return tests

    slices = by_slice(
        [question.answer_sentence for question in questions],
        [bool(question.answers) for question in questions],
        test_slice,
        members(own_slices, [question.id for question in questions]),
    )
    repeats = repeated([question.question for question in questions])
    slices["by_question"] = {question: test_slice(numbers) for question, numbers in repeats.items()}
    slices["number_errors"] = {
        "a": sum(count_number_errors(questions, texts, scorer) for texts in a),
        "b": sum(count_number_errors(questions, texts, scorer) for texts in b),
    }

    a_f1, b_f1 = a_scores[0, :, F1], b_scores[0, :, F1]
    change = b_f1 - a_f1
    changed = []
    for number in _most_changed(change, top):
        question = questions[number]
        row = question.model_dump(exclude={"prediction", "passage"})
        row["a"] = {"text": a[0].get(question.id), "f1": a_f1[number].item()}
        row["b"] = {"text": b[0].get(question.id), "f1": b_f1[number].item()}
        changed.append(row)
    return slices | {"better": int((change > 0).sum()), "worse": int((change < 0).sum()), "changed": changed}


def _most_changed(change: Floats, top: int) -> list[int]:
    """Choose `top` questions, from the largest gain down to the largest loss.

    Gains and losses are taken in turn, so that the list shows both.
    """
    gains = [int(number) for number in np.argsort(-change, kind="stable") if change[number] > 0]
    losses = [int(number) for number in np.argsort(change, kind="stable") if change[number] < 0]
    in_turn = [number for pair in zip_longest(gains, losses) for number in pair if number is not None]
    return sorted(in_turn[:top], key=lambda number: -change[number])
