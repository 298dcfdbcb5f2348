"""A reader that is any function from a question and a passage, or a list of passages, to text."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from debiasqa._data.example import Example
from debiasqa._readers.reader import Reply
from debiasqa._readers.text import Caller, TextModel
from debiasqa._readers.thinking import after_thinking
from debiasqa._store.settings import Settings
from debiasqa._util.errors import UpstreamFailed, clipped, first_line
from debiasqa._util.progress import progress

_log = logging.getLogger("debiasqa")

_HOW_TO_GO_ON = " Its answers so far are in this error's `answers`. To go on, pass them to audit or evaluate."

Function = Callable[[str, Any], Any]
Cache = MutableMapping[str, str] | None


class FunctionModel(TextModel):
    kind, _called = "function", "a function"

    def __init__(self, function: Function, cache: Cache) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__), {}, [])
        self._function, self._cache = function, cache

    def _caller(self, settings: Settings) -> Caller:
        return _FunctionCaller(self._function, self._cache, settings.max_calls)


class _FunctionCaller(Caller):
    def __init__(self, function: Function, cache: Cache, max_calls: int | None) -> None:
        super().__init__(max_calls)
        self._function, self._cache, self._has_warned = function, cache, False

    def replies(self, examples: Sequence[Example], label: str | None) -> list[Reply]:
        """Call the function for each example that the cache lacks, and add its answer there at once."""
        cache = {} if self._cache is None else self._cache
        keys = [hashlib.sha256(json.dumps(_arguments(e)).encode()).hexdigest() for e in examples]
        due = {key: example for key, example in zip(keys, examples, strict=True) if key not in cache}
        self._allow(len(due), label)
        with progress(label, len(due), unit="calls") as advance:
            for done, (key, example) in enumerate(due.items()):
                try:
                    cache[key] = self._ask(example)
                except KeyboardInterrupt as stop:
                    vars(stop)["answers"] = cache
                    raise
                except Exception as error:
                    failure = UpstreamFailed(
                        f"The reader failed on question {clipped(example.id)}, after {done:,} of "
                        f"{len(due):,} calls ({type(error).__name__}: {first_line(error)})."
                        + (_HOW_TO_GO_ON if label else "")
                    )
                    vars(failure)["answers"] = cache
                    raise failure from error
                advance(1, "")
        return [_reply(cache[key], example) for key, example in zip(keys, examples, strict=True)]

    def _ask(self, example: Example) -> str:
        try:
            return _text(self._function(*_arguments(example)))
        except Exception:
            if example.documents != ():  # The audit asks without documents, which few functions expect.
                raise
            if not self._has_warned:
                _log.warning("The reader fails on an empty list of documents, which counts as no answer.")
            self._has_warned = True
            return ""


def _reply(text: str, example: Example) -> Reply:
    if text in example.context:  # It is "no answer" or a span, whose marks of thinking are only quoted.
        return Reply(text)
    answer = after_thinking(text)
    return Reply(answer, None if answer else "empty")


def _arguments(example: Example) -> tuple[str, str | list[str]]:
    documents = example.documents
    return example.question, example.context if documents is None else [d.text for d in documents]


def _text(returned: object) -> str:
    text = returned.get("answer") if isinstance(returned, Mapping) else getattr(returned, "text", returned)
    if not isinstance(text, str):
        raise TypeError(f'it must return text, or "" for no answer, and not a {type(returned).__name__}')
    return text.strip()
