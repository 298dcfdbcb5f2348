"""How an answer that was typed again, and not copied, may differ from its passage."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

MARKS_CAUSE = "answer's quotation marks, dashes or dots spelled as in the passage"
_STOP_CAUSE = "a full stop after the answer left out"
_QUOTES_CAUSE = "quotation marks round the answer left out"

_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛‹›′ʼ`´", "'") | dict.fromkeys("“”„‟«»″「」", '"') | dict.fromkeys("‐‑‒–—―−", "-")
)
_DOUBLE_QUOTE = re.compile(r'(?<!\d)"')  # After a number it may mean inches, where ' means feet.
_LIGATURES = (("...", "…"), ("…", "..."), ("--", "-"))
_FINAL_STOP = re.compile(r"""\s?[.。．।۔](?=['"]?$)""")
_QUOTED = re.compile(r"""'(.+)['"]""", re.DOTALL)
# A sign, which a hyphen after a word or a number is not, and then digits with the marks between them.
_NUMBER = re.compile(r"(?:(?<![0-9A-Za-z])([-+±])[$€£¥]?)?((?:(?<![\w.])\.)?\d+(?:[.,:/]\d+)*)")


def plain_marks(text: str) -> str:
    """Spell all quotation marks alike, and all dashes. The length stays the same, and so do offsets."""
    return _DOUBLE_QUOTE.sub("'", text.translate(_PLAIN))


def wordings(answer: str) -> Iterator[tuple[str, list[str]]]:
    """Yield what may have been copied, the longest first, with the repairs that lead to it.

    The answer must have `plain_marks`.
    """
    for words, repairs in _shortened(answer):
        # "No." is a judgement, which the word "no" in a passage does not give.
        if words.lower() in ("yes", "no") or not any(map(str.isalnum, words)):
            continue
        yield words, repairs
        for typed, printed in _LIGATURES:
            if typed in words:
                yield words.replace(typed, printed), [*repairs, MARKS_CAUSE]


def _shortened(answer: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the answer, then without its full stop, its quotation marks, or both."""
    forms: list[tuple[str, list[str]]] = [(answer, [])]
    if _FINAL_STOP.search(answer):
        forms.append((_FINAL_STOP.sub("", answer).rstrip(), [_STOP_CAUSE]))
    yield from forms
    for words, repairs in forms:
        if quoted := _QUOTED.fullmatch(words):
            yield quoted[1].strip(), [*repairs, _QUOTES_CAUSE]


def with_same_numbers(words: str, spans: list[tuple[int, int]], context: str) -> list[tuple[int, int]]:
    """Keep the spans at which the passage has the answer's numbers, each whole and with the same sign."""
    wanted = _NUMBER.findall(words)
    if not wanted or not spans:
        return spans
    numbers = list(_NUMBER.finditer(context))
    kept = []
    for start, end in spans:
        first = bisect_right(numbers, start, key=re.Match.end)
        last = bisect_left(numbers, end, key=re.Match.start)
        if [number.groups("") for number in numbers[first:last]] == wanted:
            kept.append((start, end))
    return kept
