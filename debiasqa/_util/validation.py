"""Checking what users write: settings, plugin options, suites and stored files."""

from __future__ import annotations

import inspect
import logging
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_type_hints

import pydantic

from debiasqa._util.errors import BadInput, DebiasQAError, explaining_file_errors

M = TypeVar("M", bound=pydantic.BaseModel)
V = TypeVar("V")
P = ParamSpec("P")

_log = logging.getLogger("debiasqa")


def public(function: Callable[P, V]) -> Callable[P, V]:
    """Decorates each public function: its keywords get their declared types, and file errors an explanation.

    As in settings, "9" is read as 9, and None stands for "not given" where it has no meaning of its own.
    """

    @cache
    def adapters() -> dict[str, pydantic.TypeAdapter[Any]]:
        hints, parameters = get_type_hints(function), inspect.signature(function).parameters.values()
        names = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
        return {name: pydantic.TypeAdapter(hints[name]) for name in names if "Any" not in str(hints[name])}

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> V:
        defaults = function.__kwdefaults__ or {}
        for name in keywords.keys() & adapters().keys():
            try:
                value = adapters()[name].validate_python(keywords[name])
            except pydantic.ValidationError as error:
                if keywords[name] is not None or name not in defaults:
                    raise BadInput(_sentence(error, argument(name).format)) from error
                value = keywords[name] = defaults[name]
            keywords[name] = value if isinstance(value, int) else keywords[name]
        with explaining_file_errors():
            return function(*arguments, **keywords)

    return call


def validated(kind: type[M], values: object, subject: Callable[[str], str]) -> M:
    """Build a pydantic model, or raise its first fault as a sentence. `subject` names a dotted place."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        raise DebiasQAError(_sentence(error, subject)) from error


def _sentence(error: pydantic.ValidationError, subject: Callable[[str], str]) -> str:
    fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    predicate = {"missing": "is missing", "extra_forbidden": "is not known"}.get(
        fault["type"], f"cannot be {reprlib.repr(fault['input'])}: {reason}"
    )
    return f"{subject('.'.join(map(str, fault['loc'])))} {predicate}."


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
    values: dict[str, V] = {}
    for name, value in pairs:
        if values.get(name, value) != value:
            first, second = map(reprlib.repr, (values[name], value))
            _log.warning(
                "The %s %s is given twice, as %s and %s. The last is used.", what, name, first, second
            )
        values[name] = value
    return values


def warn_unused(given: Mapping[str, object], because: str) -> None:
    """`given` has, by argument, a true value for each one that the user set."""
    if unused := [argument(name) for name, value in given.items() if value]:
        _log.warning("%s %s no effect %s.", " and ".join(unused), "have" if unused[1:] else "has", because)
