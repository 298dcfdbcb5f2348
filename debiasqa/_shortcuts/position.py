"""The shortcut of answering from the same sentence of every passage."""

from __future__ import annotations

import random
from bisect import bisect_right

from debiasqa._data.example import POSITIONS, Example
from debiasqa._shortcuts.base import LAST, Shortcut, Wording
from debiasqa._shortcuts.harm import Limit, Measure, harm
from debiasqa._shortcuts.rotation import openings, rotate


class Position(Shortcut):
    """Answer from the same sentence of every passage."""

    _follows_text = True
    _wording = Wording(
        order="",
        unit="sentence",
        part="Sentence {}",
        condition="position",
        label="sentence {}",
        last="the last sentence",
        under="with the answer in",
        heading="Answer moved to",
        change="moving the answer",
        changed="Rotated",
        method="Each passage is started at another sentence and wrapped round, so that the same questions "
        "are asked with the answer in every position.",
        possible="answer can be moved to another sentence",
    )

    def scores(self, example: Example) -> list[float]:
        """Rank the sentences in the order of the text."""
        return [-sentence for sentence in range(len(example.sentence_starts))]

    def variants(self, example: Example) -> dict[str, Example] | str:
        """Rotate the passage to put the answer in each position that it has, and in its last sentence."""
        starts = example.sentence_starts
        answer_sentences = {bisect_right(starts, start) - 1 for start, _ in example.spans}
        if len(answer_sentences) > 1:
            return "gold answers in different sentences"
        [answer_sentence] = answer_sentences

        # For each position, the sentences at which the passage can start to put the answer there.
        possible = openings(example)
        candidates: dict[str, list[int]] = {position: [] for position in POSITIONS}
        for first in possible:
            moved_to = (answer_sentence - first) % len(starts)
            candidates[POSITIONS[min(moved_to, len(POSITIONS) - 1)]].append(first)

        # Only 5+ offers a choice: any sentence from the fifth to the last.
        rng = random.Random(example.id.encode(errors="replace"))
        chosen = {position: rng.choice(firsts) for position, firsts in candidates.items() if firsts}
        after_answer = (answer_sentence + 1) % len(starts)
        if len(starts) > 1 and after_answer in possible:
            chosen[LAST] = after_answer
        return {position: rotate(example, first) for position, first in chosen.items()}

    def _limit(self, measure: Measure, ceiling: float = 100) -> Limit:
        curve = harm(measure)
        lowered = curve.within(ceiling).limit
        # No run was made on passages so short, so a lowered limit comes with no costs.
        return Limit(lowered, curve if lowered == curve.limit else None)

    def _shortfall(self, example: Example) -> str:
        is_short = len(example.sentence_starts) < 2
        return "passage of fewer than 2 sentences" if is_short else "rotation would split the answer"
