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
_MISTAKEN_CODES = {
    "ar": ("ara",),
    "de": ("deu", "ger"),
    "en": ("eng", "us"),
    "es": ("spa",),
    "hi": ("hin",),
    "ja": ("jp",),
    "vi": ("vie", "vn"),
    "zh": ("chi", "cmn", "cn", "zho"),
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
FORMER_CONTAINS = "contains-0.4"
"""`contains` as results up to version 0.4.0 were scored, where every "a" is an article. It checks those."""
STRICT = "strict"
"""The scorer whose EM and F1 are both the strict match."""

_NAMED = {"squad": "en", "korquad": "ko"}
"""The scorers with a name of their own, and the language that chooses each."""

_MLQA_HAN = r"\u4e00-\u9fa5"
_KORQUAD_MARKS = re.compile("['\"《》<>〈〉()‘’]")


@dataclass(frozen=True, slots=True)
class Scorer:
    """One language's rules for comparing answers."""

    name: str
    unicode_punctuation: bool
    """Whether all punctuation is removed. SQuAD's scorer removes ASCII punctuation only."""
    articles: re.Pattern[str] | None = None
    """The words that are removed."""
    token: re.Pattern[str] = re.compile(r"\S+")
    """What counts as one token."""
    f1_by_character: bool = False
    """Whether F1 compares characters rather than tokens."""
    to_space: re.Pattern[str] | None = None
    """The marks that become a space, before other punctuation is removed."""

    def tokens(self, text: str) -> tuple[str, ...]:
        """Normalise an answer, and cut it into tokens."""
        if self.to_space:
            text = self.to_space.sub(" ", text)
        text = text.lower().translate(_ASCII_PUNCTUATION)
        if self.unicode_punctuation:
            text = "".join(char for char in text if not unicodedata.category(char).startswith("P"))
        if self.articles:
            text = self.articles.sub(" ", text)
        return tuple(self.token.findall(text))


@cache
def scorer_for(choice: str) -> Scorer:
    """Return the scorer with this name, or the one for this language.

    English gets SQuAD's, Korean gets KorQuAD's, and any other language gets MLQA's or one in its style.
    """
    if choice in (CONTAINS, FORMER_CONTAINS):
        return Scorer(
            choice, unicode_punctuation=True, articles=_articles("en"), token=_by_character(UNSPACED)
        )
    if choice.startswith("mlqa-style-"):
        return _mlqa_style(choice.removeprefix("mlqa-style-"))
    if choice.startswith("mlqa-"):
        return _mlqa(choice.removeprefix("mlqa-"))

    language = _NAMED.get(choice, choice)
    code = _primary_code(language)
    if code == "en":
        return Scorer("squad", unicode_punctuation=False, articles=_articles("en"))
    if code == "ko":
        return Scorer("korquad", unicode_punctuation=False, f1_by_character=True, to_space=_KORQUAD_MARKS)
    return _mlqa(language)


def _mlqa(language: str) -> Scorer:
    """Return MLQA's scorer for a language, or one in its style if MLQA has none."""
    code = _primary_code(language)
    if code not in _ARTICLES:
        return _mlqa_style(language)
    if code == "zh":
        return Scorer("mlqa-zh", unicode_punctuation=True, token=_by_character(_MLQA_HAN))
    return Scorer(f"mlqa-{code}", unicode_punctuation=True, articles=_articles(code))


def _mlqa_style(language: str) -> Scorer:
    """Return the general scorer, which removes no articles, and splits unspaced scripts by character."""
    code = _primary_code(language)
    if not any(alias.partition("_")[0] == code for alias in locale.locale_alias):
        logging.getLogger("debiasqa").warning(
            "'%s' is no known language code, so general rules split sentences and score answers.", language
        )
    return Scorer(f"mlqa-style-{code}", unicode_punctuation=True, token=_by_character(UNSPACED))


def _articles(code: str) -> re.Pattern[str] | None:
    pattern = _ARTICLES[code]
    return re.compile(pattern) if pattern else None


def choose_scorer(language: str, scorer: str | None) -> str:
    """Check the language and the scorer that the user gave, and return the name of the scorer to use."""
    _primary_code(language)
    if scorer == STRICT:
        return STRICT
    if scorer is not None and not re.fullmatch("squad|korquad|contains|(mlqa-(style-)?)?[a-z]{2,3}", scorer):
        raise DebiasQAError(
            f"There is no scorer '{scorer}'. "
            "Choose squad, strict, korquad, contains, mlqa-CODE or mlqa-style-CODE."
        )
    return scorer_for(scorer or language).name


def _primary_code(language: str) -> str:
    """Check a language tag, and return it without its region."""
    tag = _TAG.fullmatch(language.lower())
    if tag is None:
        raise DebiasQAError(
            f"'{language}' is not a language code. Pass an ISO 639 code, such as en, de, zh or pt-BR."
        )
    code = tag[1]
    for right, mistakes in _MISTAKEN_CODES.items():
        if code in mistakes:
            raise DebiasQAError(f"The language code '{language}' is not known. Pass '{right}'.")
    return code


def _by_character(ranges: str) -> re.Pattern[str]:
    """Match each character of `ranges` as a token, with the marks set on it, and other text by words."""
    inside = re.compile(f"[{ranges}]")
    thai_to_kana = map(chr, range(0x0E00, 0x3100))
    marks = "".join(
        char for char in thai_to_kana if unicodedata.category(char)[0] == "M" and inside.match(char)
    )
    character = f"[{ranges}][{marks}]*" if marks else f"[{ranges}]"
    word = rf"[^\s{ranges}]+"
    return re.compile(f"{character}|{word}")
