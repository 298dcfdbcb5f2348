"""The errors that reach users."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class DebiasQAError(Exception):
    """A problem that the user can mend. The message gives the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """Shorten another library's error, to quote it in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def choices(given: str, known: Iterable[str]) -> str:
    """Say what could have been written in place of an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(given.lower(), names, n=1)
    guess = f"Did you mean '{close[0]}'? " if close else ""
    return f"{guess}Choose from: {', '.join(names) or '(nothing)'}."
