"""Making lists of documents from questions that have one passage each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from debiasqa._data.documents import answer_span, has_documents, passage_as_document
from debiasqa._data.example import Document, Example
from debiasqa._data.similarity import PassageIndex
from debiasqa._util.errors import DebiasQAError


def with_distractors(
    examples: Sequence[Example], count: int, source: Sequence[Example], depth: int | None = None
) -> list[Example]:
    """Give each question its passage, and the `count` most similar others of `source` that hold no answer.

    The list is in order of similarity to the question, as a retriever's would be. A `depth` bounds the work
    for each question: a word finds that many passages at most, and no more are passed over for holding the
    answer. Stored results are verified against lists made without one.
    """
    if has_documents(source):
        raise DebiasQAError("These questions have documents already. Leave `distractors` out.")
    passages = list(dict.fromkeys(example.context for example in source))
    if len(passages) < 2:
        raise DebiasQAError("`distractors` come from the data's other passages, and it has only one.")
    index = PassageIndex(passages, depth)
    numbers = {passage: number for number, passage in enumerate(passages)}
    most_tried = None if depth is None else depth + count

    lists = []
    for example in examples:
        own_number = numbers[example.context]
        chosen: dict[int, Document] = {}
        for number in islice(index.search(example.question), most_tried):
            if len(chosen) == count:
                break
            if number != own_number and answer_span(passages[number], example.answers) is None:
                chosen[number] = Document(passages[number])
        chosen[own_number] = passage_as_document(example)
        order = sorted(chosen, key=lambda number: -index.similarity[number])
        lists.append(example.with_documents(chosen[number] for number in order))
    return lists
