"""Every layout of questions, told apart by content and flattened to one record a question."""

from __future__ import annotations

from collections.abc import Iterator

from debiasqa._data import limits
from debiasqa._data.columns import Columns, fold, fold_name
from debiasqa._data.records import REJECTED, SEVERAL_SPANS, Unreadable, record_from
from debiasqa._data.values import as_list, unpack
from debiasqa._util.errors import DebiasQAError

Record = dict[str, object]

_VERDICTS = ("accept", "reject", "ignore")
_ID_NAMES = {"id", "qid"}
_STATUS = ".responses.status"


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
    elif value.get("answer") in _VERDICTS and ("spans" in value or "_task_hash" in value):
        yield _prodigy(value)
    elif any(name.endswith(_STATUS) for name in value):
        yield _argilla(value, columns)
    elif columns.is_header(value) and isinstance(value.get("question"), str):
        yield value  # The common case, which needs no closer look.
    elif "qas" in (fields := fold(value)):
        yield from _passage(value, "qas")
    elif key := _questions_key(value, fields, columns):
        yield from _passage(value, key)
    elif isinstance(data := fields.get("data"), dict) and fields.keys() & {
        "annotations",
        "completions",
        "id",
    }:
        yield _label_studio(fields, data)
    elif (inner := _unwrap(value, fields, columns)) is not None:
        yield from flatten(inner, columns, depth + 1)
    elif fields.keys() != {"header"}:  # MRQA's first line.
        yield value


def _questions_key(record: Record, fields: Record, columns: Columns) -> str | None:
    """Under which name a passage lists its questions: "questions", or else its only list of them."""
    matched = columns.match(record)
    if "context" not in matched:
        return None
    if _objects(unpack(fields.get("questions"))):
        return "questions"
    keys = [
        name
        for name, cell in (() if "question" in matched else fields.items())
        if isinstance(items := unpack(cell), list)
        and any(isinstance(item, dict) and "question" in columns.match(item) for item in items)
    ]
    return keys[0] if len(keys) == 1 else None


def _unwrap(record: Record, fields: Record, columns: Columns) -> object:
    """Return the rows that an object wraps, or None if it is a row itself."""
    picked = columns.pick(record)
    if "question" in picked:
        tags = as_list(fields.get("label", fields.get("labels")))
        if len(tags) > 1 and all(tag in ("B", "I", "O") for tag in tags):
            raise DebiasQAError(f"its words are tagged B, I and O, as in MultiSpanQA. {SEVERAL_SPANS}")
        shape = type(picked["question"])
        return _transpose(record) if shape in (list, dict) and type(picked.get("context")) is shape else None
    match fields:
        case {"columns": list(names), "data": list(rows)}:  # pandas, orient="split".
            return [record_from(list(zip(map(str, names), as_list(row), strict=False))) for row in rows]
        case {"paragraphs": list(inner) | dict(inner)} | {"data": list(inner) | dict(inner)}:
            return inner
    if record and all(isinstance(row, dict) and columns.is_header(row) for row in record.values()):
        return [_with_id(row, key) for key, row in record.items() if isinstance(row, dict)]
    lists = [
        rows for rows in record.values() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    ]
    return lists[0] if len(lists) == 1 and not picked.keys() - {"id"} else None


def _transpose(table: Record) -> object:
    """Turn `{column: [values]}`, or pandas' `{column: {index: value}}`, into rows."""
    if indexed := {name: column for name, column in table.items() if isinstance(column, dict)}:
        indices = dict.fromkeys(index for column in indexed.values() for index in column)
        return [{name: column.get(index) for name, column in indexed.items()} for index in indices]
    lists = {name: column for name, column in table.items() if isinstance(column, list)}
    if len({len(column) for column in lists.values()}) > 1:
        return Unreadable("the columns differ in length")
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _with_id(row: Record, key: str) -> Record:
    return row if _ID_NAMES & fold(row).keys() else {**row, "id": key}


def _passage(passage: Record, key: str) -> Iterator[Record | Unreadable]:
    """SQuAD, MRQA, Haystack and simpletransformers: a passage with a list of questions under `key`."""
    shared = {name: value for name, value in passage.items() if fold_name(name) not in {key, *_ID_NAMES}}
    for question in as_list(unpack(fold(passage)[key])):
        yield (
            shared | question if isinstance(question, dict) else Unreadable(f"{key} is not a list of objects")
        )


def _prodigy(task: Record) -> Record:
    """Its "answer" is the verdict on the task, and the gold answers are its spans."""
    rejected = Unreadable(REJECTED.removeprefix("answer: "))
    spans = (task.get("spans") or []) if task["answer"] == "accept" else rejected
    return task | {"answer": spans, "spans": spans}


def _argilla(record: Record, columns: Columns) -> Record:
    """Each annotator has a response and a status. Only what was submitted is gold."""
    row = dict(record)
    for name in (name.removesuffix(".status") for name in record if name.endswith(_STATUS)):
        responses, statuses = (as_list(unpack(record.get(key))) for key in (name, f"{name}.status"))
        submitted = [one for one, status in zip(responses, statuses, strict=False) if status == "submitted"]
        answers = [answer for one in submitted for answer in as_list(one)]
        row[name] = (
            answers if any(one is not None for one in submitted) else Unreadable("no response was submitted")
        )
        has_spans = any(one == [] or any("start" in span for span in _objects(one)) for one in responses)
        if "answer" not in columns.match(row) and (has_spans or fold_name(name).startswith("answer")):
            row["answers"] = row[name]
    return row


def _label_studio(task: Record, data: Record) -> Record:
    """A task's gold answers are the spans of its annotations that were not cancelled.

    If all of those were submitted with nothing marked, the question is unanswerable.
    """
    annotations = _objects(task.get("annotations", task.get("completions")))
    results = [a.get("result") for a in annotations if not (a.get("wascancelled") or a.get("skipped"))]
    spans = [
        value
        for result in results
        for mark in _objects(result)
        for value in _objects(mark.get("value"))
        if "start" in value
    ]
    unanswerable = results and all(result == [] for result in results)
    own: Record = {"answers": spans if spans or unanswerable else Unreadable("no span was annotated")}
    own |= {"id": task["id"]} if "id" in task else {}
    return {name: value for name, value in data.items() if fold_name(name) not in own} | own


def _objects(value: object) -> list[Record]:
    return [fold(item) for item in as_list(value) if isinstance(item, dict)]
