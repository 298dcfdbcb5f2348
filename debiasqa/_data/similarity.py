"""Ranking passages by the words that they share with a question."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from debiasqa._data.writing_systems import UNSPACED

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_FIRST_BATCH = 32


class PassageIndex:
    """An inverted index of TF-IDF weights. It answers one question at a time.

    With a `depth`, each word lists only that many passages, those in which it weighs most. That bounds the
    work for a question, however many passages there are.
    """

    def __init__(self, passages: Sequence[str], depth: int | None = None) -> None:
        self._vocabulary, self._weights = _tf_idf(passages)
        self._depth = depth
        self._postings: dict[int, tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._matched = np.empty(0, dtype=np.intp)
        self.similarity = np.zeros(len(passages))
        """Each passage's, to the last question searched for."""

    def search(self, question: str) -> Iterator[int]:
        """Set `similarity`, and return the passages' numbers, most similar first. Ties keep their order."""
        self.similarity[self._matched] = 0
        words = {self._vocabulary[w] for w in _WORD.findall(question.lower()) if w in self._vocabulary}
        matched = [np.empty(0, dtype=np.intp)]
        # Stored results rebuild their lists, and another order of addition could break a tie another way.
        for word in sorted(words):
            numbers, weights = self._passages_with(word)
            before = self.similarity[numbers]
            matched.append(numbers[before == 0])
            self.similarity[numbers] = before + weights
        self._matched = np.concatenate(matched)
        return self._ranked()

    def _passages_with(self, word: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        if word not in self._postings:
            cells = slice(*self._weights.indptr[word : word + 2])
            numbers, weights = self._weights.indices[cells], self._weights.data[cells]
            kept = np.sort(np.argsort(-weights, kind="stable")[: self._depth])
            self._postings[word] = numbers[kept].astype(np.intp), weights[kept]
        return self._postings[word]

    def _ranked(self) -> Iterator[int]:
        """Sort in growing batches, as a caller seldom wants more than the first few."""
        left, batch = self._matched, _FIRST_BATCH
        while len(left):
            scores = self.similarity[left]
            cut = max(len(left) - batch, 0)
            best = scores >= np.partition(scores, cut)[cut]
            yield from map(int, left[best][np.lexsort((left[best], -scores[best]))])
            left, batch = left[~best], 8 * batch
        yield from (number for number in range(len(self.similarity)) if not self.similarity[number])


def _tf_idf(passages: Sequence[str]) -> tuple[dict[str, int], sparse.csc_array]:
    """Each word's column, and a matrix whose sum over a question's words ranks passages by cosine."""
    vocabulary: dict[str, int] = {}
    cells = [
        (row, vocabulary.setdefault(word, len(vocabulary)), count)
        for row, passage in enumerate(passages)
        for word, count in Counter(_WORD.findall(passage.lower()) or [""]).items()
    ]
    rows, columns, counts = np.array(cells).T
    idf = np.log(1 + len(passages) / np.bincount(columns))[columns]
    weights = (1 + np.log(counts)) * idf
    lengths = np.sqrt(np.bincount(rows, weights**2))[rows]
    return vocabulary, sparse.csc_array((weights * idf / lengths, (rows, columns)))
