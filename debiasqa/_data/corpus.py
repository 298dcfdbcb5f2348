"""Loading any source of questions as checked examples."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from debiasqa._data.align import align_all
from debiasqa._data.documents import as_list_of_one
from debiasqa._data.example import Example
from debiasqa._data.field_table import TableColumns, read_field_rows
from debiasqa._data.fields import Fields, as_fields
from debiasqa._data.label_warnings import label_warnings
from debiasqa._data.memory import Data, as_source
from debiasqa._data.records import REJECTED, Row, RowError
from debiasqa._data.rows import read_rows
from debiasqa._data.sentences import Split, sentence_starts, splits_by_line
from debiasqa._data.sources import open_source
from debiasqa._util.errors import DebiasQAError, choices

logger = logging.getLogger("debiasqa")

_LISTED = 10
"""How many invalid rows a message names."""


@dataclass(frozen=True)
class Invalid:
    """A question that could not be used."""

    id: str
    cause: str


@dataclass(frozen=True)
class Corpus:
    """The usable questions of a source, and an account of what was repaired or left out."""

    name: str
    examples: list[Example]
    repairs: dict[str, int]
    """The number of repaired questions, by cause. One question can have several causes."""
    repaired: int
    """The number of questions with at least one repair."""
    invalid: list[Invalid]
    passages: int = 0
    """The number of distinct passages, or documents, that were split into sentences.

    One whose row gives its `sentence_starts` is not among them.
    """
    passages_by_line: int = 0
    """How many of those were split by line."""


def load(
    source: Data,
    *,
    language: str = "en",
    split: Split | None = "auto",
    fields: Fields | None = None,
    columns: Mapping[str, str] | None = None,
    on_invalid: Literal["stop", "skip"] = "stop",
    labelled: bool = True,
    encoding: str | None = None,
) -> Corpus:
    """Read a file, a `save_to_disk` folder, a Hub data set given as `NAME[:CONFIG]:SPLIT`, or a table.

    Args:
        source: Where the questions are. The format and the layout are told by content.
        language: The language of the passages, for splitting them into sentences.
        split: What counts as a sentence, in a passage whose row gives no `sentence_starts`.
        fields: The columns that hold the answers, if the source has one row for each document. A source
            that has questions of its own is read as it is without them.
        columns: The user's column name for any of our fields, such as `{"context": "Passage"}`.
        on_invalid: Whether rows that cannot be repaired raise an error, or go into `Corpus.invalid`.
        labelled: If false, answers are neither needed nor read.
        encoding: The encoding of a text file. Unless given, it is detected.
    """
    if on_invalid not in ("stop", "skip"):
        raise DebiasQAError(f"Unknown on_invalid '{on_invalid}'. {choices(on_invalid, ('stop', 'skip'))}")
    if split is not None and split not in get_args(Split):
        raise DebiasQAError(f"`split` cannot be '{split}'. {choices(str(split), get_args(Split))}")
    source = as_source(source)
    questions = as_fields(fields) if labelled and fields is not None else {}
    # What was stored without `split` may have skipped rows that can be read, and must get the same questions.
    former_rules = split is None and on_invalid == "skip"
    table = TableColumns(columns, questions, labelled=True)
    try:
        if questions:
            name, records = open_source(source, table, encoding)
            rows = _merge_repeats(read_field_rows(records, table, questions))
        else:
            name, records = open_source(source, table.of_questions, encoding)
            rows = _merge_repeats(
                read_rows(records, table.of_questions, labelled=labelled, former_rules=former_rules)
            )
    except DebiasQAError as error:
        raise DebiasQAError(f"Cannot read {source}: {error}") from error

    examples, repairs, refused = _make_examples(rows, language, split, former_rules)
    if on_invalid == "stop" and any(row.fault != REJECTED for row in refused):
        raise DebiasQAError(
            f"{source}: {len(refused):,} of {len(rows):,} questions cannot be used.\n{_listing(refused)}\n"
            "Mend them, or pass `skip_invalid=True` to go on without them."
        )
    if refused:
        logger.warning(f"{name}: skipped {len(refused):,} of {len(rows):,} questions.\n{_listing(refused)}")
    passages = _passages_to_split(rows, examples)
    corpus = Corpus(
        name=name,
        examples=examples,
        repairs=dict(Counter(cause for causes in repairs for cause in causes).most_common()),
        repaired=len(repairs),
        invalid=[Invalid(row.id, str(row.fault)) for row in refused],
        passages=len(passages),
        passages_by_line=sum(splits_by_line(passage, split) for passage in passages),
    )
    if corpus.repaired:
        logger.warning(
            f"{name}: repaired {corpus.repaired:,} of {len(examples):,} questions: {_tally(corpus.repairs)}."
        )
    if labelled:
        own_sentences = all(row.sentence_starts for row in rows)
        for warning in label_warnings(examples, language, own_sentences):
            logger.warning(f"{name}: {warning}")
    return corpus


def _passages_to_split(rows: Sequence[Row], examples: Sequence[Example]) -> set[str]:
    """Collect the texts of the usable questions whose sentences are left to the splitter."""
    usable = {example.id for example in examples}
    texts = set()
    for row in rows:
        if row.id in usable and not row.sentence_starts:
            texts.add(row.context)
            texts.update(document.text for document in row.documents or ())
    return texts - {""}


def _merge_repeats(rows: Sequence[Row]) -> list[Row]:
    """Merge the rows that have the same id, question and passage into one question."""
    merged: dict[object, Row] = {}
    for number, row in enumerate(rows):
        if row.fault:
            merged[number] = row
            continue
        texts = tuple(document.text for document in row.documents or ())
        key = (row.id, row.question, row.context, row.sentence_starts, texts)
        merged[key] = _merge(merged[key], row) if key in merged else row
    return list(merged.values())


def _merge(first: Row, repeat: Row) -> Row:
    """Join two rows of one question. It gets each distinct answer, and the gold documents of both."""
    new_answers = tuple(answer for answer in repeat.answers if answer not in first.answers)
    if bool(first.answers) != bool(repeat.answers):
        cause = 'an answer kept over another row\'s "no answer"'
    elif new_answers:
        cause = "several rows joined as one question"
    else:
        cause = "a repeated row counted once"

    documents = first.documents
    if documents:
        pairs = zip(documents, repeat.documents or (), strict=True)
        documents = tuple(max(pair, key=lambda document: document.gold) for pair in pairs)
    return first._replace(
        answers=first.answers + new_answers,
        references=tuple(dict.fromkeys(first.references + repeat.references)),
        documents=documents,
        repairs=tuple({*first.repairs, cause}),
    )


def _make_examples(
    rows: Sequence[Row], language: str, split: Split | None, former_rules: bool
) -> tuple[list[Example], list[list[str]], list[Row]]:
    """Return the examples, the causes of repair for each one repaired, and the rows refused."""
    id_uses = Counter(row.id for row in rows if row.fault != REJECTED)
    trust_zero = not _zero_is_placeholder(rows)
    split_sentences = cache(sentence_starts)  # Many questions share a passage.
    examples = []
    repairs = []
    refused = []
    for row in rows:
        if row.fault or id_uses[row.id] > 1:
            refused.append(row._replace(fault=row.fault or "id is used more than once"))
            continue
        try:
            answers = row.answers if row.documents is None else ()
            aligned = align_all(answers, row.context, trust_zero=trust_zero, retyped=not former_rules)
        except RowError as error:
            refused.append(row._replace(fault=str(error)))
            continue

        example = Example(
            id=row.id,
            question=row.question,
            context=row.context,
            sentence_starts=row.sentence_starts or split_sentences(row.context, language, split),
            answers=row.references or tuple(answer.text for answer in aligned),
            spans=tuple(answer.span for answer in aligned if answer.span),
        )
        if row.documents is not None:
            example = example.with_documents(row.documents)
        examples.append(example)

        causes = set(row.repairs)
        for answer in aligned:
            causes.update(answer.repairs)
        if causes:
            repairs.append(sorted(causes))

    if any(example.documents is not None for example in examples):
        examples = [as_list_of_one(example) if example.documents is None else example for example in examples]
    return examples, repairs, refused


def _zero_is_placeholder(rows: Sequence[Row]) -> bool:
    """Tell whether the offset 0 means "unknown" in a file: no offset is above 0, and some 0 is wrong."""
    if any(answer.start for row in rows for answer in row.answers):
        return False
    return any(
        answer.start == 0 and not row.context.startswith(answer.text or "")
        for row in rows
        for answer in row.answers
    )


def _listing(refused: Sequence[Row]) -> str:
    """List the first refused rows, and count the rest by cause."""
    lines = []
    for row in refused[:_LISTED]:
        place = f" ({row.place})" if row.place else ""
        lines.append(f"  {row.id[:80]}{place}: {row.fault}")
    rest = Counter(str(row.fault) for row in refused[_LISTED:])
    if rest:
        lines.append(f"  and {rest.total():,} more: {_tally(dict(rest.most_common(_LISTED)))}")
    return "\n".join(lines)


def _tally(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{cause} ({count:,})" for cause, count in counts.items())
