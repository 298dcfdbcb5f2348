"""Ranking passages by the words that they share with a question."""

from __future__ import annotations

import math
import re
from array import array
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

    With a `depth`, each word lists at most that many passages, those in which it weighs most. That bounds the
    work for a question, however many passages there are.
    """

    def __init__(self, passages: Sequence[str], depth: int | None = None) -> None:
        self._vocabulary, self._weights = _tf_idf(passages)
        self._depth = depth
        self._postings: dict[int, tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._matched = np.empty(0, dtype=np.intp)
        self.similarity = np.zeros(len(passages))
        """Each passage's similarity to the last question searched for."""

    def search(self, question: str) -> Iterator[int]:
        """Set `similarity`, and return the passages' numbers, most similar first. Ties keep their order."""
        self.similarity[self._matched] = 0
        words = _WORD.findall(question.lower())
        columns = {self._vocabulary[word] for word in words if word in self._vocabulary}
        matched = [np.empty(0, dtype=np.intp)]
        # Stored results rebuild their lists, and another order of addition could break a tie another way.
        for column in sorted(columns):
            numbers, weights = self._passages_with(column)
            before = self.similarity[numbers]
            matched.append(numbers[before == 0])
            self.similarity[numbers] = before + weights
        self._matched = np.concatenate(matched)
        return self._ranked()

    def _passages_with(self, column: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return the numbers of the passages that a word lists, and its weight in each."""
        if column not in self._postings:
            start, end = self._weights.indptr[column : column + 2]
            numbers = self._weights.indices[start:end]
            weights = self._weights.data[start:end]
            heaviest_first = np.argsort(-weights, kind="stable")
            kept = np.sort(heaviest_first[: self._list_length(len(numbers))])
            self._postings[column] = numbers[kept].astype(np.intp), weights[kept]
        return self._postings[column]

    def _list_length(self, frequency: int) -> int:
        """Return how many passages a word lists, given how many hold it.

        Past the depth, a list shrinks as its word gets more common, down to a tenth of the depth. In a larger
        file more of a question's words are common, so lists of one length would make each question slower.
        """
        if self._depth is None or frequency <= self._depth:
            return frequency
        return math.ceil(self._depth * max(self._depth / frequency, 0.1))

    def _ranked(self) -> Iterator[int]:
        """Yield the passages by similarity. Sort in growing batches, as callers seldom want many."""
        remaining = self._matched
        batch_size = _FIRST_BATCH
        while len(remaining):
            scores = self.similarity[remaining]
            cut = max(len(remaining) - batch_size, 0)
            in_batch = scores >= np.partition(scores, cut)[cut]
            batch = remaining[in_batch]
            order = np.lexsort((batch, -scores[in_batch]))  # By score, and then by number.
            yield from batch[order].tolist()
            remaining = remaining[~in_batch]
            batch_size *= 8
        for number, similarity in enumerate(self.similarity):
            if not similarity:
                yield number


def _tf_idf(passages: Sequence[str]) -> tuple[dict[str, int], sparse.csc_array]:
    """Return each word's column, and a matrix whose sum over a question's words ranks passages by cosine."""
    vocabulary: dict[str, int] = {}
    cells = array("q")  # Row, column and count in turn. Millions of tuples would take far more memory.
    for row, passage in enumerate(passages):
        words = _WORD.findall(passage.lower()) or [""]
        for word, count in Counter(words).items():
            column = vocabulary.setdefault(word, len(vocabulary))
            cells.extend((row, column, count))
    rows, columns, counts = np.asarray(cells).reshape(-1, 3).T
    idf = np.log(1 + len(passages) / np.bincount(columns))[columns]
    weights = (1 + np.log(counts)) * idf
    lengths = np.sqrt(np.bincount(rows, weights**2))[rows]
    return vocabulary, sparse.csc_array((weights * idf / lengths, (rows, columns)))
