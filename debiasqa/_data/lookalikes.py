"""Naming the kinds of data that hold no questions as they are, and saying what to do with each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from debiasqa._data.values import unpack

SAMPLE = 100
"""How many of a file's values, and how many items of each list, are looked at to tell its kind."""
_DEPTH = 6
_SHOWN_FIELDS = 20

WORD_POSITIONS = (
    "Its answers seem to be word positions, but offsets must count characters. Give each question its "
    "answer's text in an 'answer' column, or [] if it has none."
)
_ENTITIES = "It looks like named entities, which have labels and no questions."
_OTHER_ENTITIES = (
    f"{_ENTITIES} Write one row for each entity: the whole text as 'context', "
    "its label as 'question', and its words as 'answer'."
)

_POSITION_NAME = re.compile(r"(start|begin)(pos|ind|idx|token|word)|(token|word)(start|begin|span)")
_ENTITY_NAME = re.compile(r"entities|entityspans|(ner|bio|iob2?)(tags?|labels?)?")
_WORDS_NAME = re.compile(r"tokens?|words?|tokenizedtext")
_TAGS_NAME = re.compile(r"tags?|labels?|spans")
_LABEL_NAME = re.compile(r"(entity)?(labels?|type|group)|tag|entity|class|category")
_START_NAME = re.compile(r"(start|begin)(offset|char)?")
_DOCUMENT_NAME = re.compile(r".*(text|content|body)|ocr|document|doc")
_FIRST_TAG = re.compile(r"[BISU]([-_]\S+)?")


def entity_advice(
    names: Sequence[str], matched: Mapping[str, Sequence[str]], sample: Sequence[object]
) -> str | None:
    """Say what to do with named entities, if a source without questions holds them.

    `matched` has its columns by field, and `sample` has its first values as they were read.
    """
    for value in _nested(sample):
        if isinstance(value, dict) and _named(_START_NAME, value) and (label := _named(_LABEL_NAME, value)):
            if "context" not in matched or "answer" in matched:
                return _OTHER_ENTITIES
            columns = {"question": label}
            return f"{_ENTITIES} To ask each label as a question, pass `columns={columns}`."
        if _is_labelled_span(value) or _is_tag_list(value):
            return _OTHER_ENTITIES
    if _named(_ENTITY_NAME, names) or (_named(_WORDS_NAME, names) and _named(_TAGS_NAME, names)):
        return _OTHER_ENTITIES
    return None


def position_advice(names: Sequence[str]) -> str | None:
    """Say what to do with word positions, if a source without answers has a column for them."""
    if not any(_POSITION_NAME.search(_letters(name)) for name in names):
        return None
    return f"{WORD_POSITIONS} If they do count characters, name their columns answer_start and answer_end."


def table_advice(names: Sequence[str], matched: Mapping[str, Sequence[str]]) -> str | None:
    """Say how to read a source without questions as a table of documents, if it may be one."""
    if "answer" in matched or len(names) < 2:
        return None
    document = matched["context"][0] if "context" in matched else _named(_DOCUMENT_NAME, names)
    taken = {document, *matched.get("id", ()), *matched.get("sentence_starts", ())}
    fields = [name for name in names if name not in taken and not name.startswith("Unnamed: ")]
    if document is None or not fields:
        return (
            "If it has one row for each document, name each field with `fields`, "
            "and any other name for the document's column with `columns={'context': 'NAME'}`."
        )
    arguments = f"`fields={[name[:80] for name in fields[:_SHOWN_FIELDS]]}`"
    if "context" not in matched:
        columns = {"context": document}
        arguments += f" `columns={columns}`"
    return (
        "It looks like one row for each document, with a column for each field. "
        f"To read it so, name the columns whose values stand in the text: {arguments}."
    )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _named(pattern: re.Pattern[str], names: Iterable[str]) -> str | None:
    """Return the first name that fits a pattern, whatever its letter case and separators."""
    return next((name for name in names if pattern.fullmatch(_letters(name))), None)


def _nested(values: Iterable[object], depth: int = 0) -> Iterator[object]:
    """Yield the first lists and objects among some values, and those within them."""
    for value in map(unpack, islice(values, SAMPLE)):
        if isinstance(value, list | dict):
            yield value
            if depth < _DEPTH:
                yield from _nested(value.values() if isinstance(value, dict) else value, depth + 1)


def _is_labelled_span(value: object) -> bool:
    match value:
        case [int(), int(), str(), *_] | [str(), int(), int()] | [[int(), int()], str()]:
            return True
    return False


def _is_tag_list(value: object) -> bool:
    """Tell whether a value has a tag for each word, such as B-name, I-name or O."""
    if not isinstance(value, list) or "O" not in value:
        return False
    return any(isinstance(tag, str) and _FIRST_TAG.fullmatch(tag) for tag in value)
