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
    text = spans.example.context
    starts, ends = spans.starts.copy(), spans.ends.copy()
    has_text = ends > starts
    # Both lists hold each token i whose word goes on in token i + 1.
    by_tokenizer = np.flatnonzero((spans.words[1:] == spans.words[:-1]) & has_text[1:] & has_text[:-1])
    continued = [i for i in by_tokenizer.tolist() if _continues(text[ends[i] - 1], text[starts[i + 1]])]
    for i in continued:
        starts[i + 1] = starts[i]
    for i in reversed(continued):
        ends[i] = ends[i + 1]
    return spans._replace(starts=starts, ends=ends)


def _continues(before: str, after: str) -> bool:
    """Tell whether two neighbouring characters can belong to one word."""
    is_combining_mark = unicodedata.category(after).startswith("M")
    return is_combining_mark or not (_ends_word(before) or _ends_word(after))


def _ends_word(character: str) -> bool:
    is_punctuation = unicodedata.category(character).startswith("P")
    return is_punctuation or bool(_UNSPACED.match(character))
