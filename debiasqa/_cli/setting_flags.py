"""Making flags from the settings. Each takes its name, type and help from a field in `_store/settings.py`.

A flag that is not given passes None, so that the preset, the saved model or the default decides.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click

from debiasqa._cli.options import callback, join_plugins, parse_pairs
from debiasqa._store.settings import PRESETS, EvaluateSettings, Settings, Use

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_METAVARS = {
    "calibrate": "SRC",
    "columns": "FIELD=NAME,...",
    "device": "DEVICE",
    "encoding": "NAME",
    "eval": "SRC",
    "fields": "NAME[=QUESTION]",
    "fit_confidence": "SRC",
    "language": "CODE",
    "model": "MODEL",
    "options": "PLUGIN.OPTION=VALUE",
    "plugins": "A,B",
    "preset": "|".join(sorted(PRESETS)),
    "prompt": "FILE",
    "request": "JSON",
    "scorer": "NAME",
    "shortcut": "NAME",
    "sweep": "PLUGIN.OPTION=VALUES",
    "timeout": "SECONDS",
    "track": "NAME",
    "train": "SRC",
    "validation": "SRC",
}
"""What stands for a flag's value in the help, where that says more than the name of its type."""
_SPELLINGS = {"fields": "--field", "options": "--set"}


def setting_flags(*names: str, kind: type[Settings] = EvaluateSettings) -> Decorator:
    """Return a decorator that gives a command a flag for each of these settings, in this order."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = _flag(kind, name)(command)
        return command

    return decorate


def all_setting_flags(
    kind: type[Settings], *, first: Sequence[str] = (), without: Sequence[str] = ()
) -> Decorator:
    """Return a decorator that gives a command a flag for every setting. The help lists `first` at the top."""
    others = [name for name in kind.model_fields if name not in first and name not in without]
    return setting_flags(*first, *others, kind=kind)


def _flag(kind: type[Settings], name: str) -> Decorator:
    dashed = name.replace("_", "-")
    spelling = _SPELLINGS.get(name, f"--{dashed}")
    value_type = _bare_type(kind.model_fields[name].annotation)
    if value_type is bool:
        spelling += f"/--no-{dashed}"
    parsing = _parsing(name, value_type)
    text = kind.describe(name) + _default_note(kind, name)
    if parsing.get("multiple"):
        text += " Repeatable."
    return click.option(spelling, name, metavar=_METAVARS.get(name), help=text, **parsing)


def _bare_type(annotation: Any) -> Any:
    """Strip None and pydantic's constraints from a type: `PositiveInt | None` becomes `int`."""
    if get_origin(annotation) in (Union, UnionType):
        [annotation] = [member for member in get_args(annotation) if member is not NoneType]
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[0]
    return annotation


def _parsing(name: str, value_type: Any) -> dict[str, Any]:
    """Return the arguments of `click.option` that say how a flag's text is read."""
    if name == "plugins":
        return {"multiple": True, "callback": callback(join_plugins)}
    if name == "options":
        return {"multiple": True, "callback": callback(_parse_options)}
    if name == "columns":
        return {"callback": callback(_parse_columns)}
    if value_type is bool:
        return {"default": None}
    if get_origin(value_type) is Literal:
        return {"type": click.Choice(get_args(value_type))}
    if get_origin(value_type) is list or name == "fields":
        return {"multiple": True, "callback": callback(lambda items: list(items) or None)}
    if get_origin(value_type) is dict:
        return {"callback": callback(_parse_json)}
    return {"type": value_type}


def _default_note(kind: type[Settings], name: str) -> str:
    """Return the sentence of a flag's help that gives its default, if there is one to give."""
    default = kind.model_fields[name].default
    if default is None or isinstance(default, list | dict):
        return ""
    if isinstance(default, bool):
        return " Default: on." if default else " Default: off."
    shown = f"{default:g}" if isinstance(default, float) else default
    if name in kind.named(Use.INHERITED):
        return f" Default: {shown}, or a saved model's own."
    return f" Default: {shown}."


def _parse_options(items: Sequence[str]) -> dict[str, str] | None:
    return parse_pairs(items, "plugin.option=1.5")


def _parse_columns(text: str | None) -> dict[str, str] | None:
    if not text:
        return None
    return parse_pairs(text.split(","), "context=Passage")


def _parse_json(text: str | None) -> object:
    if text is None:
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise click.BadParameter("""It must be JSON, such as '{"temperature": 1}'.""") from None
