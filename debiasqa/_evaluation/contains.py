"""Finding a gold answer in a reply that may say more than the answer."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from debiasqa._evaluation.scorers import CONTAINS, Scorer, scorer_for

_WITHOUT_ARTICLES = scorer_for(CONTAINS)
_WITH_ARTICLES = replace(_WITHOUT_ARTICLES, articles=None)

_ARTICLE = re.compile(r"\b(?:a|an|the)\b", re.IGNORECASE)
_FIRST_ARTICLE = re.compile(rf"\W*{_ARTICLE.pattern}", re.IGNORECASE)
_NOUN_PHRASE = re.compile(r"[^\S\n]+(?!(?:and|or|is|was|has|because)\b)[\w\"'“‘*$£€]", re.IGNORECASE)
_MID_SENTENCE = re.compile(r"[\w,;:][^\w.!?\n]*\Z")


def is_right(reply: str, golds: Sequence[str], *, squad_v2: bool) -> bool:
    """Tell whether a reply holds one of the gold answers, or gives no answer where there is none."""
    golds = [gold for gold in golds if _WITH_ARTICLES.tokens(gold)]
    if squad_v2 and not golds:
        return not _WITH_ARTICLES.tokens(reply)
    return any(_holds(reply, gold) for gold in golds)


def holds_without_articles(reply: str, gold: str) -> bool:
    """Tell whether a reply holds a gold answer, if every "a", "an" and "the" is left out of both."""
    return _has_words(reply, gold, _WITHOUT_ARTICLES)


def _holds(reply: str, gold: str) -> bool:
    """Tell whether a reply holds a gold answer. A word that only looks like an article must be there too."""
    names = _names(gold)
    if not names:
        return holds_without_articles(reply, gold)
    if not _WITHOUT_ARTICLES.tokens(gold):  # Any reply may have "a" as an article.
        return names <= _names(reply)
    first = _FIRST_ARTICLE.match(gold)
    if first and _NOUN_PHRASE.match(gold, first.end()):
        gold = gold[first.end() :]
    return _has_words(reply, gold, _WITH_ARTICLES)


def _names(text: str) -> set[str]:
    """Return the words that are spelt like an article and are none, as the letter in "vitamin A" is.

    Such a word has no noun after it, or has a capital in the middle of a sentence.
    """
    names = set()
    for word in _ARTICLE.finditer(text):
        has_own_capital = word[0][0].isupper() and _MID_SENTENCE.search(text, 0, word.start())
        if has_own_capital or not _NOUN_PHRASE.match(text, word.end()):
            names.add(word[0].lower())
    return names


def _has_words(reply: str, gold: str, rules: Scorer) -> bool:
    """Tell whether a reply holds a gold answer as whole words.

    Punctuation counts as nothing, as in "U.S.", or as a space, as in "Ann's".
    """
    if _has_tokens(reply, gold, rules):
        return True
    return _has_tokens(_punctuation_to_space(reply), _punctuation_to_space(gold), rules)


def _has_tokens(whole: str, part: str, rules: Scorer) -> bool:
    """Tell whether the tokens of `part` occur in a row among those of `whole`."""
    wanted = " ".join(rules.tokens(part))
    present = " ".join(rules.tokens(whole))
    return bool(wanted) and f" {wanted} " in f" {present} "


def _punctuation_to_space(text: str) -> str:
    return "".join(" " if unicodedata.category(char).startswith("P") else char for char in text)
