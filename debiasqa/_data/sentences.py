"""Where sentences start."""

from __future__ import annotations

import re
from typing import Literal

import sentencex

from debiasqa._data.lines import LONGEST_ENTRY, Line, entries, is_form, read_lines

Split = Literal["auto", "sentences", "lines"]
"""What counts as a sentence. "auto" decides for each passage alone, so training and answering agree."""

_MRQA_MARKER = re.compile(r"\[(?:DOC|PAR|SEP|TLE)\]")
_PARAGRAPH_BREAK = " \n\n  "  # As long as a marker, so that offsets stay put.
_BLANK_LINE = re.compile(r"(?<=\n)[^\S\n]+(?=\n)")

# The languages that write an ordinal number with a full stop.
_ORDINAL_DOT = re.compile("bs|cs|da|de|et|fi|fo|hr|hu|is|lv|nb|nn|no|pl|sk|sl|sr|tr")


def primary_language(language: str) -> str:
    """Return the language of a tag without its region: "pt" for "pt-BR"."""
    return re.split("[-_]", language)[0].lower()


def splitter_weakness(language: str) -> str | None:
    """Say what sentencex is known to get wrong in a language, if anything."""
    code = primary_language(language)
    if _ORDINAL_DOT.fullmatch(code):
        return "can take the full stop of an ordinal number or an abbreviation for one"
    if code in ("am", "ti"):
        return "misses the full stop written as ፡፡, and splits after quoted questions"
    return None


def splits_by_line(text: str, split: Split | None = "auto") -> bool:
    """Tell whether the lines of this passage count as its sentences."""
    if split == "auto":
        return is_form(read_lines(_MRQA_MARKER.sub(_PARAGRAPH_BREAK, text)))
    return split == "lines"


def sentence_starts(text: str, language: str = "en", split: Split | None = "auto") -> tuple[int, ...]:
    """Return the character offset of each sentence in `text`, ascending from 0.

    White space and MRQA's markers belong to the sentence before them, so no sentence is blank. Where lines
    count, a value on a line of its own belongs to its label's sentence, so no rotation parts the two.
    With a `split` of None, sentencex alone decides.
    """
    text = _MRQA_MARKER.sub(_PARAGRAPH_BREAK, text)
    if split is None:
        starts = _prose_starts(text, language)
    elif split == "lines":
        lines = [line._replace(is_wrapped=False) for line in read_lines(text)]
        starts = [entry[0].start for entry in entries(lines)]
    elif splits_by_line(text, split):
        starts = [
            start for entry in entries(read_lines(text)) for start in _entry_starts(text, entry, language)
        ]
    else:
        # sentencex takes a line for blank only if it is empty.
        starts = _prose_starts(_BLANK_LINE.sub(lambda blank: "\n" * len(blank[0]), text), language)
    return (0, *starts[1:])


def _prose_starts(text: str, language: str) -> list[int]:
    starts = []
    for sentence in sentencex.get_sentence_boundaries(primary_language(language), text):
        words = sentence["text"].lstrip()
        if words:
            starts.append(sentence["end_index"] - len(words))
    return starts


def _entry_starts(text: str, entry: list[Line], language: str) -> list[int]:
    """Return where the sentences of a form's entry start. Only a paragraph has more than one."""
    start = entry[0].start
    if not any(line.is_wrapped or len(line.text) > LONGEST_ENTRY for line in entry):
        return [start]
    end = entry[-1].start + len(entry[-1].text)
    later = _prose_starts(text[start:end], language)[1:]
    return [start, *(start + offset for offset in later)]
