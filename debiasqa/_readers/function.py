"""A reader that is any function from a question and a passage to text."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any

from debiasqa._data.example import Example
from debiasqa._errors import DebiasQAError, clipped, first_line
from debiasqa._progress import progress
from debiasqa._readers.model import LoadedModel, Model, S
from debiasqa._readers.reader import Answer, Description, Reader, Request
from debiasqa._store.result import ModelRecord
from debiasqa._store.settings import Settings
from debiasqa._validation import warn_unused

_log = logging.getLogger("debiasqa")

_ABOUT_THE_DATA = {
    "columns",
    "encoding",
    "eval",
    "language",
    "max_eval",
    "scorer",
    "shortcut",
    "skip_invalid",
}


class FunctionModel(Model, Reader):
    def __init__(self, function: Callable[[str, str], Any], cache: MutableMapping[str, str] | None) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__), {}, [])
        self._function, self._cache = function, cache

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        settings, used = super().settings(kind, given), {"model", *_ABOUT_THE_DATA}
        defaults = {name: field.default for name, field in kind.model_fields.items() if name not in used}
        warn_unused(
            {name: getattr(settings, name) != value for name, value in defaults.items()}, "on a function"
        )
        return settings.model_copy(update=defaults | {"device": "cpu"})

    def load(self, settings: Settings) -> LoadedModel:
        return LoadedModel(self)

    def describe(self) -> Description:
        return Description(
            ModelRecord(name=self.name, revision=None, architecture="function"), [], "unknown", {}
        )

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        """Call the function for each example that the cache lacks, and add its answer there at once."""
        cache = {} if self._cache is None else self._cache
        keys = [hashlib.sha256(json.dumps([e.question, e.context]).encode()).hexdigest() for e in examples]
        due = {key: example for key, example in zip(keys, examples, strict=True) if key not in cache}
        if request.label:
            # A warning, so that it shows in a program that has not set logging up: calls may cost money.
            _log.warning("The reader will be called %s times.", f"{len(due):,}")
        with progress(request.label, len(due), unit="calls") as advance:
            for done, (key, example) in enumerate(due.items()):
                try:
                    cache[key] = _text(self._function(example.question, example.context))
                except KeyboardInterrupt as stop:
                    vars(stop)["answers"] = cache
                    raise
                except Exception as error:
                    failure = DebiasQAError(
                        f"The reader failed on question {clipped(example.id)}, after {done:,} of "
                        f"{len(due):,} calls ({type(error).__name__}: {first_line(error)}). Its answers so "
                        "far are in this error's `answers`. To go on, pass them to audit or evaluate."
                    )
                    vars(failure)["answers"] = cache
                    raise failure from error
                advance(1, "")
        return [_located(cache[key], example) for key, example in zip(keys, examples, strict=True)]


def _text(returned: object) -> str:
    text = returned.get("answer") if isinstance(returned, Mapping) else getattr(returned, "text", returned)
    if not isinstance(text, str):
        raise TypeError(f'it must return text, or "" for no answer, and not a {type(returned).__name__}')
    return text.strip()


def _located(text: str, example: Example) -> Answer:
    """With the offsets at which the text first stands in the passage, if it does."""
    start = example.context.find(text) if text else -1
    answer = Answer(id=example.id, text=text, start=None, end=None, score=1.0)
    answer = answer if start < 0 else replace(answer, start=start, end=start + len(text))
    return replace(answer, n_best=(answer,) if text else ())
