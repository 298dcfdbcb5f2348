"""Scores for each question that is asked more than once, and keeping its text out of what is published."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

_MOST_LISTED = 50
_LEAST_SHARE = 0.25


def repeated(questions: Sequence[str]) -> dict[str, list[int]]:
    """Return the numbers of each question that is asked more than once, the most frequent first."""
    numbers: dict[str, list[int]] = {}
    for number, question in enumerate(questions):
        numbers.setdefault(question, []).append(number)
    in_order = sorted(numbers, key=lambda question: (-len(numbers[question]), question))
    return {question: numbers[question] for question in in_order if len(numbers[question]) > 1}


def main_questions(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of one set's `by_question` that is worth a table.

    That is its most frequent questions, if they make up much of the set. Accidental repeats do not.
    """
    listed = dict(islice(scores.get("by_question", {}).items(), _MOST_LISTED))
    asked = sum(question["n"] for question in listed.values())
    return listed if asked >= _LEAST_SHARE * scores["all"]["n"] else {}


def without_question_texts(scores: Mapping[str, Any], public: Collection[str] = ()) -> dict[str, Any]:
    """Return one set's scores as they may be published: with its main questions only, named by their rank.

    The `public` questions keep their text.
    """
    by_question = {}
    for rank, (question, summary) in enumerate(main_questions(scores).items(), 1):
        by_question[question if question in public else f"question {rank}"] = summary
    return {**scores, "by_question": by_question}


def hide_question_texts(result: Mapping[str, Any], public: Collection[str] = ()) -> None:
    """Apply `without_question_texts` to all the scores in a result's document, in place."""
    outcomes = [result, result["without_inference_plugins"], result["starting_model"], *result["sweep"]]
    for outcome in filter(None, outcomes):
        for name, scores in outcome["scores"].items():
            outcome["scores"][name] = without_question_texts(scores, public)
