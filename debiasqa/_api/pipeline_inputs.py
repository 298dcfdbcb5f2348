"""The forms in which transformers' pipeline takes its questions and its options."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from debiasqa._api import input_checks
from debiasqa._util.errors import BadInput, choices, clipped

_KEYS = ("question", "context")
_WITHOUT_EFFECT = (
    "binary_output",
    "framework",
    "max_length",
    "num_workers",
    "padding",
    "truncation",
    "trust_remote_code",
    "use_fast",
)
"""Options that programs often pass, and on which no answer depends."""


@dataclass(frozen=True)
class Options:
    """The options of one call. None leaves the choice to the model, or to transformers' default."""

    top_k: int = 1
    doc_stride: int | None = None
    max_answer_len: int | None = None
    max_seq_len: int | None = None
    max_question_len: int | None = None
    handle_impossible_answer: bool | None = None
    align_to_words: bool = True
    batch_size: int | None = None

    def updated(self, given: Mapping[str, Any]) -> Options:
        """Return these options with the given ones checked and put in."""
        known = [field.name for field in fields(self)]
        changes: dict[str, Any] = {}
        for spelling, value in given.items():
            name = "top_k" if spelling == "topk" else spelling
            if name in _WITHOUT_EFFECT:
                continue
            if name not in known:
                raise BadInput(f"The pipeline has no option '{clipped(name)}'. {choices(name, known)}")
            if value is None:
                continue
            if name in ("handle_impossible_answer", "align_to_words"):
                changes[name] = input_checks.truth(name, value)
            else:
                lowest = 0 if name == "doc_stride" else 1
                changes[name] = input_checks.whole_number(name, value, lowest, 2**31)
        return replace(self, **changes)


def items(inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Iterable[Any]:
    """Return the items of one call, from its positional `inputs` and its `keywords`.

    The result is an iterator if the answers are to come one by one, and otherwise a list.
    """
    if not inputs and keywords.keys() == set(_KEYS):
        return _paired(keywords["question"], keywords["context"])
    if not inputs and keywords.keys() in ({"X"}, {"data"}):
        [given] = keywords.values()
        return _items_in(given)
    if keywords or not inputs:
        raise BadInput("Pass question= and context=, or dicts with those two keys.")
    if len(inputs) == 1:
        return _items_in(inputs[0])
    if len(inputs) == 2 and not isinstance(inputs[0], Mapping):
        return _paired(inputs[0], inputs[1])
    return list(inputs)


def _paired(question: Any, context: Any) -> list[dict[str, Any]]:
    """Pair one question or many with one context for all, or with one context for each."""
    questions = _listed(question)
    contexts = [context] * len(questions) if isinstance(context, str) else _listed(context)
    if len(questions) != len(contexts):
        raise BadInput(
            f"There are {len(questions)} questions and {len(contexts)} contexts. Give one, or one for each."
        )
    return [dict(zip(_KEYS, pair, strict=True)) for pair in zip(questions, contexts, strict=True)]


def _items_in(given: Any) -> Iterable[Any]:
    """Return the items in one argument: an item, a dict of lists, a list, a torch Dataset or a generator."""
    has_both_keys = isinstance(given, Mapping) and set(_KEYS) <= given.keys()
    if has_both_keys and any(isinstance(given[key], list | tuple) for key in _KEYS):
        return _paired(given["question"], given["context"])
    torch = sys.modules.get("torch")  # Whoever passes a torch Dataset has imported torch.
    if torch and isinstance(given, torch.utils.data.Dataset):
        if isinstance(given, Iterable):
            return iter(given)
        return (given[index] for index in range(len(given)))
    if isinstance(given, Iterator):
        return given
    return _listed(given)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(value)
    return [value]


def texts_of(number: int, item: Any) -> tuple[int, object, object]:
    """Return an item's number, its question and its context."""
    if hasattr(item, "question_text"):  # transformers' SquadExample.
        return number, item.question_text, item.context_text
    if not (isinstance(item, Mapping) and "question" in item and "context" in item):
        raise BadInput(f"Item {number} is not a dict with a question and a context.")
    return number, item["question"], item["context"]
