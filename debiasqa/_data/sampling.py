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
    """Draw the largest sample, up to `size`, that has `share` of its answers at `position`.

    Unanswerable questions have no position. They all stay, or shrink with the rest to fit `size`.
    """
    inside = [example for example in examples if example.training_position == position]
    outside = [example for example in examples if example.training_position not in (position, None)]
    unanswerable = [example for example in examples if example.training_position is None]

    # The group that runs out first sets the sample's size.
    groups = ((inside, share), (outside, 1 - share))
    answered_count = round(min(len(group) / part for group, part in groups if part))
    unanswerable_count = len(unanswerable)
    total = answered_count + unanswerable_count
    if size is not None and size < total:
        unanswerable_count = round(size * unanswerable_count / total)
        answered_count = size - unanswerable_count
    inside_count = round(answered_count * share)

    drawn = sample(inside, inside_count)
    drawn += sample(outside, answered_count - inside_count)
    drawn += sample(unanswerable, unanswerable_count)
    kept = {id(example) for example in drawn}
    return [example for example in examples if id(example) in kept]


def hold_out(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """Split by passage into (kept, held out). Given two passages or more, neither side is empty."""
    passages = sorted({example._passage for example in examples}, key=_digest)
    count = max(1, round(share * len(passages)))
    count = min(count, len(passages) - 1)
    held_passages = set(passages[:count])
    kept = [example for example in examples if example._passage not in held_passages]
    held_out = [example for example in examples if example._passage in held_passages]
    return kept, held_out


def passage_numbers(examples: Sequence[Example]) -> list[int]:
    """Return the number of each question's passage. Passages are numbered as they first appear."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(example._passage, len(numbers)) for example in examples]


def fingerprint(examples: Sequence[Example]) -> str:
    """Hash everything about the examples that can change a result."""
    total = hashlib.sha256()
    for example in examples:
        total.update(
            _digest(
                example.id,
                example.question,
                example.context,
                example.sentence_starts,
                example.answers,
                example.spans,
            )
        )
        if example.documents is not None:
            total.update(_digest([(document.title, document.gold) for document in example.documents]))
    return total.hexdigest()
