"""Knowing questions by their text, so that any copy of a data set gives the same draw and the same hashes.

Copies of one data set differ in their ids, in the order of their rows and of a question's answers, in white
space, and in the offset that they give an answer which its passage has twice.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from debiasqa._data.example import Example

Draw = Literal["ids", "text"]
"""What a suite's samples and their order depend on: the source's ids and rows, or its text alone."""

_ID_LENGTH = 12


def text_ids(examples: Sequence[Example]) -> list[str]:
    """Name each scored question by a hash of its text and its answers' places."""
    return _numbered(_scored_digest(example) for example in examples)


def scored_hash(examples: Sequence[Example]) -> str:
    """Hash all that a set's scores depend on, which is neither its ids nor any order."""
    return _digest(sorted((_scored_digest(example), example.sentence_starts) for example in examples))


def training_hash(examples: Sequence[Example], draw: Draw) -> str:
    """Hash a training source without its ids, order, offsets or white space. Each draw has its own hash."""
    rows = sorted(
        (_training_digest(example), _sentence_lengths(example.context, example.sentence_starts))
        for example in examples
    )
    return _digest([draw, rows])


def to_score(examples: Sequence[Example]) -> tuple[list[Example], dict[str, str]]:
    """Give the questions their text ids, and sort them by those. Also return each one's id in the source."""
    tidied = [_tidied(example) for example in examples]
    named = [replace(example, id=id_) for example, id_ in zip(tidied, text_ids(tidied), strict=True)]
    source_ids = {new.id: old.id for new, old in zip(named, examples, strict=True)}
    return sorted(named, key=lambda example: example.id), source_ids


def to_train(examples: Sequence[Example]) -> list[Example]:
    """Keep the questions whose text says where their answers are, named and sorted by a hash of that text."""
    placed = [_placed_by_text(_tidied(example)) for example in examples]
    rows = [(_training_digest(example), example) for example in placed if example]
    rows.sort(key=lambda row: (row[0], row[1].question, row[1].context))
    ids = _numbered(digest for digest, _ in rows)
    return [replace(example, id=id_) for (_, example), id_ in zip(rows, ids, strict=True)]


def _tidied(example: Example) -> Example:
    """Sort a question's answers, each once, and take the white space from the ends of its passage."""
    answers = tuple(sorted(set(example.answers)))
    if example.documents is not None:
        return replace(example, answers=answers)
    context = example.context.strip()
    indent = len(example.context) - len(example.context.lstrip())
    later_starts = [start - indent for start in example.sentence_starts if 0 < start - indent < len(context)]
    spans = {(start - indent, end - indent) for start, end in example.spans}
    return replace(
        example,
        context=context,
        sentence_starts=(0, *later_starts),
        answers=answers,
        spans=tuple(sorted(spans)),
    )


def _placed_by_text(example: Example) -> Example | None:
    """Find the answers without their offsets. Returns None if the passage has one twice, or has none."""
    if example.documents is not None or not example.answers:
        return example
    spans = []
    for answer in example.answers:
        start = example.context.find(answer)
        if start != example.context.rfind(answer):
            return None
        if start >= 0:
            spans.append((start, start + len(answer)))
    return replace(example, spans=tuple(sorted(spans))) if spans else None


def _numbered(digests: Iterable[str]) -> list[str]:
    """Shorten hashes to ids. A source may repeat a question, so a repeat gets a number, as in "1f0c-2"."""
    counts: Counter[str] = Counter()
    ids = []
    for digest in digests:
        short = digest[:_ID_LENGTH]
        counts[short] += 1
        ids.append(short if counts[short] == 1 else f"{short}-{counts[short]}")
    return ids


def _scored_digest(example: Example) -> str:
    """Hash a question with its exact passage, into which the stored answers are offsets."""
    answers, spans = sorted(set(example.answers)), sorted(set(example.spans))
    return _digest([example.question, example.context, answers, spans, _documents(example)])


def _training_digest(example: Example) -> str:
    answers = sorted({_squeezed(answer) for answer in example.answers})
    passage = _passage_digest(example.context)
    return _digest([_squeezed(example.question), passage, answers, _documents(example)])


def _documents(example: Example) -> list[tuple[str, bool]]:
    return [(document.title, document.gold) for document in example.documents or ()]


@lru_cache(maxsize=64)  # The questions of one passage mostly stand together.
def _passage_digest(passage: str) -> str:
    return _digest(_squeezed(passage))


@lru_cache(maxsize=64)
def _sentence_lengths(passage: str, starts: tuple[int, ...]) -> list[int]:
    """Count the characters of each sentence, without its white space."""
    ends = (*starts[1:], len(passage))
    return [len("".join(passage[start:end].split())) for start, end in zip(starts, ends, strict=True)]


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
