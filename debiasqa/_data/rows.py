"""From flat records to typed rows."""

from __future__ import annotations

from debiasqa._data import limits
from debiasqa._data.columns import Columns, fold, fold_name
from debiasqa._data.documents import UNREADABLE, listed, read_documents
from debiasqa._data.gold import is_marker, read_answers, read_mrqa_spans, read_pair
from debiasqa._data.layouts import Record, flatten
from debiasqa._data.records import Answer, Records, Row, RowError, Unreadable
from debiasqa._data.values import as_flag, as_list, as_offset, is_missing, unpack, whole_text
from debiasqa._util.errors import DebiasQAError

_PATIENCE = 100_000
"""The rows after which a source that has shown no question and passage column is refused."""


def read_rows(records: Records, columns: Columns, *, labelled: bool) -> list[Row]:
    """Give one row for each question. One that cannot be read carries its fault."""
    rows: list[Row] = []
    names: dict[str, object] = {}
    passages: dict[str, str] = {}
    for place, value in records:
        for record in flatten(value, columns):
            limits.check_count(len(rows) + 1, limits.QUESTIONS, "questions")
            if len(rows) == _PATIENCE:
                columns.require(names)
            made_id = f"q{len(rows) + 1}"
            if isinstance(record, Unreadable):
                rows.append(Row(made_id, place, fault=record.cause))
            else:
                names.update(record)
                rows.append(_read_row(record, made_id, place, columns, passages, labelled=labelled))
    if not rows:
        raise DebiasQAError("it holds no questions. Check that the export is complete.")
    if names:
        columns.require(names, labelled=labelled)
    return rows


def _read_row(
    record: Record, identifier: str, place: str, columns: Columns, passages: dict[str, str], *, labelled: bool
) -> Row:
    fields = columns.pick(record)
    try:
        identifier = whole_text(fields.get("id"), "id").strip() or identifier
        items = listed(fields.get("context"), record)
        if items is not None and "id" not in fields:  # HotpotQA's name for it.
            identifier = whole_text(fold(record).get("_id"), "id").strip() or identifier
        context = _passage(fields.get("context"), passages) if items is None else ""
        question = whole_text(fields.get("question"), "question").strip()
        if not question:
            raise RowError("blank question")
        if len(question) > limits.QUESTION_CHARACTERS:
            raise RowError(f"question is longer than the limit of {limits.QUESTION_CHARACTERS:,} characters")
        if isinstance(cell := fields.get("answer"), str):
            fields["answer"] = _answer_cell(cell, columns.match(record)["answer"][0], context)
        answers, references = _gold(fields, context) if labelled else ((), ())
        real = tuple(answer for answer in answers if not is_marker(_spelled(answer, context), context))
        documents = None
        if items is None:
            starts = _sentence_starts(fields.get("sentence_starts"), context)
        else:
            references = tuple(dict.fromkeys(references or ((answer.text or "").strip() for answer in real)))
            if not all(references):
                raise RowError("blank answer")
            starts, documents = None, read_documents(items, record, references)
    except RowError as error:
        return Row(identifier, place, fault=str(error))
    repairs = ('a marker read as "no answer"',) if real != answers else ()
    return Row(
        identifier,
        place,
        question,
        context,
        real,
        references if real or not repairs else (),
        starts,
        repairs=repairs + (UNREADABLE,) * any(not document.text for document in documents or ()),
        documents=documents,
    )


def _spelled(answer: Answer, context: str) -> str:
    return context[answer.start or 0 : answer.end or 0] if answer.text is None else answer.text


def _passage(value: object, passages: dict[str, str]) -> str:
    """Check a passage once, and share one copy of it among its questions."""
    if isinstance(value, str) and value in passages:
        return passages[value]
    context = whole_text(value, "passage")
    if is_missing(context):
        raise RowError("blank passage")
    if len(context) > limits.PASSAGE_CHARACTERS:
        raise RowError(f"passage is longer than the limit of {limits.PASSAGE_CHARACTERS:,} characters")
    return passages.setdefault(context, context)


def _answer_cell(cell: str, column: str, context: str) -> object:
    """Unpack a saved list, but keep an answer such as "[12]" as text if the passage holds it."""
    is_empty_list = cell.strip() == "[]" and fold_name(column).startswith("answers")
    return cell if cell.strip() in context and not is_empty_list else unpack(cell)


def _gold(fields: Record, context: str) -> tuple[tuple[Answer, ...], tuple[str, ...]]:
    """Return the answers to find in the passage, and any other texts to score against."""
    if "answer" not in fields and "answer_end" in fields:
        fields = fields | {"answer": {"start": fields.get("answer_start"), "end": fields["answer_end"]}}
    start = unpack(fields.get("answer_start"))
    answers = tuple(
        read_answers(
            fields.get("answer") if as_list(start) else read_pair(fields.get("answer"), context), start
        )
    )
    impossible = as_flag(fields.get("is_impossible"), "is_impossible")
    if impossible:
        if any(
            not is_missing(text := _spelled(a, context)) and not is_marker(text, context) for a in answers
        ):
            raise RowError("marked is_impossible, yet has an answer")
        return (), ()
    if "answer" not in fields:
        raise RowError("no answer field")
    if impossible is False and not answers:
        raise RowError("no answer, yet is_impossible is false")
    detected = fields.get("detected_answers")
    if detected is None:
        return answers, ()
    references = tuple(whole_text(answer.text, "answer").strip() for answer in answers)
    if not all(references):
        raise RowError("blank answer")
    return tuple(read_mrqa_spans(detected)), references


def _sentence_starts(value: object, context: str) -> tuple[int, ...] | None:
    if value is None:
        return None
    given = [as_offset(item) for item in as_list(unpack(value))]
    starts = [start for start in given if start is not None and start < len(context)]
    if given != sorted(set(starts)):
        raise RowError("sentence_starts are not ascending offsets into the passage")
    if not starts:
        return None
    return (0, *(starts if context[: starts[0]].strip() else starts[1:]))
