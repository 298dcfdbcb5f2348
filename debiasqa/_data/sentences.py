"""Where sentences start."""

from __future__ import annotations

import re

import sentencex

_MRQA_MARKER = re.compile(r"\[(?:DOC|PAR|SEP|TLE)\]")
_PARAGRAPH_BREAK = " \n\n  "  # As long as a marker, so that offsets stay put.


_ORDINAL_DOT = re.compile("bs|cs|da|de|et|fi|fo|hr|hu|is|lv|nb|nn|no|pl|sk|sl|sr|tr")


def primary_language(language: str) -> str:
    return re.split("[-_]", language)[0].lower()


def weakness(language: str) -> str | None:
    """What sentencex is known to get wrong in a language."""
    if _ORDINAL_DOT.fullmatch(code := primary_language(language)):
        return "can take the full stop of an ordinal number or an abbreviation for one"
    return (
        "misses the full stop written as ፡፡, and splits after quoted questions"
        if code in ("am", "ti")
        else None
    )


def sentence_starts(text: str, language: str = "en") -> tuple[int, ...]:
    """Return the character offset of each sentence in `text`, ascending from 0.

    White space and MRQA's markers belong to the sentence before them, so no sentence is blank.
    """
    spans = sentencex.get_sentence_boundaries(
        primary_language(language), _MRQA_MARKER.sub(_PARAGRAPH_BREAK, text)
    )
    starts = [span["end_index"] - len(words) for span in spans if (words := span["text"].lstrip())]
    return (0, *starts[1:])
