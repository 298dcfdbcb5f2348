"""Checking what users write: settings, plugin options, suites and stored files."""

from __future__ import annotations

import logging
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import pydantic

from debiasqa._errors import DebiasQAError

M = TypeVar("M", bound=pydantic.BaseModel)
V = TypeVar("V")

_log = logging.getLogger("debiasqa")


def validated(kind: type[M], values: object, subject: Callable[[str], str]) -> M:
    """Build a pydantic model, or raise its first fault as a sentence. `subject` names a dotted place."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        predicate = {"missing": "is missing", "extra_forbidden": "is not known"}.get(
            fault["type"], f"cannot be {reprlib.repr(fault['input'])}: {reason}"
        )
        raise DebiasQAError(f"{subject('.'.join(map(str, fault['loc'])))} {predicate}.") from error


def argument(place: str) -> str:
    """How a message names a keyword argument. The command line turns that into its flag."""
    return f"`{place.partition('.')[0]}`"


def check_booleans(given: Mapping[str, Any], read: pydantic.BaseModel, subject: Callable[[str], str]) -> None:
    """pydantic reads true as 1. As a count or a seed that may be meant, and as a rate it is a slip."""
    for name, value in given.items():
        number = getattr(read, name, value)
        if isinstance(value, bool) and type(number) in (int, float):
            if value and isinstance(number, float):
                raise DebiasQAError(f"{subject(name)} cannot be true: it takes a number.")
            _log.warning("%s takes a number, so %s is read as %s.", subject(name), str(value).lower(), number)


def last_wins(pairs: Iterable[tuple[str, V]], what: str) -> dict[str, V]:
    """Like `dict`, with a warning for each name that has two values."""
    found: dict[str, V] = {}
    for name, value in pairs:
        if found.get(name, value) != value:
            first, second = map(reprlib.repr, (found[name], value))
            _log.warning(
                "The %s %s is given twice, as %s and %s. The last is used.", what, name, first, second
            )
        found[name] = value
    return found


def warn_unused(given: Mapping[str, object], because: str) -> None:
    """`given` has, by argument, a true value for each one that the user set."""
    if unused := [argument(name) for name, value in given.items() if value]:
        _log.warning("%s %s no effect %s.", " and ".join(unused), "have" if unused[1:] else "has", because)
