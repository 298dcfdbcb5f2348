"""Building plugins with a user's options, and checking their hooks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import pluggy
import pydantic

from debiasqa import hookspecs
from debiasqa._errors import DebiasQAError, choices, first_line
from debiasqa._plugins.base import Plugin
from debiasqa._plugins.discovery import find, installed, name_of


class Hook(NamedTuple):
    function: Callable[..., Any]
    argnames: tuple[str, ...]


@dataclass(frozen=True)
class Loaded:
    """A plugin, ready to be called."""

    name: str
    spec: str
    """How to load it again: its name, or `path/to/file.py:Class`."""
    package: str
    version: str
    plugin: Plugin
    hooks: dict[str, Hook]

    @property
    def options(self) -> dict[str, Any]:
        return self.plugin.options.model_dump(mode="json")

    @property
    def trains(self) -> bool:
        """Whether a model trained with this plugin can differ from one trained without it."""
        shaping = {"examples", "logits", "loss", *(["embed"] if self.plugin.embeds_in_training else [])}
        return "inference" not in self.hooks or not shaping.isdisjoint(self.hooks)


def list_plugins() -> list[dict[str, Any]]:
    """Describe every installed plugin. One that cannot be loaded has an `error` in place of its details."""
    described: list[dict[str, Any]] = []
    for name in installed():
        try:
            described.append(_describe(load(name)))
        except DebiasQAError as error:
            described.append({"name": name, "error": str(error)})
    return described


def load(
    spec: str,
    options: Mapping[str, Any] | None = None,
    *,
    saved: Mapping[str, Any] | None = None,
    forms: Sequence[str] = (),
) -> Loaded:
    """Build a plugin. `options` win over `saved` ones, and those over the first of `forms` that it has."""
    found = find(spec)
    name, kind = name_of(spec), found.kind
    given = dict(options or {})
    values = dict(next((kind.forms[form] for form in forms if form in kind.forms), {})) | dict(saved or {})
    if (form := given.pop("form", None)) is not None:
        if str(form) not in kind.forms:
            raise DebiasQAError(f"Plugin '{name}' has no form '{form}'. {choices(str(form), kind.forms)}")
        values |= kind.forms[form]
    checked = _validate(name, kind, values | given)
    try:
        plugin = kind(checked)
    except Exception as error:
        raise DebiasQAError(f"Plugin '{name}' failed in __init__: {first_line(error)}") from error
    return Loaded(name, spec, found.package, found.version, plugin, _hooks(name, plugin))


def options_by_plugin(options: Mapping[str, Any], specs: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Sort `{"plugin.option": value}` by plugin name, for the plugins in `specs`."""
    names = [name_of(spec) for spec in specs]
    if len(set(names)) < len(names):
        raise DebiasQAError(f"Two of the plugins {', '.join(specs)} have the same name. Rename a class.")
    grouped: dict[str, dict[str, Any]] = {name: {} for name in names}
    for key, value in options.items():
        name, _, option = key.rpartition(".")
        if not name:
            raise DebiasQAError(f"The option '{key}' names no plugin. Write it as PLUGIN.{key}.")
        if name not in grouped:
            raise DebiasQAError(
                f"The option '{key}' is for '{name}', which is not among the plugins in use "
                f"({', '.join(names) or 'none'}). Add it to --plugins, or leave the option out."
            )
        grouped[name][option] = value
    return grouped


def _validate(name: str, kind: type[Plugin], values: Mapping[str, Any]) -> Any:
    known = [*kind.Options.model_fields, *(["form"] if kind.forms else [])]
    for option in values:
        if option not in known:
            raise DebiasQAError(f"Plugin '{name}' has no option '{option}'. {choices(option, known)}")
    unset = {
        option: None
        for option, value in values.items()
        if value == "none" and type(None) in get_args(kind.Options.model_fields[option].annotation)
    }
    try:
        return kind.Options.model_validate({**values, **unset})
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        subject = f"{name}.{fault['loc'][0]}" if fault["loc"] else f"The options of '{name}'"
        given = f" cannot be {fault['input']!r}" if fault["loc"] and fault["type"] != "missing" else ""
        raise DebiasQAError(f"{subject}{given}: {fault['msg'].removeprefix('Value error, ')}.") from error


def _hooks(name: str, plugin: Plugin) -> dict[str, Hook]:
    """Have pluggy find and check the hooks. It cannot chain them, so `Stack` makes the calls."""
    manager = pluggy.PluginManager("debiasqa")
    manager.add_hookspecs(hookspecs)
    try:
        manager.register(plugin, name)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise DebiasQAError(
            f"Plugin '{name}' does not match debiasqa.hookspecs: {' '.join(str(error).split())}"
        ) from error
    hooks = {}
    for hook in hookspecs.__all__:
        found = getattr(manager.hook, hook).get_hookimpls()
        if not found and inspect.isroutine(getattr(plugin, hook, None)):
            raise DebiasQAError(f"Plugin '{name}' defines {hook}() but does not mark it with @hookimpl.")
        if len(found) > 1 or any(impl.wrapper or impl.hookwrapper for impl in found):
            raise DebiasQAError(f"Plugin '{name}' must implement {hook}() as one plain method.")
        if found:
            hooks[hook] = Hook(found[0].function, found[0].argnames)
    if not hooks:
        raise DebiasQAError(f"Plugin '{name}' implements no hook, so it would do nothing.")
    if len({"calibrate" in hooks, "calibrated" in hooks, plugin.calibration() is not None}) > 1:
        raise DebiasQAError(
            f"Plugin '{name}' must ask for a pass in calibration() and implement calibrate() and "
            "calibrated(): all three, or none."
        )
    return hooks


def _describe(loaded: Loaded) -> dict[str, Any]:
    kind = type(loaded.plugin)
    schema = kind.Options.model_json_schema()["properties"]
    return {
        "name": loaded.name,
        "package": loaded.package,
        "version": loaded.version,
        "interface": kind.interface,
        "summary": (kind.__doc__ or "").strip().partition("\n")[0],
        "hooks": list(loaded.hooks),
        "options": {
            option: {
                "default": default,
                "choices": schema[option].get("enum"),
                "description": " ".join(schema[option].get("description", "").split()),
            }
            for option, default in loaded.options.items()
        },
        "forms": {form: dict(values) for form, values in kind.forms.items()},
    }
