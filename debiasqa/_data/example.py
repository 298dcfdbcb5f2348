"""The one shape that every source of questions is read into."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise

POSITIONS = ("1", "2", "3", "4", "5+")
"""The answer positions by which training sets are filtered and scores are sliced."""


@dataclass(frozen=True, slots=True)
class Example:
    """A question on a passage."""

    id: str
    question: str
    context: str
    sentence_starts: tuple[int, ...]
    """Where each sentence starts in `context`, ascending from 0."""
    answers: tuple[str, ...] = ()
    """The gold texts, for scoring. Empty if the question is unanswerable or unlabelled."""
    spans: tuple[tuple[int, int], ...] = ()
    """The gold (start, end) offsets, end exclusive. The first is the training target.

    Empty beside some `answers` if the answer's place is unknown: the question can then be scored,
    but not trained on.
    """
    _ranks: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """Under another shortcut than position, each sentence's rank. Positions then count in that order."""

    @property
    def sentences(self) -> list[str]:
        """The passage, cut at `sentence_starts`."""
        return [
            self.context[start:end] for start, end in pairwise((*self.sentence_starts, len(self.context)))
        ]

    @property
    def training_position(self) -> str | None:
        """The position of the training target."""
        return self._position(self.spans[0][0]) if self.spans else None

    @property
    def position(self) -> str | None:
        """The earliest position of any gold answer, by which scores are sliced."""
        return self._position(min(self.spans)[0]) if self.spans else None

    def _position(self, offset: int) -> str:
        return POSITIONS[min(self._rank(bisect_right(self.sentence_starts, offset) - 1), len(POSITIONS) - 1)]

    def _rank(self, sentence: int) -> int:
        return self._ranks[sentence] if len(self._ranks) == len(self.sentence_starts) else sentence
