"""Refusing to score a script by rules that cannot find its words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from debiasqa._data.example import Example
from debiasqa._data.writing_systems import HAN, HANGUL, KANA, KHMER, LAO, MYANMAR, THAI, TIBETAN
from debiasqa._evaluation.scorers import scorer_for
from debiasqa._util.errors import DebiasQAError

_TOLERATED = 0.01
"""The share of a set's questions that may be on such passages. They move its F1 by one point at most."""


class _Script(NamedTuple):
    """A script in which rules that split at spaces cannot find the words."""

    language: str
    letters: str
    """The ranges of its letters, for a character class."""
    sample: str
    """Two of its letters, to try a scorer on."""


_SCRIPTS = {
    "zh": _Script("Chinese", HAN, "中文"),
    "ja": _Script("Japanese", KANA, "かな"),
    "ko": _Script("Korean", HANGUL, "한글"),
    "th": _Script("Thai", THAI, "กข"),
    "lo": _Script("Lao", LAO, "ກຂ"),
    "bo": _Script("Tibetan", TIBETAN, "ཀཁ"),
    "my": _Script("Burmese", MYANMAR, "ကခ"),
    "km": _Script("Khmer", KHMER, "កខ"),
}
_LETTERS = {code: re.compile(f"[{script.letters}]") for code, script in _SCRIPTS.items()}
_ANY_OF_THEM = re.compile("[" + "".join(script.letters for script in _SCRIPTS.values()) + "]")


def check_script(name: str, examples: Sequence[Example], language: str, scorer: str | None) -> None:
    """Stop if the language's scorer would give F1 0 to nearly right answers in the passages' script.

    `scorer` is the one that the user named, if any. That choice stands.
    """
    if scorer is not None:
        return
    unsuited = Counter[str]()
    for passage, questions in Counter(example._passage for example in examples).items():
        code = language_of(passage)
        if code and not _suits(language, code):
            unsuited[code] += questions
    if unsuited.total() <= _TOLERATED * len(examples):
        return
    [(code, count)] = unsuited.most_common(1)
    rules = scorer_for(language).name
    raise DebiasQAError(
        f"{name}: {count:,} of {len(examples):,} questions are on text that looks "
        f"{_SCRIPTS[code].language}, and the rules for '{language}' would score their answers far too low. "
        f"Pass `language='{code}'`, or `scorer='{rules}'` to keep those rules."
    )


def language_of(passage: str) -> str | None:
    """Name the language of a passage that has over a third of its letters in one of these scripts."""
    if not _ANY_OF_THEM.search(passage):
        return None
    counts = {code: len(letters.findall(passage)) for code, letters in _LETTERS.items()}
    if 3 * sum(counts.values()) <= sum(map(str.isalpha, passage)):
        return None
    if 4 * counts["ja"] > counts["zh"]:  # Japanese is written with Chinese characters too.
        counts["ja"] += counts.pop("zh")
    return max(counts, key=lambda code: counts[code])


def _suits(language: str, code: str) -> bool:
    """Tell whether a language's scorer gives credit for a part of a word in another's script."""
    rules = scorer_for(language)
    return rules.f1_by_character or len(rules.tokens(_SCRIPTS[code].sample)) > 1
