"""Showing each of a function's `**settings` in `help()` and `inspect.signature`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints

from debiasqa._api import keywords
from debiasqa._store.settings import AnswerSettings, EvaluateSettings, RunSettings, Settings
from debiasqa._util.validation import public

P = ParamSpec("P")
V = TypeVar("V")

WRAP_DEFAULTS = {"epochs": 1}
"""The defaults in which `wrap` differs from `run`."""

_SETTINGS_BY_KEYWORDS: dict[type, type[Settings]] = {
    keywords.RunKeywords: RunSettings,
    keywords.WrapKeywords: RunSettings,
    keywords.EvaluateKeywords: EvaluateSettings,
    keywords.AnswerKeywords: AnswerSettings,
    keywords.ModelKeywords: Settings,
}
_AFTER_THE_ARGUMENTS = re.compile(r"^(?=(Returns|Raises|Example):$)", re.MULTILINE)


@dataclass(frozen=True)
class Keyword:
    """One setting, as a public function takes it."""

    name: str
    annotation: str
    default: Any
    description: str


def settings_of(function: Callable[..., Any]) -> list[Keyword]:
    """List the settings that a public function or class takes as `**settings`. Most take none."""
    if inspect.isclass(function):
        function = function.__init__
    if "settings" not in getattr(function, "__annotations__", {}):
        return []
    [typed] = get_args(get_type_hints(function)["settings"])  # Such as Unpack[RunKeywords].
    kind = _SETTINGS_BY_KEYWORDS[typed]
    own_defaults = WRAP_DEFAULTS if typed is keywords.WrapKeywords else {}
    found = []
    for name, field in kind.model_fields.items():
        if name in typed.__annotations__:
            annotation = typed.__annotations__[name].__forward_arg__
            default = own_defaults.get(name, field.get_default())
            found.append(Keyword(name, annotation, default, kind.describe(name)))
    return found


def public_with_settings(function: Callable[P, V]) -> Callable[P, V]:
    """Decorate as `public` does, and list the function's `**settings` in its signature and its docstring."""
    settings = settings_of(function)
    decorated = public(function)
    decorated.__signature__ = _signature(function, settings)  # type: ignore[attr-defined]
    decorated.__doc__ = _docstring(function, settings)
    return decorated


def _signature(function: Callable[..., Any], settings: list[Keyword]) -> inspect.Signature:
    """Return the function's signature, with one keyword for each setting in place of `**settings`."""
    signature = inspect.signature(function)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "settings"]
    for setting in settings:
        parameter = inspect.Parameter(
            setting.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=setting.default,
            annotation=setting.annotation,
        )
        parameters.append(parameter)
    return signature.replace(parameters=parameters)


def _docstring(function: Callable[..., Any], settings: list[Keyword]) -> str:
    """Return the function's docstring, with a section on the settings after its own arguments."""
    lines = ["Keyword Args:"]
    for setting in settings:
        lines.append(f"    {setting.name} (default {setting.default!r}): {setting.description}")
    section = "\n".join(lines)
    docstring = inspect.getdoc(function) or ""
    later = _AFTER_THE_ARGUMENTS.search(docstring)
    if later is None:
        return f"{docstring}\n\n{section}"
    return f"{docstring[: later.start()]}{section}\n\n{docstring[later.start() :]}"
