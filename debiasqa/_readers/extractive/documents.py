"""From the spans of each document to the answers of the whole list."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from debiasqa._data.example import Example
from debiasqa._data.sentences import Split, sentence_starts
from debiasqa._evaluation.metrics import answer_key
from debiasqa._evaluation.scorers import scorer_for
from debiasqa._readers.reader import Answer, Request

CANDIDATES = 3
"""The fewest spans taken from each document."""

Pair = tuple[str, str]
"""A question and a document's text."""


class _Match(NamedTuple):
    """How well a document's words match the question's."""

    behind_best: float
    """Its share of the question's words, less that of the document with the highest share."""
    title_share: float
    """The share of its title's words that the question has."""


def passages(examples: Sequence[Example], language: str, split: Split | None) -> dict[Pair, Example]:
    """Make a single-passage example of each question with each of its documents. Equal pairs share one."""
    singles: dict[Pair, Example] = {}
    for example in examples:
        for document in example.documents or ():
            pair = example.question, document.text
            if document.text and pair not in singles:
                starts = sentence_starts(document.text, language, split)
                singles[pair] = Example(example.id, example.question, document.text, starts)
    return singles


def joined(
    example: Example, kept: Sequence[int], answers: Mapping[Pair, Answer], request: Request, language: str
) -> Answer:
    """Join the answers from the `kept` documents into one answer for the list.

    Its `score` is a softmax of each span's lead over its document's "no answer". Equal answers add up.
    """
    documents = example.documents or ()
    by_document = {
        number: answers[example.question, documents[number].text] for number in kept if documents[number].text
    }
    spans = [
        replace(span, id=example.id, document=number)
        for number, answer in by_document.items()
        for span in answer.n_best
    ]
    if not spans:
        return Answer(id=example.id, text="", start=None, end=None, score=0.0)
    spans.sort(key=_lead, reverse=True)
    top = _lead(spans[0])
    # A document's best span and that span's share give the document's part of the softmax's total.
    total = sum(math.exp(_lead(best) - top) / best.score for best in by_document.values() if best.n_best)

    matches = _matches(example, language) if request.features else []
    candidates = []
    for same in _group_equal(spans, language):
        share = min(1.0, sum(math.exp(_lead(span) - top) for span in same) / total)
        sources = tuple(sorted({span.document or 0 for span in same}))
        features = _features(example, same, share, matches, language) if request.features else ()
        candidates.append(replace(same[0], score=share, documents=sources, _features=features))
    candidates.sort(key=lambda candidate: -candidate.score)
    return replace(candidates[0], n_best=tuple(candidates[: request.n_best]), _candidates=tuple(candidates))


def _group_equal(spans: Sequence[Answer], language: str) -> list[list[Answer]]:
    """Group the spans that are the same answer, and keep their order."""
    groups: dict[object, list[Answer]] = defaultdict(list)
    for span in spans:
        groups[answer_key(span.text, language)].append(span)
    return list(groups.values())


def _lead(span: Answer) -> float:
    """Return how far a span's score is above that of its document's "no answer"."""
    return -(span.null_margin or 0.0)


def _matches(example: Example, language: str) -> list[_Match]:
    """Match each document against the question. A word that few of the documents have counts for more."""
    words_of = scorer_for(language).tokens
    documents = example.documents or ()
    asked = set(words_of(example.question))
    shared_words = [
        asked.intersection(words_of(f"{document.title} {document.text}")) for document in documents
    ]
    document_counts = Counter(word for words in shared_words for word in words)
    weights = {word: math.log(1 + len(documents) / count) for word, count in document_counts.items()}
    total_weight = sum(weights.values()) or 1
    shares = [sum(weights[word] for word in words) / total_weight for words in shared_words]
    return [
        _Match(share - max(shares), _share_in(asked, words_of(document.title)))
        for share, document in zip(shares, documents, strict=True)
    ]


def _features(
    example: Example, same: Sequence[Answer], share: float, matches: Sequence[_Match], language: str
) -> tuple[float, ...]:
    """Measure what a fitted ranking learns from, for a group of equal spans with the best one first.

    Stored weights are in this order.
    """
    words_of = scorer_for(language).tokens
    documents = example.documents or ()
    best = same[0]
    answer_words = words_of(best.text)
    match = matches[best.document or 0]
    first_document = min(span.document or 0 for span in same)
    # These are texts and not indices, because copies of one document are no further evidence.
    supporting = {documents[span.document or 0].text for span in same if span.score > 0.1}
    return (
        share,
        math.log(max(share, 1e-9)) / 5,
        math.asinh(max(-30.0, min(_lead(best), 30.0))),
        (best.logit or 0.0) / 10,
        best.score,
        math.log(max(best.score, 1e-9)) / 5,
        math.log(1 + first_document),
        float(first_document == 0),
        math.log(1 + len(supporting)),
        match.behind_best,
        match.title_share,
        _share_in(set(words_of(example.question)), answer_words),
        math.log(1 + len(answer_words)),
    )


def _share_in(asked: set[str], words: Sequence[str]) -> float:
    """Return the share of `words` that are among those of the question."""
    return sum(word in asked for word in words) / max(len(words), 1)
