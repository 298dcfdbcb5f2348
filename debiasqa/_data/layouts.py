"""Every layout of questions, told apart by content and flattened to one record a question."""

from __future__ import annotations

from collections.abc import Iterator

from debiasqa._data import limits
from debiasqa._data.columns import Columns, fold, fold_name
from debiasqa._data.records import REJECTED, SEVERAL_SPANS, Unreadable, record_from
from debiasqa._data.values import as_list, unpack
from debiasqa._util.errors import DebiasQAError

Record = dict[str, object]

_ID_NAMES = {"id", "qid"}
_PRODIGY_VERDICTS = ("accept", "reject", "ignore")
_PASSAGE_NAMES = {"context", "passage", "paragraph"}
_ARGILLA_STATUS = ".responses.status"
_LABEL_STUDIO_KEYS = {"annotations", "completions", "id"}


def flatten(value: object, columns: Columns, depth: int = 0) -> Iterator[Record | Unreadable]:
    """Yield the questions within a value that was read from a file."""
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(value, list):
        limits.check_count(len(value), limits.QUESTIONS, "questions")
        for item in value:
            yield from flatten(item, columns, depth + 1)
    elif isinstance(value, Unreadable):
        yield value
    elif not isinstance(value, dict):
        yield Unreadable("not an object with named fields")
    elif value.get("answer") in _PRODIGY_VERDICTS and ("spans" in value or "_task_hash" in value):
        yield _read_prodigy(value)
    elif any(name.endswith(_ARGILLA_STATUS) for name in value):
        yield _read_argilla(value, columns)
    elif columns.is_header(value) and isinstance(value.get("question"), str):
        yield value  # The common case, which needs no closer look.
    else:
        yield from _flatten_nested(value, columns, depth)


def _flatten_nested(record: Record, columns: Columns, depth: int) -> Iterator[Record | Unreadable]:
    """Yield the questions of an object that may hold them further down."""
    fields = fold(record)
    key = _questions_key(record, fields, columns)
    if key:
        yield from _questions_of_passage(record, key, columns)
        return
    data = fields.get("data")
    if isinstance(data, dict) and fields.keys() & _LABEL_STUDIO_KEYS:
        yield _read_label_studio(fields, data)
        return
    rows = _unwrap(record, fields, columns)
    if rows is not None:
        yield from flatten(rows, columns, depth + 1)
    elif fields.keys() != {"header"}:  # MRQA's first line holds no question.
        yield record


def _questions_key(record: Record, fields: Record, columns: Columns) -> str | None:
    """Return the name under which a passage lists its questions, or None if the record is no such passage."""
    if "qas" in fields:
        return "qas"
    matched = columns.match(record)
    if "context" not in matched:
        return None
    if _objects(unpack(fields.get("questions"))):
        return "questions"
    if "question" in matched:
        return None
    keys = [name for name, cell in fields.items() if _lists_questions(unpack(cell), columns)]
    return keys[0] if len(keys) == 1 else None


def _lists_questions(value: object, columns: Columns) -> bool:
    if not isinstance(value, list):
        return False
    return any(isinstance(item, dict) and "question" in columns.match(item) for item in value)


def _unwrap(record: Record, fields: Record, columns: Columns) -> object:
    """Return the rows that an object wraps, or None if it is a row itself."""
    picked = columns.pick(record)
    if "question" in picked:
        tags = as_list(fields.get("label", fields.get("labels")))
        if len(tags) > 1 and all(tag in ("B", "I", "O") for tag in tags):
            raise DebiasQAError(f"its words are tagged B, I and O, as in MultiSpanQA. {SEVERAL_SPANS}")
        shape = type(picked["question"])
        is_by_column = shape in (list, dict) and type(picked.get("context")) is shape
        return _transpose(record) if is_by_column else None

    match fields:
        case {"columns": list(names), "data": list(rows)}:  # pandas, orient="split".
            return [record_from(list(zip(map(str, names), as_list(row), strict=False))) for row in rows]
        case {"paragraphs": list(inner) | dict(inner)} | {"data": list(inner) | dict(inner)}:
            return inner

    # Rows by id: {id: row}.
    if record and all(isinstance(row, dict) and columns.is_header(row) for row in record.values()):
        return [_with_id(row, key) for key, row in record.items() if isinstance(row, dict)]

    # One list of objects under any name, in an object that has no field of a row, apart from an id.
    lists = [
        rows for rows in record.values() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    ]
    return lists[0] if len(lists) == 1 and picked.keys() <= {"id"} else None


def _transpose(table: Record) -> object:
    """Turn `{column: [values]}`, or pandas' `{column: {index: value}}`, into rows."""
    indexed = {name: column for name, column in table.items() if isinstance(column, dict)}
    if indexed:
        indices = dict.fromkeys(index for column in indexed.values() for index in column)
        return [{name: column.get(index) for name, column in indexed.items()} for index in indices]
    lists = {name: column for name, column in table.items() if isinstance(column, list)}
    if len({len(column) for column in lists.values()}) > 1:
        return Unreadable("the columns differ in length")
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _with_id(row: Record, key: str) -> Record:
    """Give a row the key that it is stored under as its id, unless it has an id."""
    return row if _ID_NAMES & fold(row).keys() else {**row, "id": key}


def _questions_of_passage(passage: Record, key: str, columns: Columns) -> Iterator[Record | Unreadable]:
    """Yield the questions that a passage lists under `key`, each with the passage's other fields.

    This is the layout of SQuAD, MRQA, Haystack and simpletransformers.
    """
    shared = {name: value for name, value in passage.items() if fold_name(name) not in {key, *_ID_NAMES}}
    for question in as_list(unpack(fold(passage)[key])):
        if isinstance(question, dict):
            yield shared | _without_own_text(question, shared, columns)
        else:
            yield Unreadable(f"{key} is not a list of objects")


def _without_own_text(question: Record, passage: Record, columns: Columns) -> Record:
    """Keep an entity's words from replacing the passage, where both go by a name such as "text".

    The words are the entity's answer, unless it has another.
    """
    names = {fold_name(name) for name in columns.match(passage).get("context", ())} - _PASSAGE_NAMES
    rest = {name: value for name, value in question.items() if fold_name(name) not in names}
    if len(rest) == len(question) or "answer" in columns.match(passage | rest):
        return rest
    words = next(value for name, value in question.items() if name not in rest)
    return rest | {"answer": rest | {"text": words}}


def _read_prodigy(task: Record) -> Record:
    """Read a Prodigy task. Its "answer" is the annotator's verdict, and the gold answers are its spans."""
    if task["answer"] == "accept":
        spans = task.get("spans") or []
    else:
        spans = Unreadable(REJECTED.removeprefix("answer: "))
    return task | {"answer": spans, "spans": spans}


def _read_argilla(record: Record, columns: Columns) -> Record:
    """Read an Argilla record. Each annotator has a response and a status, and only submitted ones count."""
    row = dict(record)
    for status_name in record:
        if not status_name.endswith(_ARGILLA_STATUS):
            continue
        name = status_name.removesuffix(".status")
        responses = as_list(unpack(record.get(name)))
        statuses = as_list(unpack(record[status_name]))
        pairs = zip(responses, statuses, strict=False)
        submitted = [response for response, status in pairs if status == "submitted"]
        if any(response is not None for response in submitted):
            row[name] = [answer for response in submitted for answer in as_list(response)]
        else:
            row[name] = Unreadable("no response was submitted")

        holds_answers = any(map(_is_span_list, responses)) or fold_name(name).startswith("answer")
        if holds_answers and "answer" not in columns.match(row):
            row["answers"] = row[name]
    return row


def _is_span_list(response: object) -> bool:
    return response == [] or any("start" in span for span in _objects(response))


def _read_label_studio(task: Record, data: Record) -> Record:
    """Read a Label Studio task. Its gold answers are the spans of the annotations that were not cancelled.

    If all of those were submitted with nothing marked, the question is unanswerable.
    """
    results = []
    for annotation in _objects(task.get("annotations", task.get("completions"))):
        if not (annotation.get("wascancelled") or annotation.get("skipped")):
            results.append(annotation.get("result"))
    spans = []
    for result in results:
        for mark in _objects(result):
            spans += [value for value in _objects(mark.get("value")) if "start" in value]

    unanswerable = bool(results) and all(result == [] for result in results)
    labels: Record = {"answers": spans if spans or unanswerable else Unreadable("no span was annotated")}
    if "id" in task:
        labels["id"] = task["id"]
    return {name: value for name, value in data.items() if fold_name(name) not in labels} | labels


def _objects(value: object) -> list[Record]:
    """Return the objects in a list, with their names folded."""
    return [fold(item) for item in as_list(value) if isinstance(item, dict)]
