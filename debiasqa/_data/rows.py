"""From flat records to typed rows."""

from __future__ import annotations

import re
from contextlib import suppress

from debiasqa._data import limits
from debiasqa._data.align import cuts_a_word
from debiasqa._data.columns import Columns, fold, fold_name
from debiasqa._data.documents import UNREADABLE, document_items, read_documents
from debiasqa._data.gold import LISTED_POSITIONS, is_marker, read_answers, read_mrqa_spans, read_pair
from debiasqa._data.layouts import Record, flatten
from debiasqa._data.lookalikes import SAMPLE, WORD_POSITIONS, entity_advice
from debiasqa._data.records import Answer, Records, Row, RowError, Unreadable
from debiasqa._data.values import as_flag, as_list, as_offset, is_missing, says_nothing, unpack, whole_text
from debiasqa._util.errors import DebiasQAError

_ROWS_WITHOUT_COLUMNS = 100_000
"""The rows after which a source that has shown no question and passage column is refused."""
_WORD = re.compile(r"\w+|[^\w\s]")


def read_rows(records: Records, columns: Columns, *, labelled: bool, former_rules: bool = False) -> list[Row]:
    """Return one row for each question. A row that cannot be read carries its fault.

    With `former_rules`, only `is_impossible` makes a blank answer mean "no answer", and word positions are
    taken for offsets. That gives the questions of a result that was stored under those rules.
    """
    rows: list[Row] = []
    names: dict[str, object] = {}  # Its keys are the column names seen so far.
    passages: dict[str, str] = {}
    sample: list[object] = []
    for place, value in records:
        if len(sample) < SAMPLE:
            sample.append(value)
        for record in flatten(value, columns):
            limits.check_count(len(rows) + 1, limits.QUESTIONS, "questions")
            if len(rows) == _ROWS_WITHOUT_COLUMNS:
                columns.require(names, sample=sample)
            made_id = f"q{len(rows) + 1}"
            if isinstance(record, Unreadable):
                rows.append(Row(made_id, place, fault=record.cause))
            else:
                names.update(record)
                rows.append(_read_row(record, made_id, place, columns, passages, labelled, former_rules))
    if not rows:
        raise DebiasQAError("it holds no questions. Check that the export is complete.")
    if names or entity_advice([], {}, sample):
        columns.require(names, labelled=labelled, sample=sample)
    if not former_rules and _has_word_positions(rows):
        raise DebiasQAError(f"its starts and ends are not offsets. {WORD_POSITIONS}")
    return rows


def _has_word_positions(rows: list[Row]) -> bool:
    """Tell whether the spans count words: all fit as such, and as offsets most miss the words' edges."""
    if all(row.fault == LISTED_POSITIONS for row in rows):
        return True
    spans = 0
    misses = 0
    for row in rows:
        for text, start, end, _ in row.answers:
            if text is not None or start is None or end is None:
                continue
            if end > len(_WORD.findall(row.context)):
                return False
            words = row.context[start:end]
            spans += 1
            if not words or words != words.strip() or cuts_a_word((start, end), row.context):
                misses += 1
    return misses > 1 and misses > spans / 2


def _read_row(
    record: Record,
    identifier: str,
    place: str,
    columns: Columns,
    passages: dict[str, str],
    labelled: bool,
    former_rules: bool,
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
        if former_rules:
            fields.pop("answerable", None)
        answers, references = _gold(fields, context) if labelled else ((), ())
        row = _without_markers(Row(identifier, place, question, context, answers, references))
        if not former_rules:
            row = _without_absent(row)

        if items is not None:
            return _with_documents(row, references, items, record)
        starts = read_sentence_starts(fields.get("sentence_starts"), context)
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


def _without_absent(row: Row) -> Row:
    """Drop the empty answers that are marked as absent. If none is left, the question is unanswerable."""
    real = tuple(answer for answer in row.answers if not answer.absent)
    if real == row.answers:
        return row
    return row._replace(answers=real, repairs=(*row.repairs, 'an empty answer read as "no answer"'))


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
    start = unpack(fields.get("answer_start"))
    if "answer" not in fields and "answer_end" in fields:
        fields = fields | {"answer": {"start": start, "end": unpack(fields["answer_end"])}}
    given = fields.get("answer")
    if not as_list(start):
        given = read_pair(given, context)
    answers = tuple(read_answers(given, start))

    if _is_flagged_unanswerable(fields, answers, context):
        return (), ()
    if "answer" not in fields:
        raise RowError("no answer field")

    # MRQA gives the spans to train on apart from the texts to score against.
    detected = fields.get("detected_answers")
    if detected is None:
        return answers, ()
    references = tuple(whole_text(answer.text, "answer").strip() for answer in answers)
    if not all(references):
        raise RowError("blank answer")
    return tuple(read_mrqa_spans(detected)), references


def _is_flagged_unanswerable(fields: Record, answers: tuple[Answer, ...], context: str) -> bool:
    """Tell whether a row's flag says that it has no answer. A flag that its answers contradict is a fault."""
    impossible = as_flag(fields.get("is_impossible"), "is_impossible")
    answerable = None
    with suppress(RowError):  # A score or a remark under this name is no flag.
        answerable = as_flag(fields.get("answerable"), "answerable")

    texts = [_text_of(answer, context) for answer in answers]
    if impossible:
        if not all(is_missing(text) or is_marker(text, context) for text in texts):
            raise RowError("marked is_impossible, yet has an answer")
        return True
    if answerable is False:
        if all(says_nothing(text) or is_marker(text, context) for text in texts):
            return True
        if context:  # On a list of documents, as in MuSiQue, it says only that they lack the answer.
            raise RowError("marked as not answerable, yet has an answer")
    if "answer" in fields and all(answer.absent for answer in answers):
        if impossible is False:
            raise RowError("no answer, yet is_impossible is false")
        if answerable:
            raise RowError("no answer, yet marked as answerable")
    return False


def read_sentence_starts(value: object, context: str) -> tuple[int, ...] | None:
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
