"""The one shape that every source of questions is read into."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate, cycle, islice, pairwise

POSITIONS = ("1", "2", "3", "4", "5+")
"""The answer positions by which training sets are filtered and scores are sliced."""

_BETWEEN_DOCUMENTS = "\n\n"


@dataclass(frozen=True, slots=True)
class Document:
    """One of a question's documents. One that could not be read keeps its place, and has no text."""

    text: str
    title: str = ""
    gold: bool = False
    """As the file marks it, or else whether it holds a gold answer."""
    _span: tuple[int, int] | None = field(default=None, repr=False)
    """Where a gold answer first stands in it."""
    _needed: bool = field(default=False, repr=False)
    """Whether it is a step of a multi-hop question, which no other gold document can stand in for."""


@dataclass(frozen=True, slots=True)
class Example:
    """A question on a passage, or on several documents."""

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
    documents: tuple[Document, ...] | None = None
    """In the retriever's order. None for a question on one passage.

    `context` is then their texts joined, in which each document counts as one sentence. There are no `spans`.
    """

    def with_documents(self, documents: Iterable[Document]) -> Example:
        """The same question, on these documents."""
        documents = tuple(documents)
        starts = accumulate((len(d.text) + len(_BETWEEN_DOCUMENTS) for d in documents[:-1]), initial=0)
        context = _BETWEEN_DOCUMENTS.join(document.text for document in documents)
        return replace(self, documents=documents, context=context, sentence_starts=tuple(starts), spans=())

    def with_gold_at(self, place: int) -> Example | None:
        """Move the gold document to this place, counted from 0. None if it has none, or no distractor.

        Other documents that give the answer away would hide the effect of the move, so copies of the
        distractors take their places.
        """
        documents, gold = list(self.documents or ()), self._gold_document
        distractors = [d for d in documents if d.text and not (d.gold or d._span)]
        if gold is None or not (distractors or any(d._needed for d in documents)):
            return None
        documents.remove(gold)
        others = [d for d in documents if d._needed or not (d.gold or d._span)]
        others += islice(cycle(distractors), len(documents) - len(others))
        return self.with_documents([*others[:place], gold, *others[place:]])

    @property
    def _gold_document(self) -> Document | None:
        """The first that holds the answer, or else the first."""
        return min((d for d in self.documents or () if d.gold), key=lambda d: not d._span, default=None)

    @property
    def _passage(self) -> str:
        """Questions that share it are not independent, so they are split and resampled together."""
        return gold.text if (gold := self._gold_document) else self.context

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
        """The earliest position of any gold answer or gold document, by which scores are sliced."""
        if self.documents is not None:
            starts = (start for start, d in zip(self.sentence_starts, self.documents, strict=False) if d.gold)
            return next(map(self._position, starts), None)
        return self._position(min(self.spans)[0]) if self.spans else None

    def _position(self, offset: int) -> str:
        return POSITIONS[min(self._rank(bisect_right(self.sentence_starts, offset) - 1), len(POSITIONS) - 1)]

    def _rank(self, sentence: int) -> int:
        return self._ranks[sentence] if len(self._ranks) == len(self.sentence_starts) else sentence
