"""Where sentences start."""

from __future__ import annotations

import re

import sentencex

_MRQA_MARKER = re.compile(r"\[(?:DOC|PAR|SEP|TLE)\]")
_PARAGRAPH_BREAK = " \n\n  "  # As long as a marker, so that offsets stay put.


def sentence_starts(text: str, language: str = "en") -> tuple[int, ...]:
    """Return the character offset of each sentence in `text`, ascending from 0.

    White space and MRQA's markers belong to the sentence before them, so no sentence is blank.
    """
    primary_language = re.split("[-_]", language)[0].lower()
    spans = sentencex.get_sentence_boundaries(primary_language, _MRQA_MARKER.sub(_PARAGRAPH_BREAK, text))
    starts = [span["end_index"] - len(words) for span in spans if (words := span["text"].lstrip())]
    return (0, *starts[1:])
