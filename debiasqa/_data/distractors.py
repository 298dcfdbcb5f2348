"""Making lists of documents from questions that have one passage each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
from scipy import sparse

from debiasqa._data.documents import as_list_of_one, has_documents, with_answer
from debiasqa._data.example import Document, Example
from debiasqa._data.writing_systems import UNSPACED
from debiasqa._errors import DebiasQAError

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


def with_distractors(examples: Sequence[Example], count: int, source: Sequence[Example]) -> list[Example]:
    """Give each question its passage, and the `count` most similar others of `source` that hold no answer.

    The list is in order of similarity to the question, as a retriever's would be.
    """
    if has_documents(source):
        raise DebiasQAError("These questions have documents already. Leave `distractors` out.")
    passages = list(dict.fromkeys(example.context for example in source))
    if len(passages) < 2:
        raise DebiasQAError("`distractors` come from the data's other passages, and it has only one.")
    vocabulary, vectors = _tf_idf(passages)
    numbers, made = {passage: number for number, passage in enumerate(passages)}, []
    for example in examples:
        asked = {vocabulary[word] for word in _WORD.findall(example.question.lower()) if word in vocabulary}
        similarity, own = vectors[:, sorted(asked)].sum(axis=1), numbers[example.context]
        ranked = (int(number) for number in np.argsort(-similarity, kind="stable") if number != own)
        others = ((n, with_answer(Document(passages[n]), example.answers)) for n in ranked)
        chosen = dict(islice((pair for pair in others if not pair[1].gold), count))
        [chosen[own]] = as_list_of_one(example).documents or ()
        made.append(example.with_documents(chosen[n] for n in sorted(chosen, key=lambda n: -similarity[n])))
    return made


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
