"""How often `debiasqa.pipeline` answers as the old one does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa import Example


def arguments(examples: Sequence[Example]) -> dict[str, Any]:
    """Return the arguments with which a pipeline answers these examples."""
    return {"question": [e.question for e in examples], "context": [e.context for e in examples]}


def compare(
    examples: Sequence[Example], old: Sequence[Mapping[str, Any]], new: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """Count the questions that both pipelines answer alike, and list the others."""
    different = {}
    for example, old_answer, new_answer in zip(examples, old, new, strict=True):
        if _differ(old_answer, new_answer):
            different[example.id] = {"old": old_answer, "new": new_answer}
    return {"questions": len(examples), "same": len(examples) - len(different), "different": different}


def _differ(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Tell whether two answers differ in their text or offsets, or by more than 0.001 in their score."""
    other_span = any(old[key] != new[key] for key in ("answer", "start", "end"))
    return other_span or abs(old["score"] - new["score"]) > 1e-3
