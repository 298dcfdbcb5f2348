"""Loading any source of questions as checked examples."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from debiasqa._data.align import Aligned, NotInPassage, align
from debiasqa._data.columns import Columns
from debiasqa._data.documents import as_list_of_one
from debiasqa._data.example import Example
from debiasqa._data.label_warnings import label_warnings
from debiasqa._data.memory import Data, as_source
from debiasqa._data.records import REJECTED, Row, RowError
from debiasqa._data.rows import read_rows
from debiasqa._data.sentences import sentence_starts
from debiasqa._data.sources import open_source
from debiasqa._util.errors import DebiasQAError, choices

logger = logging.getLogger("debiasqa")

_LISTED = 10
"""How many invalid rows a message names."""
_EXTRA_WORDING = "a further answer is not in the passage, and counts in scoring only"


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
    """Questions by cause. One question can have several."""
    repaired: int
    """Questions with at least one repair."""
    invalid: list[Invalid]


def load(
    source: Data,
    *,
    language: str = "en",
    columns: Mapping[str, str] | None = None,
    on_invalid: Literal["stop", "skip"] = "stop",
    labelled: bool = True,
    encoding: str | None = None,
) -> Corpus:
    """Read a file, a `save_to_disk` folder, a Hub data set given as `NAME[:CONFIG]:SPLIT`, or a table.

    Args:
        source: Where the questions are. The format and the layout are told by content.
        language: The language of the passages, for splitting them into sentences.
        columns: The user's column name for any of our fields, such as `{"context": "Passage"}`.
        on_invalid: Whether rows that cannot be repaired raise an error, or go into `Corpus.invalid`.
        labelled: If false, answers are neither needed nor read.
        encoding: That of a text file. Unless given, it is detected.
    """
    if on_invalid not in ("stop", "skip"):
        raise DebiasQAError(f"Unknown on_invalid '{on_invalid}'. {choices(on_invalid, ('stop', 'skip'))}")
    source = as_source(source)
    known = Columns(columns)
    try:
        name, records = open_source(source, known, encoding)
        rows = _merged(read_rows(records, known, labelled=labelled))
    except DebiasQAError as error:
        raise DebiasQAError(f"Cannot read {source}: {error}") from error

    examples, repairs, refused = _check(rows, language)
    if on_invalid == "stop" and any(row.fault != REJECTED for row in refused):
        raise DebiasQAError(
            f"{source}: {len(refused):,} of {len(rows):,} questions cannot be used.\n{_listing(refused)}\n"
            "Mend them, or pass `skip_invalid=True` to go on without them."
        )
    if refused:
        logger.warning(f"{name}: skipped {len(refused):,} of {len(rows):,} questions.\n{_listing(refused)}")
    corpus = Corpus(
        name=name,
        examples=examples,
        repairs=dict(Counter(cause for causes in repairs for cause in causes).most_common()),
        repaired=len(repairs),
        invalid=[Invalid(row.id, str(row.fault)) for row in refused],
    )
    if corpus.repaired:
        logger.warning(
            f"{name}: repaired {corpus.repaired:,} of {len(examples):,} questions: {_tally(corpus.repairs)}."
        )
    own_sentences = all(row.sentence_starts for row in rows)
    for doubt in label_warnings(examples, language, own_sentences) if labelled else ():
        logger.warning(f"{name}: {doubt}")
    return corpus


def _merged(rows: Sequence[Row]) -> list[Row]:
    """Rows with one id, question and passage are one question, with each distinct answer."""
    merged: dict[object, Row] = {}
    for number, row in enumerate(rows):
        key = number if row.fault else (row.id, row.question, row.context, row.sentence_starts, _texts(row))
        first = merged.setdefault(key, row)
        if first is not row:
            answers = first.answers + tuple(answer for answer in row.answers if answer not in first.answers)
            cause = (
                "a repeated row counted once"
                if answers == first.answers
                else "several rows joined as one question"
            )
            if bool(first.answers) != bool(row.answers):
                cause = 'an answer kept over another row\'s "no answer"'
            references = tuple(dict.fromkeys(first.references + row.references))
            documents = first.documents and tuple(
                max(pair, key=lambda d: d.gold)
                for pair in zip(first.documents, row.documents or (), strict=True)
            )
            merged[key] = first._replace(
                answers=answers,
                references=references,
                documents=documents,
                repairs=(*{*first.repairs, cause},),
            )
    return list(merged.values())


def _texts(row: Row) -> tuple[str, ...]:
    return tuple(document.text for document in row.documents or ())


def _aligned(row: Row, trust_zero: bool) -> list[Aligned]:
    """Beside an answer that is in the passage, another wording that is not still counts in scoring."""
    aligned, missing = [], None
    for answer in row.answers:
        try:
            aligned.append(align(answer, row.context, trust_zero=trust_zero))
        except NotInPassage as error:
            missing = error
            aligned.append(Aligned((answer.text or "").strip(), None, (_EXTRA_WORDING,)))
    if missing and all(_EXTRA_WORDING in answer.repairs for answer in aligned):
        raise missing
    return aligned


def _check(rows: Sequence[Row], language: str) -> tuple[list[Example], list[list[str]], list[Row]]:
    """Return the examples, the causes of repair for each one repaired, and the rows refused."""
    uses = Counter(row.id for row in rows if row.fault != REJECTED)
    trust_zero = not _zero_is_placeholder(rows)
    sentences: dict[tuple[str, tuple[int, ...] | None], tuple[int, ...]] = {}
    examples, repairs, refused = [], [], []
    for row in rows:
        try:
            if row.fault or uses[row.id] > 1:
                raise RowError(row.fault or "id is used more than once")
            aligned = _aligned(row, trust_zero) if row.documents is None else []
        except RowError as error:
            refused.append(row._replace(fault=str(error)))
            continue
        passage = row.context, row.sentence_starts
        if passage not in sentences:
            sentences[passage] = row.sentence_starts or sentence_starts(row.context, language)
        answers = row.references or tuple([answer.text for answer in aligned])
        spans = tuple([answer.span for answer in aligned if answer.span])
        example = Example(row.id, row.question, row.context, sentences[passage], answers, spans)
        examples.append(example if row.documents is None else example.with_documents(row.documents))
        if causes := {*row.repairs, *(cause for answer in aligned for cause in answer.repairs)}:
            repairs.append(sorted(causes))
    if any(example.documents is not None for example in examples):
        examples = [as_list_of_one(e) if e.documents is None else e for e in examples]
    return examples, repairs, refused


def _zero_is_placeholder(rows: Sequence[Row]) -> bool:
    """Whether no offset is above 0, although some answer with the offset 0 does not open its passage."""
    return not any(answer.start for row in rows for answer in row.answers) and any(
        answer.start == 0 and not row.context.startswith(answer.text or "")
        for row in rows
        for answer in row.answers
    )


def _listing(refused: Sequence[Row]) -> str:
    lines = [f"  {row.id[:80]}{row.place and f' ({row.place})'}: {row.fault}" for row in refused[:_LISTED]]
    if rest := Counter(str(row.fault) for row in refused[_LISTED:]):
        lines.append(f"  and {rest.total():,} more: {_tally(dict(rest.most_common(_LISTED)))}")
    return "\n".join(lines)


def _tally(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{cause} ({count:,})" for cause, count in counts.items())
