"""Checking what users write: settings, plugin options, suites and stored files."""

from __future__ import annotations

import inspect
import logging
import reprlib
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_type_hints

import pydantic

from debiasqa._util.errors import BadInput, DebiasQAError, explaining_file_errors

M = TypeVar("M", bound=pydantic.BaseModel)
V = TypeVar("V")
P = ParamSpec("P")

_log = logging.getLogger("debiasqa")


def public(function: Callable[P, V]) -> Callable[P, V]:
    """Decorate a public function: check the types of its keywords, and explain its file errors.

    As in settings, "9" is read as 9, and None stands for "not given" where it has no meaning of its own.
    """

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> V:
        adapters = _keyword_adapters(function)
        defaults = function.__kwdefaults__ or {}
        for name in keywords.keys() & adapters.keys():
            try:
                checked = adapters[name].validate_python(keywords[name])
            except pydantic.ValidationError as error:
                if keywords[name] is None and name in defaults:
                    keywords[name] = defaults[name]
                    continue
                raise BadInput(_first_fault(error, argument(name))) from error
            # Only whole numbers and booleans are converted. pydantic would copy a caller's mapping.
            if isinstance(checked, int):
                keywords[name] = checked
        with explaining_file_errors():
            return function(*arguments, **keywords)

    return call


@cache
def _keyword_adapters(function: Callable[..., Any]) -> dict[str, pydantic.TypeAdapter[Any]]:
    """Return a validator for each keyword-only argument whose type has no `Any` in it."""
    hints = get_type_hints(function)
    adapters = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "Any" not in str(hints[name]):
            adapters[name] = pydantic.TypeAdapter(hints[name])
    return adapters


def validated(kind: type[M], values: object, subject: Callable[[str], str]) -> M:
    """Build a pydantic model, or raise its first fault as a sentence.

    `subject` turns the fault's place, such as "options.alpha", into the subject of that sentence.
    """
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        place = ".".join(str(step) for step in error.errors()[0]["loc"])
        raise DebiasQAError(_first_fault(error, subject(place))) from error


def _first_fault(error: pydantic.ValidationError, subject: str) -> str:
    """Put pydantic's first complaint as a sentence about `subject`."""
    fault = error.errors()[0]
    if fault["type"] == "missing":
        return f"{subject} is missing."
    if fault["type"] == "extra_forbidden":
        return f"{subject} is not known."
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{subject} cannot be {reprlib.repr(fault['input'])}: {reason}."


def argument(place: str) -> str:
    """Name a keyword argument as messages do, in backticks. The command line turns that into its flag."""
    return f"`{place.partition('.')[0]}`"


def refuse_boolean_as_number(value: object, validate: pydantic.ValidatorFunctionWrapHandler) -> object:
    """Validate a field, but do not read true as 1. pydantic's strict mode would also refuse "1e-4"."""
    checked = validate(value)
    if isinstance(value, bool) and type(checked) in (int, float):
        raise ValueError("It takes a number")
    return checked


def warn_unused(given: Mapping[str, object], because: str) -> None:
    """Warn that arguments have no effect. `given` has a true value for each one that the user set."""
    unused = [argument(name) for name, value in given.items() if value]
    if unused:
        verb = "has" if len(unused) == 1 else "have"
        _log.warning("%s %s no effect %s.", " and ".join(unused), verb, because)
