"""A reader that is any function from a question and a passage to text."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

from debiasqa._data.example import Example
from debiasqa._errors import DebiasQAError, clipped, first_line
from debiasqa._progress import progress

_log = logging.getLogger("debiasqa")


class Said(NamedTuple):
    text: str
    start: int | None
    """Where the text first stands in the passage, if it does."""
    end: int | None


def is_function(model: object) -> bool:
    """A loaded transformers model is callable too."""
    return callable(model) and not hasattr(model, "base_model")


def ask(
    reader: Callable[[str, str], Any], known: MutableMapping[str, str], examples: Sequence[Example]
) -> list[Said]:
    """Call the reader for each example that `known` lacks, and add its answer there at once."""
    keys = [hashlib.sha256(json.dumps([e.question, e.context]).encode()).hexdigest() for e in examples]
    due = {key: example for key, example in zip(keys, examples, strict=True) if key not in known}
    # A warning, so that it shows in a program that has not set logging up: calls may cost money.
    _log.warning("The reader will be called %s times.", f"{len(due):,}")
    with progress("Asking", len(due), unit="calls") as advance:
        for done, (key, example) in enumerate(due.items()):
            try:
                known[key] = _text(reader(example.question, example.context))
            except KeyboardInterrupt as stop:
                vars(stop)["answers"] = known
                raise
            except Exception as error:
                failure = DebiasQAError(
                    f"The reader failed on question {clipped(example.id)}, after {done:,} of {len(due):,} "
                    f"calls ({type(error).__name__}: {first_line(error)}). Its answers so far are in this "
                    "error's `answers`. Pass them as answers= to go on."
                )
                vars(failure)["answers"] = known
                raise failure from error
            advance(1, "")
    return [_placed(known[key], example.context) for key, example in zip(keys, examples, strict=True)]


def _text(returned: object) -> str:
    text = returned.get("answer") if isinstance(returned, Mapping) else getattr(returned, "text", returned)
    if not isinstance(text, str):
        raise TypeError(f'it must return text, or "" for no answer, and not a {type(returned).__name__}')
    return text.strip()


def _placed(text: str, context: str) -> Said:
    start = context.find(text) if text else -1
    return Said(text, None, None) if start < 0 else Said(text, start, start + len(text))
