"""`predict`: answering a data set's questions, or extracting the fields of its documents."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from debiasqa._api import input_checks
from debiasqa._api.answerer import VALUE_KEYS, Answerer, answer_in_chunks, checked_request
from debiasqa._api.keywords import AnswerKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._api.value_table import ValueTable, table_path
from debiasqa._data.columns import Columns
from debiasqa._data.corpus import load
from debiasqa._data.documents import has_documents
from debiasqa._data.field_table import BLANK, DocumentRow, read_documents
from debiasqa._data.layouts import flatten
from debiasqa._data.memory import Data, as_source
from debiasqa._data.sources import open_source
from debiasqa._readers.reader import Answer, Request
from debiasqa._util.errors import DebiasQAError, clipped, some
from debiasqa._util.files import is_pipe
from debiasqa._util.validation import warn_unused

_log = logging.getLogger("debiasqa")

_SPAN_KEYS = ("text", "start", "end", "score", "logit")
_LISTED = 10
"""How many faulty rows a message names."""
_USAGE = (
    "Pass either `question` and `context`, or `input`. To extract fields, pass `fields` and no `question`."
)


@public_with_settings
def predict(
    model: Any,
    *,
    question: str | None = None,
    context: str | None = None,
    input: Data | None = None,
    table: str | os.PathLike[str] | None = None,
    replace: bool = False,
    n_best: int = 1,
    overlapping: bool = True,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    tokenizer: Any = None,
    **settings: Unpack[AnswerKeywords],
) -> dict[str, Any]:
    """Answer one question or a data set's, or extract the fields of one document or a table's.

    It extracts if you pass `fields` or `table`, or if the model has fields and no question is asked.
    It loads the model on each call. To load it once, use `Answerer`.

    Args:
        model: Anything that `Answerer` takes.
        question: One question, to be answered from `context`.
        context: The passage or the document itself, of any length.
        input: In place of those two, questions with passages or documents, or one row for each document: a
            file, a Hub data set, a DataFrame, a Dataset or a list of dicts.
        table: A `.csv`, `.xlsx` or `.jsonl` file to write, with each document's row and its fields.
        replace: Allow a `table` that exists already.
        n_best: How many spans to give for each question.
        overlapping: Whether those spans may overlap.
        columns: The input's own column names, such as `{"context": "Passage"}`.
        skip_invalid: Go on without the rows that cannot be repaired, and list them.
        encoding: The encoding of the input's file. Unless it is given, it is detected.
        tokenizer: The tokenizer of a loaded model.
        **settings: The settings of `Answerer`.

    Returns:
        What `debiasqa predict --json` prints. For questions, that is the `answers` in order, and the cause
        of each `skipped` row. For fields, it is the `documents` in order, each with its `values` by name.

    Example:
        ```python
        document = debiasqa.predict("runs/mine", input="dev.json")
        print(document["answers"][0]["text"])
        ```
    """
    asks_for_fields = table is not None or settings.get("fields") is not None
    if (context is None) == (input is None):
        raise DebiasQAError(_USAGE)
    if question is not None and (input is not None or asks_for_fields):
        raise DebiasQAError(_USAGE)
    request = checked_request("n_best", n_best, overlapping, None if input is None else "Answering")
    source = None if input is None else as_source(input)
    path = None if table is None else table_path(table, source, replace=replace)
    warn_unused({"replace": replace and table is None}, "without `table`")
    reading: dict[str, Any] = {"columns": columns, "encoding": encoding}
    if source is None:
        input_checks.refuse_file_name("question", question)
        input_checks.refuse_file_name("context", context)
        warn_unused(reading | {"skip_invalid": skip_invalid}, "without `input`")
    answerer = Answerer(model, tokenizer=tokenizer, **settings)
    own = answerer._settings

    if source is None:
        if question is not None:
            examples = input_checks.examples([(0, question, context)], own.language, own.split)
            [answer] = answer_in_chunks(answerer._model, examples, request)
            return {"answers": [_as_json(answer, with_documents=False)], "skipped": {}}
        if not (asks_for_fields or own.fields):
            raise DebiasQAError(_USAGE)
        [text] = input_checks.document_texts([context])
        rows = [DocumentRow("0", "", text, {"text": context}, None if text else BLANK)]
    elif asks_for_fields or (own.fields and not _holds_questions(source, **reading)):
        _, rows = read_documents(source, fields=answerer._questions(None), **reading)
    else:
        return _answer_source(answerer, source, request, skip_invalid, reading)
    warn_unused({"n_best": n_best > 1, "overlapping": not overlapping}, "on fields")
    return _extract_rows(answerer, rows, Request(label=request.label), skip_invalid, path)


def _holds_questions(source: str, columns: Mapping[str, str] | None, encoding: str | None) -> bool:
    """Tell whether a source's first row asks a question. A pipe cannot be looked into, and is taken to."""
    if is_pipe(source):
        return True
    column_names = Columns(columns)
    with suppress(DebiasQAError):  # A table of documents has no header that names a question.
        _, records = open_source(source, column_names, encoding)
        for _, value in records:
            for row in flatten(value, column_names):
                if isinstance(row, dict):
                    return column_names.is_header(row)
    return False


def _answer_source(
    answerer: Answerer, source: str, request: Request, skip_invalid: bool, reading: Mapping[str, Any]
) -> dict[str, Any]:
    """Answer every question of a source."""
    corpus = load(
        source,
        language=answerer._settings.language,
        split=answerer._settings.split,
        on_invalid="skip" if skip_invalid else "stop",
        labelled=False,
        **reading,
    )
    answers = answer_in_chunks(answerer._model, corpus.examples, request)
    with_documents = has_documents(corpus.examples)
    return {
        "answers": [_as_json(answer, with_documents) for answer in answers],
        "skipped": {row.id: row.cause for row in corpus.invalid},
    }


def _as_json(answer: Answer, with_documents: bool) -> dict[str, Any]:
    """Return an answer and its best spans as `predict` lists them."""
    document: dict[str, Any] = {"id": answer.id, **_span_as_json(answer, with_documents)}
    document["null_margin"] = answer.null_margin
    document["confidence"] = answer.confidence
    if answer._replies:
        document["fault"] = answer.fault
    document["n_best"] = [_span_as_json(span, with_documents) for span in answer.n_best]
    return document


def _span_as_json(span: Answer, with_documents: bool) -> dict[str, Any]:
    fields = {key: getattr(span, key) for key in _SPAN_KEYS}
    if with_documents:
        fields["document"] = span.document
        fields["documents"] = list(span.documents)
    return fields


def _extract_rows(
    answerer: Answerer, rows: Sequence[DocumentRow], request: Request, skip_invalid: bool, path: Path | None
) -> dict[str, Any]:
    """Extract the model's fields from each row's document, and write the table if there is a path."""
    questions = answerer._questions(None)
    table = ValueTable(path, rows, list(questions)) if path else None
    _report_faults(table.rows if table else rows, skip_invalid)
    found = answerer._extract([(row.id, row.text) for row in rows], questions, request)
    reworded = [a.id for values in found for a in values.values() if a.text and a.start is None]
    if reworded:
        count = f"{len(reworded):,}"
        _log.warning("%s values are not in their document, and have no offsets: %s.", count, some(reworded))
    if table:
        table.write(found)

    documents = []
    for row, values in zip(rows, found, strict=True):
        shown = {name: {key: getattr(answer, key) for key in VALUE_KEYS} for name, answer in values.items()}
        documents.append({"id": row.id, "values": shown, "fault": row.fault})
    return {"fields": questions, "documents": documents, "table": str(path) if path else None}


def _report_faults(rows: Sequence[DocumentRow], skip_invalid: bool) -> None:
    """Stop at rows that cannot be read, unless told to go on. A blank document only has no values."""
    faulty = [row for row in rows if row.fault]
    if not faulty:
        return
    unreadable = [row for row in faulty if row.fault != BLANK]
    if unreadable and not skip_invalid:
        raise DebiasQAError(
            f"{len(unreadable):,} of {len(rows):,} rows cannot be read.\n{_listing(unreadable)}\n"
            "Mend them, or pass `skip_invalid=True` to go on with empty cells for what cannot be read."
        )
    count = f"{len(faulty):,} of {len(rows):,}"
    _log.warning("%s rows have a fault, and keep their place.\n%s", count, _listing(faulty))


def _listing(rows: Sequence[DocumentRow]) -> str:
    """List the first few rows with their faults."""
    lines = []
    for row in rows[:_LISTED]:
        place = f" ({row.place})" if row.place else ""
        lines.append(f"  {clipped(row.id)}{place}: {row.fault}")
    if len(rows) > _LISTED:
        lines.append(f"  and {len(rows) - _LISTED:,} more")
    return "\n".join(lines)
