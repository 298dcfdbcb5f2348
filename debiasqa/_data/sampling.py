"""Subsets that depend on the data alone, so that runs with different seeds and methods compare."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence

from debiasqa._data.example import Example


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(parts).encode()).digest()


def sample(examples: Sequence[Example], size: int | None) -> list[Example]:
    """Draw at most `size` examples and keep their order. A larger sample contains every smaller one."""
    if size is None or size >= len(examples):
        return list(examples)
    ranked = sorted(range(len(examples)), key=lambda i: _digest(examples[i].id, examples[i].question))
    return [examples[i] for i in sorted(ranked[:size])]


def hold_out(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """Split by passage into (kept, held out). Given two passages or more, neither side is empty."""
    passages = sorted({example.context for example in examples}, key=_digest)
    held = set(passages[: min(max(1, round(share * len(passages))), len(passages) - 1)])
    return [e for e in examples if e.context not in held], [e for e in examples if e.context in held]


def passage_numbers(examples: Sequence[Example]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(example.context, len(numbers)) for example in examples]


def fingerprint(examples: Sequence[Example]) -> str:
    """Hash everything about the examples that can change a result."""
    total = hashlib.sha256()
    for e in examples:
        total.update(_digest(e.id, e.question, e.context, e.sentence_starts, e.answers, e.spans))
    return total.hexdigest()
