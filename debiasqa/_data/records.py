"""What passes between the stages of reading: file formats give records, and layouts make rows of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from debiasqa._data.example import Document

Records: TypeAlias = Iterator[tuple[str, object]]
"""Pairs of a place in the file, such as "line 7", and the JSON-like value there. The place may be empty."""


REJECTED = "answer: the annotator rejected the task"
"""The fault of a row that is left out and recorded, but does not stop the command."""

SEVERAL_SPANS = (
    "Questions that need several spans at once (multi-span QA) are not supported: each gold answer here is "
    "one way to be wholly right. Use the data set's own scorer."
)


class RowError(Exception):
    """One question cannot be used. The message is the cause, and holds nothing particular to the row."""


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A stand-in for a record or a value that could not be read. It is a fault only if it is needed."""

    cause: str


class Answer(NamedTuple):
    """A gold answer as the file gives it: a text, a span, or a text with the offset that it claims."""

    text: str | None
    start: int | None = None
    end: int | None = None
    """The exclusive end. If it is set, the span is the answer, and the text only serves to check the span."""
    absent: bool = False
    """Whether it stands for no answer, as an empty text at the offset -1 does."""


class Row(NamedTuple):
    """A question whose values have the right types, but have not been checked against the passage."""

    id: str
    place: str
    question: str = ""
    context: str = ""
    answers: tuple[Answer, ...] = ()
    references: tuple[str, ...] = ()
    """Texts to score against in place of the answers' own. They need not occur in the passage."""
    sentence_starts: tuple[int, ...] | None = None
    fault: str | None = None
    repairs: tuple[str, ...] = ()
    documents: tuple[Document, ...] | None = None
    """The documents of a question that has them in place of a `context`."""


def record_from(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    """Build a dict in which a name that has two different values gets an `Unreadable` in their place."""
    record = dict(pairs)
    if len(record) < len(pairs):
        for name, value in pairs:
            if record[name] is not value and record[name] != value:
                record[name] = Unreadable(f"two columns are named '{name}'")
    return record
