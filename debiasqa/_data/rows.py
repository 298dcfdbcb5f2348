"""From flat records to typed rows."""

from __future__ import annotations

from debiasqa._data import limits
from debiasqa._data.columns import Columns, fold, fold_name
from debiasqa._data.documents import UNREADABLE, document_items, read_documents
from debiasqa._data.gold import is_marker, read_answers, read_mrqa_spans, read_pair
from debiasqa._data.layouts import Record, flatten
from debiasqa._data.records import Answer, Records, Row, RowError, Unreadable
from debiasqa._data.values import as_flag, as_list, as_offset, is_missing, unpack, whole_text
from debiasqa._util.errors import DebiasQAError

_ROWS_WITHOUT_COLUMNS = 100_000
"""The rows after which a source that has shown no question and passage column is refused."""


def read_rows(records: Records, columns: Columns, *, labelled: bool) -> list[Row]:
    """Return one row for each question. A row that cannot be read carries its fault."""
    rows: list[Row] = []
    names: dict[str, object] = {}  # Its keys are the column names seen so far.
    passages: dict[str, str] = {}
    for place, value in records:
        for record in flatten(value, columns):
            limits.check_count(len(rows) + 1, limits.QUESTIONS, "questions")
            if len(rows) == _ROWS_WITHOUT_COLUMNS:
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
    """Read one record. `identifier` is the id that it gets if it has none."""
    fields = columns.pick(record)
    try:
        identifier = whole_text(fields.get("id"), "id").strip() or identifier
        items = document_items(fields.get("context"), record)
        if items is not None and "id" not in fields:  # HotpotQA calls it _id.
            identifier = whole_text(fold(record).get("_id"), "id").strip() or identifier
        context = _passage(fields.get("context"), passages) if items is None else ""
        question = _question(fields.get("question"))

        cell = fields.get("answer")
        if isinstance(cell, str):
            fields["answer"] = _answer_cell(cell, columns.match(record)["answer"][0], context)
        answers, references = _gold(fields, context) if labelled else ((), ())
        row = _without_markers(Row(identifier, place, question, context, answers, references))

        if items is not None:
            return _with_documents(row, references, items, record)
        starts = _sentence_starts(fields.get("sentence_starts"), context)
        return row._replace(sentence_starts=starts) if starts else row
    except RowError as error:
        return Row(identifier, place, fault=str(error))


def _question(value: object) -> str:
    question = whole_text(value, "question").strip()
    if not question:
        raise RowError("blank question")
    if len(question) > limits.QUESTION_CHARACTERS:
        raise RowError(f"question is longer than the limit of {limits.QUESTION_CHARACTERS:,} characters")
    return question


def _without_markers(row: Row) -> Row:
    """Drop the answers that mean "no answer". If none is left, the question is unanswerable."""
    real = tuple(
        answer for answer in row.answers if not is_marker(_text_of(answer, row.context), row.context)
    )
    if real == row.answers:
        return row
    references = row.references if real else ()
    return row._replace(answers=real, references=references, repairs=('a marker read as "no answer"',))


def _with_documents(row: Row, references: tuple[str, ...], items: list[object], record: Record) -> Row:
    """Give a row its documents. Its answers become texts to score against, as no passage places them."""
    texts = references or [(answer.text or "").strip() for answer in row.answers]
    if not all(texts):
        raise RowError("blank answer")
    references = tuple(dict.fromkeys(texts))
    documents = read_documents(items, record, references)

    had_only_markers = bool(row.repairs) and not row.answers
    repairs = row.repairs
    if not all(document.text for document in documents):
        repairs += (UNREADABLE,)
    return row._replace(
        references=() if had_only_markers else references, documents=documents, repairs=repairs
    )


def _text_of(answer: Answer, context: str) -> str:
    """Return an answer's own text, or else the text within its span."""
    if answer.text is not None:
        return answer.text
    return context[answer.start or 0 : answer.end or 0]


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
    if cell.strip() in context and not is_empty_list:
        return cell
    return unpack(cell)


def _gold(fields: Record, context: str) -> tuple[tuple[Answer, ...], tuple[str, ...]]:
    """Return the answers to find in the passage, and any other texts to score against."""
    if "answer" not in fields and "answer_end" in fields:
        fields = fields | {"answer": {"start": fields.get("answer_start"), "end": fields["answer_end"]}}
    start = unpack(fields.get("answer_start"))
    given = fields.get("answer")
    if not as_list(start):
        given = read_pair(given, context)
    answers = tuple(read_answers(given, start))

    impossible = as_flag(fields.get("is_impossible"), "is_impossible")
    if impossible:
        texts = [_text_of(answer, context) for answer in answers]
        if not all(is_missing(text) or is_marker(text, context) for text in texts):
            raise RowError("marked is_impossible, yet has an answer")
        return (), ()
    if "answer" not in fields:
        raise RowError("no answer field")
    if impossible is False and not answers:
        raise RowError("no answer, yet is_impossible is false")

    # MRQA gives the spans to train on apart from the texts to score against.
    detected = fields.get("detected_answers")
    if detected is None:
        return answers, ()
    references = tuple(whole_text(answer.text, "answer").strip() for answer in answers)
    if not all(references):
        raise RowError("blank answer")
    return tuple(read_mrqa_spans(detected)), references


def _sentence_starts(value: object, context: str) -> tuple[int, ...] | None:
    """Check a row's own sentence starts, and make them begin with 0. Return None if it has none."""
    if value is None:
        return None
    given = [as_offset(item) for item in as_list(unpack(value))]
    starts = [start for start in given if start is not None and start < len(context)]
    if given != sorted(set(starts)):
        raise RowError("sentence_starts are not ascending offsets into the passage")
    if not starts:
        return None
    if context[: starts[0]].strip():  # The text before the first start is a sentence too.
        return (0, *starts)
    return (0, *starts[1:])
