"""From the spans of each document to the answers of the whole list."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from debiasqa._data.example import Example
from debiasqa._data.sentences import sentence_starts
from debiasqa._evaluation.scorers import scorer_for
from debiasqa._readers.reader import Answer, Request

CANDIDATES = 3
"""The fewest spans taken from each document."""

Pair = tuple[str, str]
"""A question and a document's text."""


def passages(examples: Sequence[Example], language: str) -> dict[Pair, Example]:
    """Each question on each of its documents, once."""
    singles: dict[Pair, Example] = {}
    for example in examples:
        for text in (document.text for document in example.documents or () if document.text):
            if (pair := (example.question, text)) not in singles:
                singles[pair] = Example(example.id, *pair, sentence_starts(text, language))
    return singles


def joined(
    example: Example, kept: Sequence[int], answers: Mapping[Pair, Answer], request: Request, language: str
) -> Answer:
    """`score` is a softmax of each span's lead over its document's "no answer". Equal answers add up."""
    documents, words = example.documents or (), scorer_for(language).tokens
    best = {n: answers[example.question, documents[n].text] for n in kept if documents[n].text}
    spans = [replace(span, id=example.id, document=n) for n, answer in best.items() for span in answer.n_best]
    if not spans:
        return Answer(id=example.id, text="", start=None, end=None, score=0.0)
    spans.sort(key=_lead, reverse=True)
    top = _lead(spans[0])
    # A document's best span and that span's share give the document's total.
    total = sum(math.exp(_lead(answer) - top) / answer.score for answer in best.values() if answer.n_best)
    equal: dict[object, list[Answer]] = defaultdict(list)
    for span in spans:
        equal[words(span.text) or span.text].append(span)

    matches = _matches(example, language) if request.features else []
    candidates = []
    for same in equal.values():
        share = min(1.0, sum(math.exp(_lead(span) - top) for span in same) / total)
        sources = tuple(sorted({span.document or 0 for span in same}))
        features = _features(example, same, share, matches, language) if request.features else ()
        candidates.append(replace(same[0], score=share, documents=sources, _features=features))
    candidates.sort(key=lambda candidate: -candidate.score)
    return replace(candidates[0], n_best=tuple(candidates[: request.n_best]), _candidates=tuple(candidates))


def _lead(span: Answer) -> float:
    return -(span.null_margin or 0.0)


def _matches(example: Example, language: str) -> list[tuple[float, float]]:
    """For each document, how far its share of the question's words is below the best, and its title's share.

    A word that few of the documents have counts for more.
    """
    words, documents = scorer_for(language).tokens, example.documents or ()
    asked = set(words(example.question))
    shared = [asked.intersection(words(f"{document.title} {document.text}")) for document in documents]
    spread = Counter(word for some in shared for word in some)
    weights = {word: math.log(1 + len(documents) / count) for word, count in spread.items()}
    shares = [sum(weights[word] for word in some) / (sum(weights.values()) or 1) for some in shared]
    return [
        (share - max(shares), _share_in(asked, words(document.title)))
        for share, document in zip(shares, documents, strict=True)
    ]


def _features(
    example: Example,
    same: Sequence[Answer],
    share: float,
    matches: Sequence[tuple[float, float]],
    language: str,
) -> tuple[float, ...]:
    """What a fitted ranking learns from. Stored weights are in this order."""
    words, documents, span = scorer_for(language).tokens, example.documents or (), same[0]
    rank = min(one.document or 0 for one in same)
    # Copies of one document are no further evidence.
    texts = {documents[one.document or 0].text for one in same if one.score > 0.1}
    return (
        share,
        math.log(max(share, 1e-9)) / 5,
        math.asinh(max(-30.0, min(_lead(span), 30.0))),
        (span.logit or 0.0) / 10,
        span.score,
        math.log(max(span.score, 1e-9)) / 5,
        math.log(1 + rank),
        float(rank == 0),
        math.log(1 + len(texts)),
        *matches[span.document or 0],
        _share_in(set(words(example.question)), words(span.text)),
        math.log(1 + len(words(span.text))),
    )


def _share_in(asked: set[str], words: Sequence[str]) -> float:
    return sum(word in asked for word in words) / max(len(words), 1)
