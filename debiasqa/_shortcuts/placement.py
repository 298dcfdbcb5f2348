"""Choosing questions, and rotating their passages so that each answer falls in every position."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from debiasqa._data.example import POSITIONS, Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._shortcuts.rotation import openings, rotate

_MIN_REACH = 1 / 3
"""A position is tested if this share of the movable questions can be placed in it and in all before it."""


@dataclass(frozen=True, slots=True)
class Placements:
    """The same questions, with their answers in each of several positions."""

    originals: list[Example]
    by_position: dict[str, list[Example]]
    """Each list is in the order of `originals`."""
    left_out: dict[str, int]
    """How many of the other questions there are, by cause."""


def place(examples: Sequence[Example], max_questions: int | None) -> Placements:
    """Place a sample of the questions in as many positions as the passages' lengths allow."""
    reach = [0 if _obstacle(example) else len(_openings_by_position(example)) for example in examples]
    movable = sorted((depth for depth in reach if depth > 1), reverse=True)
    depth = movable[int(_MIN_REACH * (len(movable) - 1))] if movable else 2
    usable = [example for example, reached in zip(examples, reach, strict=True) if reached >= depth]
    left_out = Counter(
        _obstacle(example) or _shortfall(example, depth)
        for example, reached in zip(examples, reach, strict=True)
        if reached < depth
    )
    if not usable:
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in left_out.items()) or "no usable question"
        raise DebiasQAError(
            f"No question's answer can be moved to another sentence ({causes}). Test the model on answerable "
            "questions whose passages have several sentences, or audit this data without --model."
        )
    chosen = sample(usable, max_questions)
    if len(chosen) < len(usable):
        left_out["not in the sample"] = len(usable) - len(chosen)
    rows = [_placed(example, depth) for example in chosen]
    by_position = {position: [row[k] for row in rows] for k, position in enumerate(POSITIONS[:depth])}
    return Placements(chosen, by_position, dict(left_out.most_common()))


def _obstacle(example: Example) -> str | None:
    """Say why an answer has no single position to move."""
    if not example.answers:
        return "unanswerable"
    if not example.spans:
        return "answer's place unknown"
    if len({_sentence(example, start) for start, _ in example.spans}) > 1:
        return "gold answers in different sentences"
    return None


def _shortfall(example: Example, depth: int) -> str:
    if len(example.sentence_starts) < depth:
        return f"passage of fewer than {depth} sentences"
    return "rotation would split the answer"


def _sentence(example: Example, offset: int) -> int:
    return bisect_right(example.sentence_starts, offset) - 1


def _openings_by_position(example: Example) -> list[list[int]]:
    """List the openings that put the answer in each position, up to the first position that has none."""
    sentence = _sentence(example, example.spans[0][0])
    found: list[list[int]] = [[] for _ in POSITIONS]
    for first in openings(example):
        found[min((sentence - first) % len(example.sentence_starts), len(POSITIONS) - 1)].append(first)
    return found[: found.index([])] if [] in found else found


def _placed(example: Example, depth: int) -> list[Example]:
    # Only 5+ offers a choice: any sentence from the fifth to the last.
    choose = random.Random(example.id.encode(errors="replace")).choice
    return [
        replace(rotate(example, choose(firsts)), id=f"{example.id}@{position}")
        for position, firsts in zip(POSITIONS[:depth], _openings_by_position(example), strict=False)
    ]
