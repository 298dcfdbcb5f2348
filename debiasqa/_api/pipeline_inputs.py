"""The forms in which the old pipeline took its questions and its options."""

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
"""Often passed, and no answer depended on them."""


@dataclass(frozen=True)
class Options:
    """The options of one call. None leaves the choice to the model, or to the old pipeline's default."""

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
    """An iterator if the answers are to come one by one, and otherwise a list."""
    if len(inputs) == 2 and not keywords and not isinstance(inputs[0], Mapping):
        inputs, keywords = (), dict(zip(_KEYS, inputs, strict=True))
    if not inputs and keywords.keys() == set(_KEYS):
        asked, contexts = (_listed(keywords[key]) for key in _KEYS)
        if isinstance(keywords["context"], str):
            contexts *= len(asked)
        if len(asked) != len(contexts):
            raise BadInput(
                f"There are {len(asked)} questions and {len(contexts)} contexts. Give one, or one for each."
            )
        return [
            {"question": question, "context": context}
            for question, context in zip(asked, contexts, strict=True)
        ]
    if keywords.keys() in ({"X"}, {"data"}) and not inputs:
        inputs, keywords = list(keywords.values()), {}
    if keywords or not inputs:
        raise BadInput("Pass question= and context=, or dicts with those two keys.")
    given = inputs[0] if len(inputs) == 1 else inputs
    if (
        isinstance(given, Mapping)
        and any(isinstance(given.get(key), list | tuple) for key in _KEYS)
        and set(_KEYS) <= given.keys()
    ):
        return items((), {key: given[key] for key in _KEYS})
    torch = sys.modules.get("torch")
    if torch and isinstance(given, torch.utils.data.Dataset):
        return iter(given) if isinstance(given, Iterable) else (given[i] for i in range(len(given)))
    return given if isinstance(given, Iterator) else _listed(given)


def _listed(value: Any) -> list[Any]:
    return (
        list(value)
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        else [value]
    )


def texts_of(number: int, item: Any) -> tuple[int, object, object]:
    if hasattr(item, "question_text"):  # transformers' SquadExample.
        return number, item.question_text, item.context_text
    if not (isinstance(item, Mapping) and "question" in item and "context" in item):
        raise BadInput(f"Item {number} is not a dict with a question and a context.")
    return number, item["question"], item["context"]
