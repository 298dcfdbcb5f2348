"""Checking the questions and passages of one call."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from numbers import Integral
from typing import TypeVar

import numpy as np

from debiasqa._data import limits
from debiasqa._data.documents import as_document
from debiasqa._data.example import Document, Example
from debiasqa._data.records import RowError
from debiasqa._data.sentences import Split, sentence_starts
from debiasqa._util.errors import BadInput, clipped
from debiasqa._util.files import expanded

T = TypeVar("T")

_LONGEST = {
    "question": limits.QUESTION_CHARACTERS,
    "context": limits.PASSAGE_CHARACTERS,
    "text": limits.PASSAGE_CHARACTERS,
}
_TEXT_FIELDS = ("text", "page_content", "content")
_FILE_NAME = re.compile(
    r"\S+\.(csv|docx?|html?|jsonl?|md|odt|pdf|rst|rtf|tex|tsv|txt|xlsx|xml)", re.IGNORECASE
)


def examples(
    items: Iterable[tuple[int, object, object]], language: str, split: Split | None
) -> list[Example]:
    """Make an example of each item, which is a number, a question and a context."""
    made = []
    starts: dict[str, tuple[int, ...]] = {}
    for number, question, context in items:
        question = _checked_text(question, "question", number)
        context = _checked_text(context, "context", number)
        if context not in starts:
            starts[context] = sentence_starts(context, language, split)
        made.append(Example(str(number), question, context, starts[context]))
    return made


def document_texts(texts: object) -> list[str]:
    """Check the documents whose fields are asked for. A blank one is allowed, as a scan may have no text."""
    is_table = hasattr(texts, "columns")  # Iterating over one gives the names of its columns.
    if is_table or isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        remedy = " Pass the column that holds them." if is_table else ""
        raise BadInput(f"The documents must be a list of texts, not a {type(texts).__name__}.{remedy}")
    return [
        "" if isinstance(text, str) and not text.strip() else _checked_text(text, "text", number)
        for number, text in enumerate(texts)
    ]


def field_examples(
    documents: Sequence[tuple[str, str]], questions: Mapping[str, str], language: str, split: Split | None
) -> list[Example]:
    """Make an example of each field for each document, an id and a text, but for blank and repeated ones."""
    for number, question in enumerate(questions.values()):
        _checked_text(question, "question", number)
    first_ids: dict[str, str] = {}
    for id_, text in documents:
        if text:
            first_ids.setdefault(text, id_)
    made = []
    for text, id_ in first_ids.items():
        starts = sentence_starts(text, language, split)
        made += [Example(f"{id_}:{name}", question, text, starts) for name, question in questions.items()]
    return made


def with_documents(question: object, documents: object) -> Example:
    """Make an example of a question and a retriever's documents."""
    is_table = hasattr(documents, "columns")  # Iterating over one gives the names of its columns.
    is_one_document = isinstance(documents, str | bytes | Mapping) or bool(_attributes(documents))
    if is_table or is_one_document or not isinstance(documents, Iterable):
        remedy = " Pass the column that holds them." if is_table else ""
        raise BadInput(f"The documents must be a list of passages, not a {type(documents).__name__}.{remedy}")
    example = Example("0", _checked_text(question, "question", 0), "", (0,))
    read = []
    for number, item in enumerate(documents):
        document = _attributes(item) or item
        try:
            read.append(Document("") if _is_blank(document) else as_document(document))
        except RowError as error:
            raise BadInput(
                f"Document {number} cannot be read: {error}. Pass a text or a dict with the key 'text', "
                "or leave it out."
            ) from error
    return example.with_documents(read)


def _is_blank(document: object) -> bool:
    """Tell whether a document's text is empty, so that skipping it can lose no answer."""
    if isinstance(document, Mapping):
        document = next((document[name] for name in _TEXT_FIELDS if name in document), None)
    return isinstance(document, str) and not document.strip()


def _attributes(item: object) -> dict[str, object]:
    """Return the text, title and metadata of a document object, such as LangChain's or Haystack's."""
    if isinstance(item, str):
        return {}
    names = (*_TEXT_FIELDS, "title", "metadata", "meta")
    return {name: getattr(item, name) for name in names if hasattr(item, name)}


def _checked_text(text: object, kind: str, number: int) -> str:
    """Return a question or a context, if it is text that is not blank, too long or broken."""
    subject = f"The {kind} of item {number}"
    if not (isinstance(text, str) and text.strip()):
        raise BadInput(f"{subject} must be some text, not {reprlib.repr(text)}.")
    if len(text) > _LONGEST[kind]:
        raise BadInput(f"{subject} is longer than the limit of {_LONGEST[kind]:,} characters.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadInput(
            f"{subject} has half of a surrogate pair, such as half an emoji, at character {error.start}."
        ) from None
    return str(text)


def refuse_file_name(argument: str, text: object) -> None:
    """Refuse a file's name where text is expected, whether or not the file exists."""
    if not isinstance(text, str | os.PathLike):
        return
    name = os.fspath(text)
    if _FILE_NAME.fullmatch(name) or os.path.isfile(expanded(name)):  # noqa: PTH113 (it takes any text)
        raise BadInput(
            f"`{argument}` takes the text itself, and {clipped(name)} is a file's name. Pass what the file "
            'holds, in a shell as "$(cat FILE)". For a table of questions and passages, use `input`.'
        )


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return the argument `name` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise BadInput(f"`{name}` must be a whole number from {low} to {high}, not {reprlib.repr(value)}.")
    return int(value)


def truth(name: str, value: object) -> bool:
    """Return the argument `name` as a bool. Text is refused, since "False" would count as true."""
    if not isinstance(value, Integral | np.bool_):
        raise BadInput(f"`{name}` must be True or False, not {reprlib.repr(value)}.")
    return bool(value)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield the items in lists of `size`. The last list may be shorter."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
