"""The one shape that every source of questions is read into."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, pairwise

POSITIONS = ("1", "2", "3", "4", "5+")
"""The answer positions by which training sets are filtered and scores are sliced."""

_BETWEEN_DOCUMENTS = "\n\n"


@dataclass(frozen=True, slots=True)
class Document:
    """One of a question's documents.

    Example:
        ```python
        from debiasqa import Document

        document = Document("It opened in 1969.", title="Café", gold=True)
        ```
    """

    text: str
    """The document's text. A document that could not be read keeps its place, and has an empty text."""
    title: str = ""
    """The document's title, if it has one."""
    gold: bool = False
    """Whether the file marks it as gold. In a file without marks, whether it holds a gold answer."""
    _span: tuple[int, int] | None = field(default=None, repr=False)
    """Where a gold answer first occurs in it."""
    _needed: bool = field(default=False, repr=False)
    """Whether it is a step of a multi-hop question, which no other gold document can stand in for."""


@dataclass(frozen=True, slots=True)
class Example:
    """A question on a passage, or on several documents.

    Example:
        ```python
        from debiasqa import Example

        example = Example(
            id="q1",
            question="When did it open?",
            context="It seats 40. It opened in 1969.",
            sentence_starts=(0, 13),
            answers=("1969",),
            spans=((26, 30),),
        )
        assert example.sentences == ["It seats 40. ", "It opened in 1969."]
        assert example.position == "2"
        ```
    """

    id: str
    """The question's id, which is unique within its source."""
    question: str
    """The question's text."""
    context: str
    """The passage."""
    sentence_starts: tuple[int, ...]
    """Where each sentence starts in `context`, ascending from 0."""
    answers: tuple[str, ...] = ()
    """The gold texts, for scoring. Empty if the question is unanswerable or unlabelled."""
    spans: tuple[tuple[int, int], ...] = ()
    """The gold (start, end) offsets, end exclusive. The first is the training target.

    If the answer's place is unknown, there are `answers` but no spans. The question can then be scored,
    but not trained on.
    """
    _ranks: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """Each sentence's rank under a shortcut other than position. If set, positions count in that order."""
    documents: tuple[Document, ...] | None = None
    """The documents, in the retriever's order. None for a question on one passage.

    `context` is then their texts joined, in which each document counts as one sentence. There are no `spans`.
    """

    def with_documents(self, documents: Iterable[Document]) -> Example:
        """Return the same question on other documents.

        Args:
            documents: The documents, in the order in which they are to be read.

        Returns:
            A new example, whose `context` is the documents' texts joined. It has no `spans`.

        Example:
            ```python
            from debiasqa import Document, Example

            example = Example("q1", "When did it open?", "", (0,), answers=("1969",))
            documents = [Document("It seats 40."), Document("It opened in 1969.", gold=True)]
            assert example.with_documents(documents).position == "2"
            ```
        """
        documents = tuple(documents)
        starts = [0]
        for document in documents[:-1]:
            starts.append(starts[-1] + len(document.text) + len(_BETWEEN_DOCUMENTS))
        context = _BETWEEN_DOCUMENTS.join(document.text for document in documents)
        return replace(self, documents=documents, context=context, sentence_starts=tuple(starts), spans=())

    def with_gold_at(self, place: int) -> Example | None:
        """Move the gold document to another place in the list.

        Other documents that give the answer away would hide the effect of the move, so copies of the
        distractors take their places.

        Args:
            place: The gold document's new place, counted from 0.

        Returns:
            A new example, or None if the question has no gold document or no distractor.

        Example:
            ```python
            from debiasqa import Document, Example

            documents = [Document("It seats 40."), Document("It opened in 1969.", gold=True)]
            example = Example("q1", "When did it open?", "", (0,), ("1969",)).with_documents(documents)
            assert example.with_gold_at(0).position == "1"
            ```
        """

        def gives_answer(document: Document) -> bool:
            return document.gold or document._span is not None

        gold = self._gold_document
        if gold is None:
            return None
        documents = list(self.documents or ())
        distractors = [document for document in documents if document.text and not gives_answer(document)]
        if not distractors and not any(document._needed for document in documents):
            return None

        documents.remove(gold)
        others = [document for document in documents if document._needed or not gives_answer(document)]
        others.extend(islice(cycle(distractors), len(documents) - len(others)))
        others.insert(place, gold)
        return self.with_documents(others)

    @property
    def _gold_document(self) -> Document | None:
        """Return the first gold document that holds the answer, or else the first gold document."""
        gold = [document for document in self.documents or () if document.gold]
        for document in gold:
            if document._span:
                return document
        return gold[0] if gold else None

    @property
    def _passage(self) -> str:
        """Return the passage, or the gold document's text.

        Questions that share it are not independent, so they are split and resampled together.
        """
        gold = self._gold_document
        return gold.text if gold else self.context

    @property
    def sentences(self) -> list[str]:
        """Return the passage, cut at `sentence_starts`."""
        cuts = [*self.sentence_starts, len(self.context)]
        return [self.context[start:end] for start, end in pairwise(cuts)]

    @property
    def training_position(self) -> str | None:
        """Return the position of the training target, from "1" to "5+". None if there is no span."""
        return self._position(self.spans[0][0]) if self.spans else None

    @property
    def position(self) -> str | None:
        """Return the earliest position of any gold answer or gold document, by which scores are sliced."""
        if self.documents is None:
            return self._position(min(self.spans)[0]) if self.spans else None
        for start, document in zip(self.sentence_starts, self.documents, strict=False):
            if document.gold:
                return self._position(start)
        return None

    def _position(self, offset: int) -> str:
        """Return the position of the sentence that holds a character."""
        sentence = bisect_right(self.sentence_starts, offset) - 1
        return POSITIONS[min(self._rank(sentence), len(POSITIONS) - 1)]

    def _rank(self, sentence: int) -> int:
        """Return a sentence's rank under the shortcut, or its own number if the sentences are not ranked."""
        return self._ranks[sentence] if len(self._ranks) == len(self.sentence_starts) else sentence
