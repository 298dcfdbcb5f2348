"""Reading a system's answers, in the forms that SQuAD's scorer, transformers, evaluate and debiasqa write."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from debiasqa._data import limits
from debiasqa._data.columns import fold
from debiasqa._data.formats import unpacked
from debiasqa._data.formats.json_text import documents
from debiasqa._data.formats.text import decode
from debiasqa._data.memory import Data, InMemory, as_source, is_pandas, read_memory
from debiasqa._data.records import SEVERAL_SPANS, Unreadable, record_from
from debiasqa._util.errors import DebiasQAError, clipped, first_line
from debiasqa._util.files import expanded

_FORMAT = (
    'Give one JSON object of {"question id": "answer"}, with "" for no answer, or rows with an id and a text.'
)
_ID_KEYS = ("id", "qid", "questionid")
_TEXT_KEYS = ("predictiontext", "prediction", "text", "answer")
# A bare number such as 1.50 stays the text that was written.
_DECODER = json.JSONDecoder(object_pairs_hook=record_from, parse_int=str, parse_float=str, strict=False)


def read_predictions(
    given: Data, ids: Sequence[str] | None = None, encoding: str | None = None
) -> dict[str, str]:
    """The answers by question id. A list without ids needs `ids`, the questions in their order."""
    source = as_source(given)
    try:
        document = (
            _in_memory(source.table, ids) if isinstance(source, InMemory) else _in_file(source, encoding)
        )
        return _checked(_pairs(document, ids))
    except DebiasQAError as error:
        name = "the predictions" if isinstance(source, InMemory) else source
        raise DebiasQAError(f"Cannot read {name}: {error}") from error


def in_order_of(data: Any, predictions: Any, ids: Sequence[str]) -> Any:
    """Where an unnamed index labels the rows of the data, the answers are paired by it, as pandas would."""
    if (
        not is_pandas(predictions)
        or any(predictions.index.names)
        or _have_ids(row for _, row in read_memory(predictions))
    ):
        return predictions
    labels, rows = list(predictions.index), list(data.index if is_pandas(data) else range(len(ids)))
    if not (len(set(labels)) == len(labels) == len(rows) and set(labels) == set(rows)):
        return predictions
    if (as_ids := list(map(str, rows))) != list(ids) and set(as_ids) == set(ids):
        raise DebiasQAError(
            "The predictions' index could hold question ids or row numbers, and the two differ. "
            "Name the index 'id', or pass a list in the order of the questions."
        )
    return [row for _, row in read_memory(predictions.loc[rows])]


def _have_ids(rows: Iterable[object]) -> bool:
    return all(_field(row, _ID_KEYS) is not None for row in rows)


def _in_memory(table: Any, ids: Sequence[str] | None) -> object:
    rows = [row for _, row in read_memory(table)]
    if not is_pandas(table) or _have_ids(rows):
        return rows[0] if isinstance(table, Mapping) else rows
    labels = list(map(str, table.index))
    if labels == list(map(str, range(len(rows)))) and not any(table.index.names):
        return rows
    if table.index.dtype.kind in "iu" and not any(table.index.names) and ids and set(ids).isdisjoint(labels):
        if table.index.is_monotonic_increasing:  # Row numbers, of a table that may have been filtered.
            return rows
        raise DebiasQAError(
            "its index holds no question ids, and is not in order. Index it by id, or pass a list in the "
            "order of the questions."
        )
    return [
        {"id": label} | (row if isinstance(row, dict) else {"text": row})
        for label, row in zip(labels, rows, strict=True)
    ]


def _in_file(name: str, encoding: str | None) -> object:
    path = expanded(name)
    try:
        with unpacked(path) as stream, decode(stream, path.name, encoding) as text:
            parsed = list(documents(text, _DECODER))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DebiasQAError(f"the gzip file is damaged ({first_line(error)}). Get a fresh copy.") from error
    except OSError as error:
        raise DebiasQAError(f"{error.strerror or error}. Check the path and its permissions.") from error
    except RecursionError:
        raise limits.too_deep() from None
    if len(parsed) > 1 and all(isinstance(row, dict) and _field(row, _TEXT_KEYS) is None for row in parsed):
        raise DebiasQAError(
            f"it holds {len(parsed):,} JSON objects in a row, and they are not rows. {_FORMAT}"
        )
    return parsed[0] if len(parsed) == 1 and _field(parsed[0], _ID_KEYS) is None else parsed


def _pairs(document: object, ids: Sequence[str] | None) -> Iterable[tuple[object, object]]:
    match document:
        case {"answers": list(rows), "skipped": _} | {"predictions": list(rows) | dict(rows)}:
            return _pairs(rows, ids)
        case dict():
            return document.items()
        case list() if all(_field(row, _ID_KEYS) is not None for row in document):
            return [(_field(row, _ID_KEYS), row) for row in document]
        case list() if ids is not None and len(ids) == len(document):
            return zip(ids, document, strict=True)
        case list():
            wanted = "" if ids is None else f", and the data has {len(ids):,} questions"
            raise DebiasQAError(f"it lists {len(document):,} answers without ids{wanted}. {_FORMAT}")
    raise DebiasQAError(f"it holds neither an object nor a list. {_FORMAT}")


def _field(row: object, keys: Sequence[str]) -> object:
    fields = fold(row) if isinstance(row, dict) else {}
    return next((fields[key] for key in keys if key in fields), None)


def _checked(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    answers: dict[str, str] = {}
    for key, given in pairs:
        question = str(key)
        best = given[0] if isinstance(given, list) and given and isinstance(given[0], dict) else given
        answer = _field(best, _TEXT_KEYS) if isinstance(best, dict) else best
        if isinstance(answer, Unreadable) or (
            isinstance(answer, str) and answers.setdefault(question, answer) != answer
        ):
            raise DebiasQAError(f"'{clipped(question)}' has two different answers. Keep one.")
        if key != "data" and isinstance(answer, list) and all(isinstance(span, str) for span in answer):
            raise DebiasQAError(
                f"the answer for '{clipped(question)}' is not text, but a list. {SEVERAL_SPANS}"
            )
        if not isinstance(answer, str):
            hint = " The data comes first, and the predictions second." if key == "data" else ""
            raise DebiasQAError(f"the answer for '{clipped(question)}' is not text. {_FORMAT}{hint}")
    if not answers:
        raise DebiasQAError(f"there is no answer in it. {_FORMAT}")
    return answers
