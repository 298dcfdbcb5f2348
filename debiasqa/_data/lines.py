"""Lines as sentences: telling a form, a table or OCR text from wrapped prose, and where to cut it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from debiasqa._data.writing_systems import UNSPACED

# In a script without spaces, about three characters make a word.
_WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\s{UNSPACED}\u3000-\u303f，：；（）]+")
_NAME = re.compile(rf"(?:[^\W\d_]\W?){{3}}|[{UNSPACED}\uac00-\ud7af]{{2}}")
"""Enough letters to name a field. Fewer are a unit or a sign, as in "Rp 500", "2 x" or "5 kg"."""
_CURRENCIES = frozenset({"AUD", "CAD", "CHF", "CNY", "EUR", "GBP", "IDR", "INR", "JPY", "MYR", "SGD", "USD"})
_KEY = re.compile(r"[^\W\d_][^\s:：=，。]*(?: [^\s:：=，。]+){0,3} *(?:[：=]|:(?!//))")
_BULLET = re.compile(r"(?:[-*•–]|\d{1,2}[.)]) ")
_CELL_BORDER = re.compile(r"\S *[\t|]\s*\S|\S {3,}\S")
_SENTENCE_END = re.compile(r"[.!?。！？।؟][\"'”’)\]」]*$")
_INNER_SENTENCE_END = re.compile(r"[^\W\d_]{5}[.!?] +[^\W\d_]|[。！？।]")
_LONG_WORD = re.compile(r"[^\W\d_]{4}")

LONGEST_ENTRY = 160
"""A line with more characters than this is a paragraph, and not an entry of a form."""
_PROSE_WORDS = 4
"""The fewest words in running text."""
_PROSE_SHARE = 0.7
"""In running text, at least this share of the tokens are words, and at most this share has a capital."""
_PROSE_WORDS_IN_CAPITALS = 8
"""The same where most words are capitalised, as those of a name or an item are."""
_FULL_LINE = 0.7
"""With the next word, a line that was wrapped has at least this share of the longest line's length."""
_FORM_SHARE = 0.25
"""In a form, at least this share of the line breaks ends an entry. It may hold wrapped prose too."""


class Line(NamedTuple):
    """A line that is not blank, without the white space round it."""

    text: str
    start: int
    """Where it starts in the passage."""
    opens_paragraph: bool
    """Whether it is the first line, or follows a blank one."""
    is_wrapped: bool = False
    """Whether it carries on a sentence of the line before."""


def read_lines(text: str) -> list[Line]:
    """Return the lines of a passage, and mark those that carry on wrapped prose."""
    lines = []
    for paragraph in _paragraphs(text):
        all_wrapped = _is_wrapped_prose([line.text for line in paragraph])
        lines.append(paragraph[0])
        for before, line in pairwise(paragraph):
            lines.append(line._replace(is_wrapped=all_wrapped or _carries_on(before.text, line.text)))
    return lines


def is_form(lines: Sequence[Line]) -> bool:
    """Tell whether line breaks, and not full stops, part the entries of a passage."""
    breaks = [(before, line) for before, line in pairwise(lines) if not line.opens_paragraph]
    prose = [line.text for line in lines if _is_prose(line.text)]
    has_prose = any(_has_sentence_end(text) or len(text) > LONGEST_ENTRY for text in prose)
    entry_ends = 0
    for before, line in breaks:
        ends_sentence = _SENTENCE_END.search(before.text) and not _KEY.match(before.text)
        # Prose breaks in two more places: after a remark in brackets, and, if it was taken from a web
        # page, before a subscript, as in "CO", "2 is a gas."
        ends_remark = before.text.endswith(")") and len(before.text.split()) > _PROSE_WORDS
        may_be_subscript = has_prose and line.text[0].isdigit()
        if not (line.is_wrapped or ends_sentence or ends_remark or may_be_subscript):
            entry_ends += 1
    if len(breaks) == 1:
        return entry_ends == 1 and not has_prose
    return entry_ends > 1 and entry_ends >= _FORM_SHARE * len(breaks)


def entries(lines: Sequence[Line]) -> list[list[Line]]:
    """Group the lines that must stay together: a label with its value, and the lines of wrapped prose."""
    groups: list[list[Line]] = []
    for index, line in enumerate(lines):
        if line.opens_paragraph:
            groups.append([line])
            continue
        is_value = _is_value_of(groups[-1], line.text) and not _is_table_row(lines, index)
        if is_value or line.is_wrapped:
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _paragraphs(text: str) -> list[list[Line]]:
    """Return the runs of lines between blank lines."""
    paragraphs: list[list[Line]] = [[]]
    offset = 0
    for line in text.splitlines(keepends=True):
        if line.strip():
            indent = len(line) - len(line.lstrip())
            paragraphs[-1].append(Line(line.strip(), offset + indent, opens_paragraph=not paragraphs[-1]))
        else:
            paragraphs.append([])
        offset += len(line)
    return [paragraph for paragraph in paragraphs if paragraph]


def _is_wrapped_prose(lines: Sequence[str]) -> bool:
    """Tell whether a paragraph is running text with full stops, whose lines are filled to one width."""
    text = " ".join(lines)
    if not (_is_prose(text) and _has_sentence_end(text)):
        return False
    entry_starts = sum(bool(_KEY.match(line) or _BULLET.match(line)) for line in lines)
    if entry_starts > 1 and entry_starts >= _FORM_SHARE * len(lines):
        return False
    width = max(map(len, lines))
    for line, following in pairwise(lines):
        with_next_word = len(line) + 1 + len(following.split()[0])
        if with_next_word < _FULL_LINE * width and not _SENTENCE_END.search(line):
            return False
    return True


def _carries_on(before: str, line: str) -> bool:
    """Tell whether a line carries on the sentence of the line before it, going by those two alone."""
    if not _is_prose(before) or _SENTENCE_END.search(before) or _BULLET.match(line):
        return False
    if _KEY.match(line):
        return not line[0].isupper() and not _KEY.match(before)
    stops_in_mid_sentence = before.endswith(",") or _has_sentence_end(before)
    return not line[0].isupper() or (stops_in_mid_sentence and _is_prose(line))


def _is_prose(text: str) -> bool:
    """Tell whether a text reads like running text, and not like a name, an item or a row of numbers."""
    tokens = _WORD.findall(text)
    words = [token for token in tokens if any(map(str.isalpha, token)) and not _has_digit(token)]
    if len(words) < _PROSE_WORDS or len(words) < _PROSE_SHARE * len(tokens) or _CELL_BORDER.search(text):
        return False
    capitalised = sum(word[0].isupper() for word in words)
    if capitalised <= _PROSE_SHARE * len(words):
        return True
    return len(words) >= _PROSE_WORDS_IN_CAPITALS and not _has_digit(text)


def _has_sentence_end(text: str) -> bool:
    """Tell whether a sentence ends at the end of a text, or clearly within it."""
    return bool(_SENTENCE_END.search(text) or _INNER_SENTENCE_END.search(text))


def _is_value_of(entry: Sequence[Line], line: str) -> bool:
    """Tell whether a line is a value, or a part of one, whose label stands in the entry before it."""
    if _KEY.match(line) or not any(map(str.isalpha, entry[0].text)):
        return False
    before = entry[-1].text
    if before.endswith((":", "：")) or not _has_name(line):
        return True
    # A date or an amount with its unit, such as "3 May 2031", under a label that has no value yet.
    names = [word for word in line.split() if _has_name(word)]
    return line[0].isdigit() and len(names) == 1 and not names[0].isupper() and not _has_digit(before)


def _is_table_row(lines: Sequence[Line], index: int) -> bool:
    """Tell whether a line has cells, or is one of several adjacent lines of numbers."""
    if "|" in lines[index].text or "\t" in lines[index].text:
        return any(map(str.isalnum, lines[index].text))
    neighbours = [*lines[index - 1 : index], *lines[index + 1 : index + 2]]
    return _is_numbers(lines[index].text) and any(_is_numbers(line.text) for line in neighbours)


def _is_numbers(line: str) -> bool:
    """Tell whether a line starts with a number, and holds another."""
    cells = line.replace(";", " ").split()
    return line[0].isdigit() and sum(map(_has_digit, cells)) > 1


def _has_name(line: str) -> bool:
    """Tell whether a line has a word that could name a field. A code, such as INV-12, is no such word."""
    for word in _WORD.findall(line):
        letters = _LONG_WORD if _has_digit(word) else _NAME
        if letters.search(word) and word not in _CURRENCIES:
            return True
    return False


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
