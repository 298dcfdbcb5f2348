"""Reading a system's answers, in the forms that SQuAD's scorer, transformers, evaluate and debiasqa write."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from debiasqa._data import limits
from debiasqa._data.columns import first_present, fold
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
_RANKED = 'If it ranks answers, best first, give it in a row as {"id": ..., "answer": [...]}.'
_ID_KEYS = ("id", "qid", "questionid")
_TEXT_KEYS = ("predictiontext", "prediction", "text", "answer")
# A bare number such as 1.50 stays the text that was written.
_DECODER = json.JSONDecoder(object_pairs_hook=record_from, parse_int=str, parse_float=str, strict=False)


def read_predictions(
    given: Data, ids: Sequence[str] | None = None, encoding: str | None = None
) -> dict[str, str]:
    """Return the answers by question id. A list without ids needs `ids`, the questions in their order."""
    source = as_source(given)
    try:
        if isinstance(source, InMemory):
            document = _read_table(source.table, ids)
        else:
            document = _read_file(source, encoding)
        return _answers_by_id(_pairs(document, ids))
    except DebiasQAError as error:
        name = "the predictions" if isinstance(source, InMemory) else source
        raise DebiasQAError(f"Cannot read {name}: {error}") from error


def in_order_of(data: Any, predictions: Any, ids: Sequence[str]) -> Any:
    """Put pandas predictions in the order of the data's rows, if their unnamed index labels those rows.

    That is how pandas itself would pair them. Any other predictions are returned as they are.
    """
    if not is_pandas(predictions) or any(predictions.index.names):
        return predictions
    if _have_ids(row for _, row in read_memory(predictions)):
        return predictions
    labels = list(predictions.index)
    data_labels = list(data.index if is_pandas(data) else range(len(ids)))
    has_each_row_once = len(set(labels)) == len(labels) == len(data_labels) and set(labels) == set(
        data_labels
    )
    if not has_each_row_once:
        return predictions

    as_ids = [str(label) for label in data_labels]
    if as_ids != list(ids) and set(as_ids) == set(ids):
        raise DebiasQAError(
            "The predictions' index could hold question ids or row numbers, and the two differ. "
            "Name the index 'id', or pass a list in the order of the questions."
        )
    return [row for _, row in read_memory(predictions.loc[data_labels])]


def _have_ids(rows: Iterable[object]) -> bool:
    return all(_field(row, _ID_KEYS) is not None for row in rows)


def _read_table(table: Any, ids: Sequence[str] | None) -> object:
    """Read predictions that are in memory. A pandas index gives the ids, unless it holds row numbers."""
    rows = [row for _, row in read_memory(table)]
    if isinstance(table, Mapping):
        return rows[0]
    if not is_pandas(table) or _have_ids(rows):
        return rows

    labels = [str(label) for label in table.index]
    if not any(table.index.names):
        if labels == [str(number) for number in range(len(rows))]:
            return rows
        is_whole_numbers = table.index.dtype.kind in "iu"
        if is_whole_numbers and ids and set(ids).isdisjoint(labels):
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


def _read_file(name: str, encoding: str | None) -> object:
    """Return a file's one JSON document, or the list of its rows if it is JSON Lines."""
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
    is_one_document = len(parsed) == 1 and _field(parsed[0], _ID_KEYS) is None  # With an id, it is one row.
    return parsed[0] if is_one_document else parsed


def _pairs(document: object, ids: Sequence[str] | None) -> Iterable[tuple[object, object]]:
    """Pair each question id with what the document gives as its answer."""
    match document:
        case {"answers": list(rows), "skipped": _} | {"predictions": list(rows) | dict(rows)}:
            return _pairs(rows, ids)
        case [[dict(), *_] as rows, [{"id": _, "probability": list()}, *_]]:  # From simpletransformers.
            return _pairs(rows, ids)
        case dict():
            return document.items()
        case list() if _have_ids(document):
            return [(_field(row, _ID_KEYS), row) for row in document]
        case list() if ids is not None and len(ids) == len(document):
            return zip(ids, document, strict=True)
        case list():
            wanted = "" if ids is None else f", and the data has {len(ids):,} questions"
            raise DebiasQAError(f"it lists {len(document):,} answers without ids{wanted}. {_FORMAT}")
    raise DebiasQAError(f"it holds neither an object nor a list. {_FORMAT}")


def _field(row: object, keys: Sequence[str]) -> object:
    """Return a row's value under the first of `keys` that it has, or None."""
    return first_present(fold(row), keys) if isinstance(row, dict) else None


def _answers_by_id(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    """Check that each question has one answer, and that it is text."""
    answers: dict[str, str] = {}
    for key, given in pairs:
        question = str(key)
        answer = _answer_in(given)
        if isinstance(answer, str) and answers.get(question, answer) == answer:
            answers[question] = answer
        elif isinstance(answer, str | Unreadable):  # An `Unreadable` stands for a key that was given twice.
            raise DebiasQAError(f"'{clipped(question)}' has two different answers. Keep one.")
        else:
            raise _not_text(question, answer)
    if not answers:
        raise DebiasQAError(f"there is no answer in it. {_FORMAT}")
    return answers


def _answer_in(given: object) -> object:
    """Return the answer within a row, or the best of a ranked list.

    A list of texts is a ranking only under `answer`. Elsewhere, tools write several spans in that way.
    """
    if isinstance(given, list) and given and isinstance(given[0], dict):
        given = given[0]
    if not isinstance(given, dict):
        return given
    answer = _field(given, _TEXT_KEYS)
    if not isinstance(answer, list):
        return answer
    if answer and isinstance(answer[0], dict):
        return _field(answer[0], _TEXT_KEYS)
    if answer is _field(given, ("answer",)):
        return answer[0] if answer else ""
    return answer


def _not_text(question: str, answer: object) -> DebiasQAError:
    """Return the error for an answer that is not text, with its likely cause."""
    fault = f"the answer for '{clipped(question)}' is not text"
    if question == "data":  # The top key of a SQuAD file.
        return DebiasQAError(f"{fault}. {_FORMAT} The data comes first, and the predictions second.")
    if isinstance(answer, list) and all(isinstance(span, str) for span in answer):
        return DebiasQAError(f"{fault}, but a list. {_RANKED} {SEVERAL_SPANS}")
    return DebiasQAError(f"{fault}. {_FORMAT}")
