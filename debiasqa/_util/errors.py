"""The errors that reach users."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_QUOTED = 300
"""The most characters of another library's message that one of ours repeats."""
_OUT_OF_MEMORY = ("out of memory", "_STATUS_ALLOC_FAILED", "can't allocate")


class DebiasQAError(Exception):
    """A problem that the user can mend. The message gives the cause and the remedy.

    Example:
        ```python
        try:
            debiasqa.score("dev.json", "predictions.json")
        except debiasqa.DebiasQAError as error:
            print(error)
        ```
    """


class BadInput(DebiasQAError, ValueError):
    """A bad question, passage or option in one call. Code written for transformers expects a ValueError."""


class TooLarge(BadInput):
    """A request past one of the server's limits."""


class BudgetSpent(DebiasQAError):
    """A function or a language model would be called more often than `max_calls` allows."""


class UpstreamFailed(DebiasQAError):
    """A language model's server, or a function that answers, failed or took too long."""


class RepliesFailed(UpstreamFailed):
    """Too many replies held no answer, because they were refused, empty or the like."""


def first_line(error: BaseException) -> str:
    """Shorten another library's error, to quote it in one of ours."""
    lines = str(error).strip().splitlines()
    return clipped(lines[0], _QUOTED) if lines else type(error).__name__


def clipped(text: str, length: int = 80) -> str:
    """Cut a text at `length` characters, and mark the cut with three dots."""
    return text if len(text) <= length else f"{text[:length]}..."


def some(ids: Sequence[str]) -> str:
    """List the first five ids for a message."""
    shown = [clipped(id_) for id_ in ids[:5]]
    if len(ids) > 5:
        shown.append("...")
    return ", ".join(shown)


def choices(given: str, known: Iterable[str]) -> str:
    """Say what could have been written in place of an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(given.lower(), names, n=1)
    guess = f"Did you mean '{close[0]}'? " if close else ""
    return f"{guess}Choose from: {', '.join(names) or '(nothing)'}."


def optional(package: str, extra: str) -> Any:
    """Import a package that an extra brings."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise DebiasQAError(f'This needs {package}. From a clone, run: pip install ".[{extra}]"') from error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, and then those that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether memory ran out. torch, the CUDA driver, cuBLAS and cuDNN word it differently."""
    if isinstance(error, MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)


@contextmanager
def explaining_file_errors() -> Iterator[None]:
    """Turn an operating system's error about a file into a `DebiasQAError` that names the file."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise DebiasQAError(
            f"Cannot use {clipped(str(error.filename), _QUOTED)}: {error.strerror}. "
            "Check the path and its permissions."
        ) from error
