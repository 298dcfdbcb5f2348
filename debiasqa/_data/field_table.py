"""Tables with one row for each document, and a column for each field."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from debiasqa._data import limits
from debiasqa._data.columns import Columns, fold, fold_name
from debiasqa._data.field_values import Value, find_values, value_at
from debiasqa._data.layouts import Record, flatten
from debiasqa._data.memory import Data, as_source
from debiasqa._data.occurrences import REPEATED, target_first
from debiasqa._data.records import Answer, Records, Row, RowError, Unreadable, record_from
from debiasqa._data.rows import read_rows, read_sentence_starts
from debiasqa._data.sources import open_source
from debiasqa._data.values import as_list, is_missing, whole_text
from debiasqa._util.errors import DebiasQAError, choices

logger = logging.getLogger("debiasqa")

BLANK = "blank document"
"""The fault of a row whose document has no text."""

# Where several names are present, the first wins.
_NAMES = {
    "context": (
        "context",
        "passage",
        "paragraph",
        "text",
        "document_text",
        "doc_text",
        "full_text",
        "raw_text",
        "ocr_text",
        "ocr",
        "page_content",
        "content",
        "contents",
        "body",
        "document",
        "doc",
    ),
    "id": ("id", "document_id", "doc_id"),
    "sentence_starts": ("sentence_starts",),
}
_SHOWN = 100
"""How many of a table's column names an error lists."""


class DocumentRow(NamedTuple):
    """One row of a table of documents."""

    id: str
    """From the table's id column, or else "d1", "d2" and so on."""
    place: str
    text: str
    cells: Record
    """The whole row as it was read, by column name."""
    fault: str | None = None


class TableColumns:
    """The columns of a table of documents: its text, its id and its fields."""

    def __init__(self, mapping: Mapping[str, str] | None, fields: Collection[str], *, labelled: bool) -> None:
        """Look for the usual names, or for those in `mapping`. A `labelled` table needs every field."""
        self.of_questions = Columns(mapping)
        """The columns of a file of questions, which may be given in a table's place."""
        self.fields = list(fields) if labelled else []
        self.own = self.of_questions.match((mapping or {}).values())
        """The columns that the user named, by role."""
        self._field_names = {fold_name(name) for name in fields}

    def match(self, names: Iterable[str]) -> Mapping[str, Sequence[str]]:
        """Map "context", "id" and "sentence_starts" to the columns that hold them, where there are any."""
        present: dict[str, list[str]] = {}
        for name in names:
            present.setdefault(fold_name(name), []).append(name)
        own_names = {fold_name(name) for name, *_ in self.own.values()}
        matched = {}
        for role, usual in _NAMES.items():
            if role in self.own:
                wanted = [fold_name(self.own[role][0])]
            else:
                wanted = [name for name in map(fold_name, usual) if name not in self._field_names | own_names]
            found = [present[name] for name in wanted if name in present]
            if found:
                matched[role] = found[0]
        return matched

    def is_header(self, names: Iterable[str]) -> bool:
        """Tell whether these names are a table's, with every field and one more, or a question file's."""
        names = list(names)
        if self.of_questions.is_header(names):
            return True
        if self._missing_fields(names):
            return False
        others = [name for name in names if fold_name(name) not in self._field_names]
        has_another_name = any(name.strip()[:1].isalpha() for name in others)
        return "context" in self.match(names) or (bool(self.fields) and has_another_name)

    def require(self, names: Collection[str]) -> None:
        """Refuse a table that lacks a field, its documents, or a column that the user named."""
        self.require_fields(names)
        matched = self.match(names)
        for role in _NAMES:
            if role not in matched and (role == "context" or role in self.own):
                wanted = f"'{self.own[role][0]}' column" if role in self.own else "column with the documents"
                raise DebiasQAError(
                    f"it has no {wanted} (found: {_listed(names)}). Name it '{role}', or pass its own name, "
                    f"as in `columns={ {role: 'NAME'} }`."
                )

    def require_fields(self, names: Collection[str]) -> None:
        """Refuse a table that lacks a field."""
        missing = self._missing_fields(names)
        if missing:
            shown = [name[:40] for name in names if name][:_SHOWN]
            raise DebiasQAError(
                f"it has no column for the field {' or '.join(map(repr, missing))}. "
                f"{choices(missing[0], shown)} Name the columns to read with `fields`. "
                "A file of questions needs a question column and a passage column."
            )

    def _missing_fields(self, names: Iterable[str]) -> list[str]:
        present = set(map(fold_name, names))
        return [name for name in self.fields if fold_name(name) not in present]


def read_documents(
    source: Data,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    fields: Collection[str] = (),
) -> tuple[str, list[DocumentRow]]:
    """Return the name and the rows of a table whose `fields` are yet to be extracted."""
    source = as_source(source)
    table = TableColumns(columns, fields, labelled=False)
    try:
        name, records = open_source(source, table, encoding)
        return name, _document_rows(records, table)
    except DebiasQAError as error:
        raise DebiasQAError(f"Cannot read {source}: {error}") from error


def read_field_rows(records: Records, columns: TableColumns, fields: Mapping[str, str]) -> list[Row]:
    """Return one row for each field of each document. A file of questions gives its own questions."""
    holds_questions, records = _holds_questions(records, columns)
    if holds_questions:
        return read_rows(records, columns.of_questions, labelled=True)

    documents = _document_rows(records, columns)
    limits.check_count(len(documents) * len(fields), limits.QUESTIONS, "questions")
    cells = [fold(document.cells) for document in documents]
    texts = [document.text for document in documents]
    values = {name: _values_of(name, cells, texts) for name in fields}
    rows = []
    for number, document in enumerate(documents):
        own_starts = _cell(document.cells, columns.match(document.cells), "sentence_starts")
        for name, question in fields.items():
            row = Row(f"{document.id}:{name}", document.place, question, document.text, fault=document.fault)
            rows.append(row if row.fault else _with_value(row, values[name][number], own_starts))
    return rows


def _values_of(field: str, rows: Sequence[Record], texts: Sequence[str]) -> list[Value]:
    """Find a field's value in each document. An offset in the column FIELD_start wins, where it fits."""
    cells = [row.get(fold_name(field)) for row in rows]
    offsets = [row.get(fold_name(f"{field}_start")) for row in rows]
    placed = map(value_at, cells, offsets, texts)
    return [own or found for own, found in zip(placed, find_values(cells, texts), strict=True)]


def _with_value(row: Row, value: Value, own_starts: object) -> Row:
    """Give a field's row its value as the answer, with an offset for each occurrence."""
    try:
        starts = read_sentence_starts(own_starts, row.context)
    except RowError as error:
        return row._replace(fault=str(error))
    row = row._replace(sentence_starts=starts, repairs=value.repairs, fault=value.fault)
    if not value.spans:
        return row
    spans, repairs = value.spans, value.repairs
    if len(spans) > 1 and not value.is_placed:
        spans = target_first(spans, row.context, row.question)
        repairs = (*repairs, REPEATED)
    answers = tuple(Answer(row.context[start:end], start) for start, end in spans)
    start, end = spans[0]
    return row._replace(answers=answers, references=(row.context[start:end],), repairs=repairs)


def _holds_questions(records: Records, columns: TableColumns) -> tuple[bool, Records]:
    """Tell a file of questions from a table of documents by its first row. Also return all the records."""
    head = []
    first = None
    for place, value in records:
        head.append((place, value))
        try:
            first = next((row for row in flatten(value, columns.of_questions) if isinstance(row, dict)), None)
        except DebiasQAError:  # It is no layout of questions.
            break
        if first is not None:
            break
    return first is not None and _is_question(first, columns), chain(head, records)


def _is_question(record: Record, columns: TableColumns) -> bool:
    """Tell whether a row asks a question of its own. A table's field may be called "question" too."""
    matched = columns.of_questions.match(record)
    if "question" not in matched or "context" not in matched:
        return False
    field_names = set(map(fold_name, columns.fields))
    if fold_name(matched["question"][0]) in field_names:
        return False
    has_answer = any(role.startswith("answer") for role in matched)
    return has_answer or field_names.isdisjoint(map(fold_name, record))


def _document_rows(records: Records, columns: TableColumns) -> list[DocumentRow]:
    """Read a table's rows. One that cannot be read carries its fault."""
    placed: list[tuple[str, Record | Unreadable]] = []
    for place, value in records:
        for record in _flat_rows(value, columns):
            # In a table of one column, an empty row is a blank document.
            if (
                isinstance(record, Unreadable)
                or len(record) == 1
                or not all(map(is_missing, record.values()))
            ):
                placed.append((place, record))
        limits.check_count(len(placed), limits.QUESTIONS, "documents")
    if not placed:
        raise DebiasQAError("it holds no documents. Check that the export is complete.")

    readable = [record for _, record in placed if isinstance(record, dict)]
    names = list(dict.fromkeys(name for record in readable for name in record))
    columns.require_fields(names)
    matched = dict(columns.match(names))
    is_named = "context" in matched or "context" in columns.own
    holder = None if is_named else _column_with_the_values(readable, columns)
    if holder:
        matched["context"] = [holder]
    else:
        columns.require(names)
    return [_document_row(record, f"d{n}", place, matched) for n, (place, record) in enumerate(placed, 1)]


def _document_row(
    record: Record | Unreadable, identifier: str, place: str, matched: Mapping[str, Sequence[str]]
) -> DocumentRow:
    """Read one row. `identifier` is the id that it gets if it has none."""
    if isinstance(record, Unreadable):
        return DocumentRow(identifier, place, "", {}, record.cause)
    try:
        identifier = whole_text(_cell(record, matched, "id"), "id").strip() or identifier
        text = whole_text(_cell(record, matched, "context"), "document")
        if is_missing(text):
            raise RowError(BLANK)
        if len(text) > limits.PASSAGE_CHARACTERS:
            raise RowError(f"document is longer than the limit of {limits.PASSAGE_CHARACTERS:,} characters")
    except RowError as error:
        return DocumentRow(identifier, place, "", record, str(error))
    return DocumentRow(identifier, place, text, record)


def _cell(record: Record, matched: Mapping[str, Sequence[str]], role: str) -> object:
    return record_from([(role, record[name]) for name in matched.get(role, ()) if name in record]).get(role)


def _column_with_the_values(records: Sequence[Record], columns: TableColumns) -> str | None:
    """Find the documents under a name of the user's own: the one column that holds most of the values."""
    field_names = set(map(fold_name, columns.fields))
    held: Counter[str] = Counter()
    total = 0
    for record in records:
        cells = [cell for name, cell in record.items() if fold_name(name) in field_names]
        values = [str(cell).strip().removesuffix(".0").lower() for cell in cells if not is_missing(cell)]
        total += len(values)
        for name, cell in record.items():
            if isinstance(cell, str) and fold_name(name) not in field_names:
                held[name] += sum(value in cell.lower() for value in values)
    holders = [name for name, count in held.items() if count > total / 2]
    if len(holders) != 1:
        return None
    logger.info("The column %r holds the values, so it is read as the documents.", holders[0])
    return holders[0]


def _flat_rows(value: object, columns: TableColumns, depth: int = 0) -> Iterator[Record | Unreadable]:
    """Yield the rows within a value that was read from a file."""
    if depth > limits.NESTING:
        raise limits.too_deep()
    rows = _unwrap(value, columns) if isinstance(value, dict) else value
    if isinstance(rows, list):
        for item in rows:
            yield from _flat_rows(item, columns, depth + 1)
    elif isinstance(rows, dict | Unreadable):
        yield rows
    else:
        yield Unreadable("not an object with named fields")


def _unwrap(record: Record, columns: TableColumns) -> object:
    """Return the rows that an object holds, in any way that pandas writes JSON, or else the object itself."""
    matched = columns.match(record)
    if isinstance(_cell(record, matched, "context"), str):
        return record
    match record:
        case {"columns": list(names), "data": list(rows)}:
            return [record_from(list(zip(map(str, names), as_list(row), strict=False))) for row in rows]

    is_by_column = "context" in matched or columns.is_header(record)
    objects = {name: cell for name, cell in record.items() if isinstance(cell, dict)}
    lists = {name: cell for name, cell in record.items() if isinstance(cell, list)}
    if record and len(objects) == len(record):
        if not is_by_column:  # Rows by id.
            return [row if "id" in columns.match(row) else {"id": key, **row} for key, row in objects.items()]
        indices = dict.fromkeys(index for column in objects.values() for index in column)
        return [{name: column.get(index) for name, column in objects.items()} for index in indices]
    if is_by_column and len(lists) == len(record):
        if len({len(column) for column in lists.values()}) > 1:
            return Unreadable("the columns differ in length")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    tables = [rows for rows in lists.values() if rows and isinstance(rows[0], dict)]
    return tables[0] if len(tables) == 1 and not is_by_column else record


def _listed(names: Collection[str]) -> str:
    named = [repr(name[:40]) for name in names if name]
    if len(named) > _SHOWN:
        named[_SHOWN:] = ["..."]
    return ", ".join(named) or "nothing"
