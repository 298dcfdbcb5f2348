"""Making lists of documents from questions that have one passage each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from debiasqa._data.documents import as_list_of_one, has_documents, with_answer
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
    made = []
    for example in examples:
        own = numbers[example.context]
        ranked = islice(index.search(example.question), most_tried)
        others = ((n, with_answer(Document(passages[n]), example.answers)) for n in ranked if n != own)
        chosen = dict(islice((pair for pair in others if not pair[1].gold), count))
        [chosen[own]] = as_list_of_one(example).documents or ()
        order = sorted(chosen, key=lambda n: -index.similarity[n])
        made.append(example.with_documents(chosen[n] for n in order))
    return made
