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
    """Yield the values of a JSON or JSON Lines file. With `count_first`, check the number of lines first."""
    try:
        if _is_json_lines(text):
            yield from _read_lines(text, count_first)
        else:
            for document in documents(text, _DECODER):
                yield "", document
    except RecursionError:
        raise limits.too_deep() from None


def _is_json_lines(text: IO[str]) -> bool:
    """Tell JSON Lines from one JSON document, by the first two lines that are not blank."""
    head = list(islice((line for line in lines(text) if not line.isspace()), 2))
    if len(head) < 2 or not all(line.startswith(("{", "[")) for line in head):
        return False
    first, second = head
    if not isinstance(_parse(first), Unreadable):
        return True
    # The first line is either a damaged row, or the opening of a document that goes on in the second.
    opens_a_document = first.startswith("[") or first.rstrip().endswith(("[", ":"))
    return not opens_a_document and not isinstance(_parse(second), Unreadable)


def _read_lines(text: IO[str], count_first: bool) -> Records:
    if count_first:
        limits.check_count(sum(not line.isspace() for line in lines(text)), limits.QUESTIONS, "questions")
    for number, line in enumerate(lines(text), 1):
        if not line.isspace():
            yield f"line {number}", _parse(line)


def _check_values(content: str) -> None:
    """Refuse JSON with too many values. A few bytes of JSON can take a hundred bytes of memory."""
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
