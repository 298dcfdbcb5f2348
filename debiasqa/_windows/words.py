"""Widening tokens to the words that they are part of."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from debiasqa._data.writing_systems import UNSPACED
from debiasqa._windows.decoding import Spans

_UNSPACED = re.compile(f"[{UNSPACED}]")


def whole_words(spans: Spans) -> Spans:
    """Give each token the offsets of its word.

    A word is the tokenizer's, but it ends at punctuation and between the characters of a script without
    spaces. There, some tokenizers take a whole clause for one word.
    """
    text, starts, ends = spans.example.context, spans.starts.copy(), spans.ends.copy()
    solid = ends > starts
    joined = np.flatnonzero((spans.words[1:] == spans.words[:-1]) & solid[1:] & solid[:-1]).tolist()
    inside = [i for i in joined if _continues(text[ends[i] - 1], text[starts[i + 1]])]
    for i in inside:
        starts[i + 1] = starts[i]
    for i in reversed(inside):
        ends[i] = ends[i + 1]
    return spans._replace(starts=starts, ends=ends)


def _continues(before: str, after: str) -> bool:
    if unicodedata.category(after)[0] == "M":
        return True
    return not any(unicodedata.category(c)[0] == "P" or _UNSPACED.match(c) for c in (before, after))
