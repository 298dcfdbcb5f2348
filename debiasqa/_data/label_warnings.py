"""Warnings about labelled data that can be read, but may give misleading results."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from debiasqa._data.align import cuts_a_word
from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.sentences import splitter_weakness
from debiasqa._util.errors import clipped, some

_LONG_SENTENCE = 300
"""The mean length of a sentence, in characters, past which sentence ends were probably missed."""
_WHOLE_PASSAGE_SHARE = 0.1
"""The share of the answers that may be their whole passage without a warning."""
_WORD_CHARACTER = re.compile(r"\w")


def label_warnings(examples: Sequence[Example], language: str, own_sentences: bool) -> Iterator[str]:
    """Yield the warnings about a source. `own_sentences` says that every row gave its sentence_starts."""
    if examples and not any(example.answers for example in examples):
        yield "every question has an empty list of answers, so all count as unanswerable."
    if not has_documents(examples):
        yield from _about_positions(examples, language, own_sentences)


def whole_passage_answers(examples: Sequence[Example]) -> int:
    """Count the questions whose answer is their whole passage, but for punctuation at its ends."""
    count = 0
    for example in examples:
        for start, end in example.spans[:1]:
            before = _WORD_CHARACTER.search(example.context, 0, start)
            if not before and not _WORD_CHARACTER.search(example.context, end):
                count += 1
    return count


def _about_positions(examples: Sequence[Example], language: str, own_sentences: bool) -> Iterator[str]:
    total = len(examples)
    unplaced = [example.id for example in examples if example.answers and not example.spans]
    if unplaced:
        yield (
            f"for {len(unplaced):,} of {total:,} questions, such as {clipped(unplaced[0])}, no offset "
            "says which words of the passage are the answer. They count for EM and F1, but not for scores "
            "by position. Give their answer_start to use them fully."
        )

    placed = [example for example in examples if example.spans]
    whole = whole_passage_answers(placed)
    if whole > _WHOLE_PASSAGE_SHARE * len(placed):
        yield (
            f"{whole:,} of {len(placed):,} answers are the whole passage. A model learns from them to return "
            "the passage from its start, whatever is asked. Give each question the longer text that its "
            "answer comes from."
        )

    cut = [example.id for example in placed if cuts_a_word(example.spans[0], example.context)]
    if cut:
        yield f"{len(cut):,} of {total:,} answers start or end inside a word, and are kept so: {some(cut)}."

    unsplit = sum(
        len(example.context) > _LONG_SENTENCE * len(example.sentence_starts) for example in examples
    )
    if unsplit > total / 2:
        has_lines = sum(_has_more_lines(example) for example in examples) > total / 2
        by_line = "pass `split='lines'` if each line is an entry, " if has_lines else ""
        yield (
            "most passages have few or no sentence marks, as is usual in Thai, so too many answers "
            f"seem to lie in sentence 1. Check `language`, {by_line}or give each row its sentence_starts."
        )

    fault = splitter_weakness(language)
    if fault and not own_sentences:
        yield (
            f"sentence ends in the language '{language}' are unreliable, because the splitter {fault}. "
            "Positions are then rough. For exact ones, give each row its sentence_starts."
        )


def _has_more_lines(example: Example) -> bool:
    """Tell whether a passage has more lines than sentences, blank lines aside."""
    lines = [line for line in example.context.splitlines() if line.strip()]
    return len(lines) > len(example.sentence_starts)
