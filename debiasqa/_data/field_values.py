"""Finding the values of one field, a column of cells, in their documents."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from typing import NamedTuple

from debiasqa._data import spellings
from debiasqa._data.align import Span, retyped_occurrences
from debiasqa._data.formats.xlsx import UnshownCell
from debiasqa._data.occurrences import occurrences, whole
from debiasqa._data.records import RowError
from debiasqa._data.values import as_offset, is_missing, whole_text
from debiasqa._util.errors import clipped
from debiasqa._util.spreadsheet import unguarded

_DASHES = {"-", "--", "–", "—"}
_NOTHING = {"n/a", "na", "#n/a", "<na>", "nan", "nat", "none", "null", "nil", "\\n"}
_MARKER_CAUSE = 'a marker read as "no answer"'
_TEXT_CAUSE = "value spelled as in the document"
_FORM_CAUSE = "number or date written as in the document"


class Value(NamedTuple):
    """A cell's value as its document has it. With no spans and no fault, the field is absent."""

    spans: Sequence[Span] = ()
    """Its whole occurrences, in the order of the document."""
    repairs: tuple[str, ...] = ()
    fault: str | None = None
    is_placed: bool = False
    """Whether the table gave its offset. That occurrence then comes first."""


class _Search(NamedTuple):
    """All that a cell could mean."""

    as_typed: Value | None
    """What the cell's own text gives, if the document has that."""
    by_form: dict[str, list[Span]]
    """For a number or a date, where the document has it, by the way in which it is written."""
    is_text: bool = True
    """Whether the file kept the cell as text."""


def find_values(cells: Sequence[object], documents: Sequence[str]) -> list[Value]:
    """Find each cell of a column in its document.

    A document may write the number 5 as both 5 and 5.00. The column's other rows then show which is meant.
    """
    searches = []
    for cell, document in zip(cells, documents, strict=True):
        try:
            searches.append(_search(cell, document))
        except RowError as error:
            searches.append(_Search(Value(fault=str(error)), {}))
    usual_forms = Counter(form for search in searches if len(search.by_form) == 1 for form in search.by_form)
    lost_its_forms = any(search.by_form and not search.as_typed for search in searches)

    values = []
    for search, document in zip(searches, documents, strict=True):
        is_trusted = search.is_text and not lost_its_forms
        if search.as_typed and (is_trusted or not search.by_form):
            values.append(search.as_typed)
        else:
            values.append(_in_usual_form(search, usual_forms, document))
    return values


def value_at(cell: object, offset: object, document: str) -> Value | None:
    """Take a cell's text at the offset that the table gives for it. Return None if it is not there."""
    try:
        start, text = as_offset(offset), unguarded(whole_text(cell, "value"))
    except RowError:
        return None
    if start is None or not text.strip():
        return None
    start += len(document) - len(unguarded(document))  # In CSV, a document may have gained an apostrophe.
    if not document.startswith(text, start):
        return None
    own = (start, start + len(text))
    return Value([own, *(span for span in occurrences(text, document) if span != own)], is_placed=True)


def _search(cell: object, document: str) -> _Search:
    """Look for a cell's value in its document, or raise `RowError`."""
    cell = _single_value(cell)
    if is_missing(cell):
        return _Search(Value(), {})
    text = _as_text(cell)
    if text in _DASHES or (text.lower() in _NOTHING and not occurrences(text, document)):
        return _Search(Value(repairs=(_MARKER_CAUSE,)), {})

    exact = occurrences(text, document)
    by_form = _find_forms(cell, document)
    if exact or by_form:
        return _Search(Value(exact) if exact else None, by_form, is_text=isinstance(cell, str))
    respelled = _find_respelled(text, document)
    if respelled:
        return _Search(Value(respelled, (_TEXT_CAUSE,)), {})
    if text in document:
        raise RowError(f"value {clipped(text, 40)!r} occurs only inside a longer number or word")
    raise RowError(f"value {clipped(text, 40)!r} is not in the document")


def _single_value(cell: object) -> object:
    """Take a value out of what holds it: padding, a list of one, or a workbook's cell for a date."""
    if isinstance(cell, list):
        if len(cell) > 1:
            raise RowError("the cell lists several values, and a field has one")
        cell = cell[0] if cell else None
    if isinstance(cell, UnshownCell) and isinstance(cell.stored, date | time):
        return cell.stored
    return unguarded(cell.strip()).strip() if isinstance(cell, str) else cell


def _as_text(cell: object) -> str:
    if isinstance(cell, time):
        return cell.isoformat("seconds" if cell.second else "minutes")
    if isinstance(cell, date):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, bool | Decimal):
        return str(cell)
    return whole_text(cell, "value")


def _find_forms(cell: object, document: str) -> dict[str, list[Span]]:
    """Find a number or a date in each way that the document writes it."""
    by_form: dict[str, list[Span]] = {}
    number = spellings.as_number(cell)
    if number is not None:
        for start, end in _matches(spellings.number_pattern(number), document):
            by_form.setdefault(spellings.number_form(document[start:end]), []).append((start, end))
    for when in spellings.as_dates(cell):
        for form, pattern in spellings.date_patterns(when).items():
            spans = _matches(pattern, document)
            if spans:
                by_form[form] = sorted({*by_form.get(form, ()), *spans})
    return by_form


def _matches(pattern: str, document: str) -> list[Span]:
    return whole((match.span() for match in re.finditer(pattern, document)), document)


def _find_respelled(text: str, document: str) -> list[Span]:
    """Find a text that the document has with other letter case, white space or marks."""
    found, _ = retyped_occurrences(text, document)
    return _spelled_alike(whole(found, document), document)


def _spelled_alike(spans: Sequence[Span], document: str) -> list[Span]:
    """Keep the spans that have the first one's text, since a field has one value."""
    texts = [document[start:end] for start, end in spans]
    return [span for span, text in zip(spans, texts, strict=True) if text == texts[0]]


def _in_usual_form(search: _Search, usual_forms: Counter[str], document: str) -> Value:
    """Choose the way of writing that the column's other rows have most often, or else the cell's own."""
    typed = set(search.as_typed.spans) if search.as_typed else set()

    def likelihood(form: str) -> tuple[int, bool]:
        return usual_forms[form], not typed.isdisjoint(search.by_form[form])

    best = max(search.by_form, key=likelihood)
    tied = {form: spans for form, spans in search.by_form.items() if likelihood(form) == likelihood(best)}
    day_first, month_first = tied.get(spellings.DAY_FIRST), tied.get(spellings.MONTH_FIRST)
    if day_first and month_first and day_first != month_first:
        return Value(fault="the document has the date with its day first and last; type it as text")

    spans = search.by_form[best]
    own = [span for span in spans if span in typed]
    if own:
        return Value(own)
    return Value(_spelled_alike(spans, document), (_FORM_CAUSE,))
