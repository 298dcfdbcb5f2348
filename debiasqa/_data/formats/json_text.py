"""JSON and JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from debiasqa._data import limits
from debiasqa._data.formats.text import lines
from debiasqa._data.records import Records, Unreadable, record_from
from debiasqa._util.errors import DebiasQAError

_DECODER = json.JSONDecoder(object_pairs_hook=record_from, strict=False)
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read_json(text: IO[str], count_first: bool) -> Records:
    try:
        yield from (
            _read_lines(text, count_first)
            if _is_json_lines(text)
            else (("", document) for document in documents(text, _DECODER))
        )
    except RecursionError:
        raise limits.too_deep() from None


def _is_json_lines(text: IO[str]) -> bool:
    """Whether the first two lines each open a value, the first at the margin, and one of them closes it."""
    head = list(islice((line for line in lines(text) if not line.isspace()), 2))
    if len(head) < 2 or not all(line.startswith(("{", "[")) for line in head):
        return False
    first, second = (not isinstance(_parse(line), Unreadable) for line in head)
    return first or (second and head[0].startswith("{") and not head[0].rstrip().endswith(("[", ":")))


def _read_lines(text: IO[str], count_first: bool) -> Records:
    if count_first:
        limits.check_count(sum(not line.isspace() for line in lines(text)), limits.QUESTIONS, "questions")
    for number, line in enumerate(lines(text), 1):
        if not line.isspace():
            yield f"line {number}", _parse(line)


def _check_values(content: str) -> None:
    """A few bytes of JSON can stand for a hundred of memory."""
    if len(content) > limits.JSON_VALUES:
        limits.check_count(sum(map(content.count, ",[{")), limits.JSON_VALUES, "JSON values")


def _parse(line: str) -> object:
    _check_values(line)
    try:
        return _DECODER.decode(line.lstrip("\ufeff"))  # Files joined end to end keep their byte-order marks.
    except ValueError:
        return Unreadable("line is not valid JSON")


def documents(text: IO[str], decoder: json.JSONDecoder) -> Iterator[object]:
    """Read one document, or several in a row as jq prints them."""
    text.seek(0)
    content = text.read(limits.DOCUMENT_BYTES + 1)
    limits.check_size(len(content), limits.DOCUMENT_BYTES)
    _check_values(content)
    end = 0
    while start := _VALUE_START.search(content, end):
        try:
            document, end = decoder.raw_decode(content, start.start())
        except ValueError as error:
            raise DebiasQAError(f"it is not valid JSON ({error}). Mend that, or export it again.") from error
        yield document
