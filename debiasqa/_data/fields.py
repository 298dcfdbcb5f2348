"""Fields: the values that are asked of every document, each by a name and a question."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from debiasqa._data.columns import fold_name
from debiasqa._util.errors import BadInput, clipped

Fields: TypeAlias = str | Iterable[str] | Mapping[str, str | None]
"""Names, each of which may be written NAME=QUESTION, or a dict of name to question."""

_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SHORT_FORMS = {"amt": "amount", "nbr": "number", "nr": "number", "num": "number", "qty": "quantity"}
_LONGEST_ACRONYM = 3


def as_fields(given: object, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """Check the fields that a user gave, and return each one's question by its name.

    A field without a question gets the one in `known`, which a model was trained on, or else a plain one.
    """
    known_questions = {fold_name(name): question for name, question in (known or {}).items()}
    fields: dict[str, str] = {}
    for name, own_question in _pairs(given):
        if fold_name(name) in map(fold_name, fields):
            raise BadInput(f"`fields` names '{clipped(name)}' twice. Name each field once.")
        question = own_question or known_questions.get(fold_name(name)) or question_for(name)
        if question in fields.values():
            raise BadInput(f"Two fields have the question '{clipped(question)}'. Give each its own.")
        fields[name] = question
    if not fields:
        raise BadInput("`fields` is empty. Name at least one field, or leave it out.")
    return fields


def _pairs(given: object) -> list[tuple[str, str]]:
    """List each field's name and question. A question that was not given is blank."""
    if isinstance(given, Mapping):
        items = list(given.items())
    else:
        names = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
        if isinstance(names, set | frozenset):
            names = sorted(names, key=str)  # A set's own order differs from one process to the next.
        items = [name.partition("=")[::2] if isinstance(name, str) else (name, None) for name in names]

    pairs = []
    for name, question in items:
        if not (isinstance(name, str) and isinstance(question, str | None)):
            raise BadInput("`fields` must be a list of names, or a dict of name to question.")
        if not name.strip():
            raise BadInput("`fields` has a blank name. Write NAME, or NAME=QUESTION.")
        pairs.append((name.strip(), (question or "").strip()))
    return pairs


def question_for(name: str) -> str:
    """Make a plain question from a name: "What is the invoice number?" from `invoice_no` or `InvoiceNo`."""
    if name.endswith(("?", "？", "؟")):
        return name
    words = re.split(r"[\s_.:-]+", _CAMEL_JOINT.sub(" ", name).replace("#", " number "))
    words = [_plain_word(word) for word in words if word]
    if len(words) > 1 and words[-1].lower() == "no":
        words[-1] = "number"
    if len(words) > 1 and words[0].lower() == "the":
        del words[0]
    return f"What is the {' '.join(words) or name}?"


def _plain_word(word: str) -> str:
    """Spell a short form out, and put any word but an acronym in lower case."""
    if word.lower() in _SHORT_FORMS:
        return _SHORT_FORMS[word.lower()]
    return word if word.isupper() and len(word) <= _LONGEST_ACRONYM else word.lower()
