"""Where sentences start."""

from __future__ import annotations

import re

import sentencex

_MRQA_MARKER = re.compile(r"\[(?:DOC|PAR|SEP|TLE)\]")
_PARAGRAPH_BREAK = " \n\n  "  # As long as a marker, so that offsets stay put.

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


def sentence_starts(text: str, language: str = "en") -> tuple[int, ...]:
    """Return the character offset of each sentence in `text`, ascending from 0.

    White space and MRQA's markers belong to the sentence before them, so no sentence is blank.
    """
    text = _MRQA_MARKER.sub(_PARAGRAPH_BREAK, text)
    starts = []
    for sentence in sentencex.get_sentence_boundaries(primary_language(language), text):
        words = sentence["text"].lstrip()
        if words:
            starts.append(sentence["end_index"] - len(words))
    return (0, *starts[1:])
