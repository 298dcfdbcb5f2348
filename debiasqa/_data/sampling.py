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


def mix(examples: Sequence[Example], position: str, share: float, size: int | None) -> list[Example]:
    """The largest sample, up to `size`, with `share` of its answers at `position`.

    Unanswerable questions have no position. They all stay, or shrink with the rest to fit `size`.
    """
    inside = [e for e in examples if e.training_position == position]
    outside = [e for e in examples if e.training_position not in (position, None)]
    unanswerable = [e for e in examples if e.training_position is None]
    parts = ((inside, share), (outside, 1 - share))
    answered = round(min(len(group) / part for group, part in parts if part))
    empty = len(unanswerable)
    if size is not None and size < answered + empty:
        empty = round(size * empty / (answered + empty))
        answered = size - empty
    wanted = round(answered * share)
    drawn = [*sample(inside, wanted), *sample(outside, answered - wanted), *sample(unanswerable, empty)]
    kept = set(map(id, drawn))
    return [example for example in examples if id(example) in kept]


def hold_out(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """Split by passage into (kept, held out). Given two passages or more, neither side is empty."""
    passages = sorted({example._passage for example in examples}, key=_digest)
    held = set(passages[: min(max(1, round(share * len(passages))), len(passages) - 1)])
    return [e for e in examples if e._passage not in held], [e for e in examples if e._passage in held]


def passage_numbers(examples: Sequence[Example]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(example._passage, len(numbers)) for example in examples]


def fingerprint(examples: Sequence[Example]) -> str:
    """Hash everything about the examples that can change a result."""
    total = hashlib.sha256()
    for e in examples:
        total.update(_digest(e.id, e.question, e.context, e.sentence_starts, e.answers, e.spans))
        if e.documents is not None:
            total.update(_digest([(document.title, document.gold) for document in e.documents]))
    return total.hexdigest()
