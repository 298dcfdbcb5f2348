"""How often `debiasqa.pipeline` answers as the old one does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa import Example


def arguments(examples: Sequence[Example]) -> dict[str, Any]:
    return {"question": [e.question for e in examples], "context": [e.context for e in examples]}


def compare(
    examples: Sequence[Example], old: Sequence[Mapping[str, Any]], new: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The same means the same text and offsets, and a score within 0.001."""
    different = {
        example.id: {"old": a, "new": b}
        for example, a, b in zip(examples, old, new, strict=True)
        if any(a[key] != b[key] for key in ("answer", "start", "end")) or abs(a["score"] - b["score"]) > 1e-3
    }
    return {"questions": len(examples), "same": len(examples) - len(different), "different": different}
