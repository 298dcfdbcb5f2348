"""How each language's answers are cut into the tokens that EM and F1 compare."""

from __future__ import annotations

import locale
import logging
import re
import string
import unicodedata
from dataclasses import dataclass
from functools import cache

from debiasqa._data.writing_systems import UNSPACED
from debiasqa._util.errors import DebiasQAError

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{2,8})*")

# Codes that would otherwise pass for another language, and so get another scorer.
_MISTAKES = {
    wrong: right
    for right, wrongs in {
        "ar": ("ara",),
        "de": ("deu", "ger"),
        "en": ("eng", "us"),
        "es": ("spa",),
        "hi": ("hin",),
        "ja": ("jp",),
        "vi": ("vie", "vn"),
        "zh": ("chi", "cmn", "cn", "zho"),
    }.items()
    for wrong in wrongs
}

# The languages with an official scorer, and the articles that it removes.
_ARTICLES = {
    "en": r"\b(?:a|an|the)\b",
    "ar": "ال",  # MLQA removes it wherever it occurs, inside words too.
    "de": r"\b(?:das|dem|den|der|des|die|ein|eine|einem|einen|einer|eines)\b",
    "es": r"\b(?:el|la|las|los|un|una|unas|unos)\b",
    "hi": None,
    "vi": r"\b(?:cái|chiếc|của|là|những)\b",
    "zh": None,
}

CONTAINS = "contains"
"""The scorer for replies that may say more than the answer."""

_NAMED = {"squad": "en", "korquad": "ko"}

_MLQA_HAN = r"\u4e00-\u9fa5"


@dataclass(frozen=True, slots=True)
class Scorer:
    """One language's rules for comparing answers."""

    name: str
    unicode_punctuation: bool
    """Whether all punctuation is removed. SQuAD's scorer removes ASCII punctuation only."""
    articles: re.Pattern[str] | None = None
    token: re.Pattern[str] = re.compile(r"\S+")
    f1_by_character: bool = False
    to_space: re.Pattern[str] | None = None

    def tokens(self, text: str) -> tuple[str, ...]:
        text = self.to_space.sub(" ", text) if self.to_space else text
        text = text.lower().translate(_ASCII_PUNCTUATION)
        if self.unicode_punctuation:
            text = "".join(c for c in text if not unicodedata.category(c).startswith("P"))
        if self.articles:
            text = self.articles.sub(" ", text)
        return tuple(self.token.findall(text))


@cache
def scorer_for(choice: str) -> Scorer:
    """By its name, or by language: SQuAD's for English, KorQuAD's, MLQA's, or else one in MLQA's style."""
    if choice == CONTAINS:
        return Scorer(CONTAINS, True, re.compile(_ARTICLES["en"] or ""), _by_character(UNSPACED))
    style, language = re.fullmatch("(mlqa-style-|mlqa-|)(.*)", _NAMED.get(choice, choice), re.DOTALL).groups()  # type: ignore[union-attr]
    code = _primary_code(language)
    if code == "ko" and not style:
        marks = re.compile("['\"《》<>〈〉()‘’]")
        return Scorer("korquad", unicode_punctuation=False, f1_by_character=True, to_space=marks)
    if code not in _ARTICLES or style == "mlqa-style-":
        if not any(alias.partition("_")[0] == code for alias in locale.locale_alias):
            logging.getLogger("debiasqa").warning(
                "'%s' is no known language code, so general rules split sentences and score answers.",
                language,
            )
        return Scorer(f"mlqa-style-{code}", unicode_punctuation=True, token=_by_character(UNSPACED))
    if code == "zh":
        return Scorer("mlqa-zh", unicode_punctuation=True, token=_by_character(_MLQA_HAN))
    pattern = _ARTICLES[code]
    articles = re.compile(pattern) if pattern else None
    if code == "en" and not style:
        return Scorer("squad", unicode_punctuation=False, articles=articles)
    return Scorer(f"mlqa-{code}", unicode_punctuation=True, articles=articles)


def choose_scorer(language: str, scorer: str | None) -> str:
    """Check both, and name the scorer in use."""
    _primary_code(language)
    if scorer is not None and not re.fullmatch("squad|korquad|contains|(mlqa-(style-)?)?[a-z]{2,3}", scorer):
        raise DebiasQAError(
            f"There is no scorer '{scorer}'. Choose squad, korquad, contains, mlqa-CODE or mlqa-style-CODE."
        )
    return scorer_for(scorer or language).name


def _primary_code(language: str) -> str:
    tag = _TAG.fullmatch(language.lower())
    if tag is None:
        raise DebiasQAError(
            f"'{language}' is not a language code. Pass an ISO 639 code, such as en, de, zh or pt-BR."
        )
    if tag[1] in _MISTAKES:
        raise DebiasQAError(f"The language code '{language}' is not known. Pass '{_MISTAKES[tag[1]]}'.")
    return tag[1]


def _by_character(ranges: str) -> re.Pattern[str]:
    """Match each character of `ranges` as a token, with the marks set on it, and other text by words."""
    inside = re.compile(f"[{ranges}]")
    marks = "".join(
        c for c in map(chr, range(0x0E00, 0x3100)) if unicodedata.category(c)[0] == "M" and inside.match(c)
    )
    return re.compile(rf"[{ranges}]{f'[{marks}]*' if marks else ''}|[^\s{ranges}]+")
