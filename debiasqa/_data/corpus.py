"""Loading any source of questions as checked examples."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from debiasqa._data.align import align
from debiasqa._data.columns import Columns
from debiasqa._data.example import Example
from debiasqa._data.records import Row, RowError
from debiasqa._data.rows import read_rows
from debiasqa._data.sentences import sentence_starts
from debiasqa._data.sources import open_source
from debiasqa._errors import DebiasQAError, choices

logger = logging.getLogger("debiasqa")

_LISTED = 10
"""How many invalid rows a message names."""
_LONG_SENTENCE = 300
"""The characters past which a passage is unlikely to be one sentence."""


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
    source: str | os.PathLike[str],
    *,
    language: str = "en",
    columns: Mapping[str, str] | None = None,
    on_invalid: Literal["stop", "skip"] = "stop",
    labelled: bool = True,
) -> Corpus:
    """Read a file, a `save_to_disk` folder, or a Hub data set given as `NAME[:CONFIG]:SPLIT`.

    Args:
        source: Where the questions are. The format and the layout are told by content.
        language: The language of the passages, for splitting them into sentences.
        columns: The user's column name for any of our fields, such as `{"context": "Passage"}`.
        on_invalid: Whether rows that cannot be repaired raise an error, or go into `Corpus.invalid`.
        labelled: If false, answers are neither needed nor read.
    """
    if on_invalid not in ("stop", "skip"):
        raise DebiasQAError(f"Unknown on_invalid '{on_invalid}'. {choices(on_invalid, ('stop', 'skip'))}")
    source = os.fspath(source)
    known = Columns(columns)
    try:
        name, records = open_source(source, known)
        rows = read_rows(records, known, labelled=labelled)
    except DebiasQAError as error:
        raise DebiasQAError(f"Cannot read {source}: {error}") from error

    examples, repairs, refused = _check(rows, language)
    if refused and on_invalid == "stop":
        raise DebiasQAError(
            f"{source}: {len(refused):,} of {len(rows):,} questions cannot be used.\n{_listing(refused)}\n"
            "Mend them, or pass --skip-invalid to go on without them."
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
    _warn(corpus, labelled=labelled)
    return corpus


def _check(rows: Sequence[Row], language: str) -> tuple[list[Example], list[list[str]], list[Row]]:
    """Return the examples, the causes of repair for each one repaired, and the rows refused."""
    uses = Counter(row.id for row in rows)
    trust_zero = not _zero_is_placeholder(rows)
    sentences: dict[tuple[str, tuple[int, ...] | None], tuple[int, ...]] = {}
    examples, repairs, refused = [], [], []
    for row in rows:
        try:
            if row.fault or uses[row.id] > 1:
                raise RowError(row.fault or "id is used more than once")
            found = [align(answer, row.context, trust_zero=trust_zero) for answer in row.answers]
        except RowError as error:
            refused.append(row._replace(fault=str(error)))
            continue
        passage = row.context, row.sentence_starts
        if passage not in sentences:
            sentences[passage] = row.sentence_starts or sentence_starts(row.context, language)
        answers = row.references or tuple([answer.text for answer in found])
        spans = tuple([answer.span for answer in found if answer.span])
        examples.append(Example(row.id, row.question, row.context, sentences[passage], answers, spans))
        if causes := {cause for answer in found for cause in answer.repairs}:
            repairs.append(sorted(causes))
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


def _warn(corpus: Corpus, *, labelled: bool) -> None:
    name, examples = corpus.name, corpus.examples
    total = len(examples)
    if corpus.repaired:
        logger.warning(
            f"{name}: repaired {corpus.repaired:,} of {total:,} questions: {_tally(corpus.repairs)}."
        )
    if unplaced := [example.id for example in examples if example.answers and not example.spans]:
        logger.warning(
            f"{name}: for {len(unplaced):,} of {total:,} questions, such as {unplaced[0]}, no offset "
            "says which words of the passage are the answer. They count for EM and F1, but not for training "
            "or for scores by position. Give their answer_start to use them fully."
        )
    if labelled and examples and not any(example.answers for example in examples):
        logger.warning(f"{name}: every question has an empty list of answers, so all count as unanswerable.")
    unmarked = sum(len(e.context) > _LONG_SENTENCE * len(e.sentence_starts) for e in examples)
    if labelled and unmarked > total / 2:
        logger.warning(
            f"{name}: most passages have few or no sentence marks, as is usual in Thai, so too many answers "
            "seem to lie in sentence 1. Check --language, or give each row its sentence_starts."
        )
