"""Building plugins with a user's options, and checking their hooks."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, get_args

import pluggy
from pydantic_core import to_jsonable_python

from debiasqa import hookspecs
from debiasqa._plugins.base import Calibration, Plugin, Tuning
from debiasqa._plugins.discovery import Origin, code_hash, find, installed, instance_of, name_of
from debiasqa._plugins.record import PluginRecord
from debiasqa._plugins.role import Role, role_of
from debiasqa._plugins.specs import as_spec
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.plugin_errors import blaming
from debiasqa._util.validation import validated

T = TypeVar("T")

_SINCE = {"prepare": 2, "targets": 2, "views": 2, "measure": 4, "orders": 4, "step": 4, "tally": 4}
"""The interface that brought a hook. An older plugin may have an ordinary method of that name."""


class Hook(NamedTuple):
    function: Callable[..., Any]
    argnames: tuple[str, ...]
    keywords: tuple[str, ...]
    """The hook's arguments that have a default here, or are keyword-only. pluggy would not pass them."""
    rank: int
    """-1 for `tryfirst`, 1 for `trylast`, and otherwise 0."""


@dataclass(frozen=True)
class LoadedPlugin:
    """A plugin, ready to be called."""

    name: str
    spec: str
    """How to load it again: its name, or `path/to/file.py:Class`."""
    package: str
    version: str
    plugin: Plugin
    hooks: dict[str, Hook]
    role: Role

    @property
    def options(self) -> dict[str, Any]:
        return self.plugin.options.model_dump(mode="json")

    @cached_property
    def code(self) -> str:
        return code_hash(type(self.plugin), self.package)

    def record(self) -> PluginRecord:
        request, options = self.calibration(), self.plugin.options
        kind = type(self.plugin)
        # A subclass is another method, so it does not inherit a title.
        title = vars(kind).get("title")
        return PluginRecord(
            name=self.name,
            package=self.package,
            version=self.version,
            hooks=list(self.hooks),
            options=self.options,
            calibration=asdict(request) if request else None,
            acts_in=self.role.acts_in,
            code=self.code,
            # A plugin may use any of these three names for a method of its own.
            title=title if isinstance(title, str) else "",
            cost=kind.cost if isinstance(kind.cost, str) else "",
            revision=kind.revision if isinstance(kind.revision, int) else 1,
            defaults={
                option: to_jsonable_python(field.default)
                for option, field in type(options).model_fields.items()
                if not (field.is_required() or field.default_factory)
                and field.default != getattr(options, option)
            },
        )

    def with_option(self, option: str, value: Any) -> LoadedPlugin:
        """A new plugin of the same class, not yet set up."""
        origin = Origin(type(self.plugin), self.package, self.version)
        return _build(self.spec, origin, self.options, {option: value})

    def measured(self, value: object) -> None:
        """Give the plugin the value that its hook `measure` returned."""
        if value is None:
            raise DebiasQAError(f"Plugin '{self.name}' returned None from measure(), not its option's value.")
        self.plugin.options = self.with_option(self.plugin.measures, value).plugin.options

    def calibration(self) -> Calibration | None:
        return self._request("calibration", Calibration)

    def tuning(self) -> Tuning | None:
        request = self._request("tuning", Tuning)
        if request and not len(request.values):
            raise DebiasQAError(f"Plugin '{self.name}' asks to tune {request.option}, but gives no value.")
        return request

    def _request(self, method: str, kind: type[T]) -> T | None:
        with blaming(self.name, f"failed in {method}()"):
            request = getattr(self.plugin, method)()
        if request and not isinstance(request, kind):
            raise DebiasQAError(
                f"Plugin '{self.name}' must return a {kind.__name__} or None from {method}()."
            )
        return request or None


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
    defaults: Mapping[str, Any] | None = None,
) -> LoadedPlugin:
    """Build a plugin. `options` win over `saved` ones, and those over the first of `forms` that it has."""
    origin = find(spec)
    preset = next((origin.kind.forms[form] for form in forms if form in origin.kind.forms), {})
    of_instance = (
        instance.options.model_dump(exclude_unset=True) if (instance := instance_of(spec)) is not None else {}
    )
    keys = {option: f"{name_of(spec)}.{option}" for option in origin.kind.Options.model_fields}
    earlier = {option: defaults[key] for option, key in keys.items() if defaults and key in defaults}
    return _build(
        spec,
        origin,
        {**(earlier if origin.package == "debiasqa" else {}), **preset, **of_instance, **(saved or {})},
        dict(options or {}),
    )


def _build(spec: str, origin: Origin, values: dict[str, Any], given: dict[str, Any]) -> LoadedPlugin:
    name, kind = name_of(spec), origin.kind
    if (form := given.pop("form", None)) is not None:
        if str(form) not in kind.forms:
            raise DebiasQAError(f"Plugin '{name}' has no form '{form}'. {choices(str(form), kind.forms)}")
        values |= kind.forms[form]
    with blaming(name, "failed in __init__"):
        options = _validate(name, kind, values | given)
        if (plugin := copy.deepcopy(instance_of(spec))) is None:
            plugin = kind(options)
        else:
            plugin.options = options
    return _loaded(spec, origin, plugin)


def adopt(plugin: Plugin) -> LoadedPlugin:
    """The instance itself, where `load` makes a copy."""
    spec = as_spec(plugin)
    return _loaded(spec, find(spec), plugin)


def _loaded(spec: str, origin: Origin, plugin: Plugin) -> LoadedPlugin:
    name, kind = name_of(spec), origin.kind
    hooks = _hooks(name, plugin)
    with blaming(name, "has no clear role"):
        role = role_of(hooks, kind.acts_in if kind.interface > 1 else None, plugin.embeds_in_training)
    loaded = LoadedPlugin(name, spec, origin.package, origin.version, plugin, hooks, role)
    if len({"calibrate" in hooks, "calibrated" in hooks, loaded.calibration() is not None}) > 1:
        raise DebiasQAError(
            f"Plugin '{name}' must ask for a pass in calibration() and implement calibrate() and "
            "calibrated(): all three, or none."
        )
    if "measure" in hooks and plugin.measures not in kind.Options.model_fields:
        raise DebiasQAError(
            f"Plugin '{name}' implements measure(), so `measures` must name one of its options."
        )
    return loaded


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
                f"({', '.join(names) or 'none'}). Add it to `plugins`, or leave the option out."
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

    def subject(option: str) -> str:
        return f"{name}.{option.partition('.')[0]}" if option else f"The options of '{name}'"

    return validated(kind.Options, {**values, **unset}, subject)


def _hooks(name: str, plugin: Plugin) -> dict[str, Hook]:
    """Have pluggy find and check the hooks. It cannot chain them, so `PluginStack` makes the calls."""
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
        impls = getattr(manager.hook, hook).get_hookimpls()
        is_known = plugin.interface >= _SINCE.get(hook, 1)
        if not impls and is_known and inspect.isroutine(getattr(plugin, hook, None)):
            raise DebiasQAError(f"Plugin '{name}' defines {hook}() but does not mark it with @hookimpl.")
        if len(impls) > 1 or any(impl.wrapper or impl.hookwrapper for impl in impls):
            raise DebiasQAError(f"Plugin '{name}' must implement {hook}() as one plain method.")
        if impls:
            [impl] = impls
            offered = inspect.signature(getattr(hookspecs, hook)).parameters
            named = inspect.signature(impl.function).parameters
            keywords = tuple(name for name in offered if name in named and name not in impl.argnames)
            hooks[hook] = Hook(impl.function, impl.argnames, keywords, impl.trylast - impl.tryfirst)
    if not hooks:
        raise DebiasQAError(f"Plugin '{name}' implements no hook, so it would do nothing.")
    return hooks


def _describe(loaded: LoadedPlugin) -> dict[str, Any]:
    kind = type(loaded.plugin)
    schema = kind.Options.model_json_schema()["properties"]
    return {
        "name": loaded.name,
        "package": loaded.package,
        "version": loaded.version,
        "interface": kind.interface,
        "summary": (kind.__doc__ or "").strip().partition("\n")[0],
        "hooks": list(loaded.hooks),
        "acts_in": loaded.role.acts_in,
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
