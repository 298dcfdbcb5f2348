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
    """The caller's own function. `cache` keeps its answers, by a hash of its arguments."""

    kind = "function"
    _called = "a function"

    def __init__(self, function: Function, cache: Cache) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__), {}, [])
        self._function = function
        self._cache = cache

    def _caller(self, settings: Settings) -> Caller:
        return _FunctionCaller(self._function, self._cache, settings.max_calls)


class _FunctionCaller(Caller):
    def __init__(self, function: Function, cache: Cache, max_calls: int | None) -> None:
        super().__init__(max_calls)
        self._function = function
        self._cache = cache
        self._has_warned = False

    def replies(self, examples: Sequence[Example], label: str | None) -> list[Reply]:
        """Call the function for each example that the cache lacks, and add its answer there at once."""
        cache = {} if self._cache is None else self._cache
        keys = [_cache_key(example) for example in examples]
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
                    message = (
                        f"The reader failed on question {clipped(example.id)}, after {done:,} of "
                        f"{len(due):,} calls ({type(error).__name__}: {first_line(error)})."
                    )
                    if label:
                        message += _HOW_TO_GO_ON
                    failure = UpstreamFailed(message)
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
    """Take the answer from what the function returned, without any thinking that comes before it."""
    if text in example.context:  # It is "no answer" or a span, whose marks of thinking are only quoted.
        return Reply(text)
    answer = after_thinking(text)
    return Reply(answer, None if answer else "empty")


def _arguments(example: Example) -> tuple[str, str | list[str]]:
    """Return what the function is called with: the question, and the passage or the documents' texts."""
    if example.documents is None:
        return example.question, example.context
    return example.question, [document.text for document in example.documents]


def _cache_key(example: Example) -> str:
    return hashlib.sha256(json.dumps(_arguments(example)).encode()).hexdigest()


def _text(returned: object) -> str:
    """Read the text from a string, a mapping with "answer", or an object with `text`."""
    text = returned.get("answer") if isinstance(returned, Mapping) else getattr(returned, "text", returned)
    if not isinstance(text, str):
        raise TypeError(f'it must return text, or "" for no answer, and not a {type(returned).__name__}')
    return text.strip()
