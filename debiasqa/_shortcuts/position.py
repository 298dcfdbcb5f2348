"""The shortcut of answering from the same sentence of every passage."""

from __future__ import annotations

import random
from bisect import bisect_right
from itertools import takewhile

from debiasqa._data.example import POSITIONS, Example
from debiasqa._shortcuts.base import Shortcut
from debiasqa._shortcuts.rotation import openings, rotate


class Position(Shortcut):
    def scores(self, example: Example) -> list[float]:
        return [-sentence for sentence in range(len(example.sentence_starts))]

    def variants(self, example: Example) -> dict[str, Example] | str:
        """Rotations that put the answer in each position, up to the first that it cannot take."""
        starts = example.sentence_starts
        sentence, *others = {bisect_right(starts, start) - 1 for start, _ in example.spans}
        if others:
            return "gold answers in different sentences"
        found: list[list[int]] = [[] for _ in POSITIONS]
        for first in openings(example):
            found[min((sentence - first) % len(starts), len(POSITIONS) - 1)].append(first)
        # Only 5+ offers a choice: any sentence from the fifth to the last.
        choose = random.Random(example.id.encode(errors="replace")).choice
        reached = zip(POSITIONS, takewhile(bool, found), strict=False)
        return {position: rotate(example, choose(firsts)) for position, firsts in reached}

    def _shortfall(self, example: Example, conditions: int) -> str:
        if len(example.sentence_starts) < conditions:
            return f"passage of fewer than {conditions} sentences"
        return "rotation would split the answer"
