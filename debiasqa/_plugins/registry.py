"""Building plugins with a user's options."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, TypeVar, get_args

from pydantic_core import to_jsonable_python

from debiasqa._plugins.base import Calibration, Plugin, PluginOptions, Tuning
from debiasqa._plugins.discovery import Origin, code_hash, find, installed, instance_of
from debiasqa._plugins.hooks import Hook, find_hooks
from debiasqa._plugins.record import PluginRecord
from debiasqa._plugins.role import Role, role_of
from debiasqa._plugins.specs import as_spec, name_of
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.plugin_errors import blaming
from debiasqa._util.validation import validated

T = TypeVar("T")


@dataclass(frozen=True)
class LoadedPlugin:
    """A plugin whose options and hooks have been checked, and which is ready to be called."""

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
        """Return the plugin's options as JSON values."""
        return self.plugin.options.model_dump(mode="json")

    @cached_property
    def code(self) -> str:
        """Return a hash of the plugin's source."""
        return code_hash(type(self.plugin), self.package)

    def record(self) -> PluginRecord:
        """Describe the plugin for a stored result."""
        request = self.calibration()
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
            defaults=_overridden_defaults(self.plugin.options),
            # A plugin may use any of these three names for a method of its own.
            title=title if isinstance(title, str) else "",
            cost=kind.cost if isinstance(kind.cost, str) else "",
            revision=kind.revision if isinstance(kind.revision, int) else 1,
        )

    def with_option(self, option: str, value: Any) -> LoadedPlugin:
        """Build a new plugin of the same class with one option changed. It is not yet set up."""
        origin = Origin(type(self.plugin), self.package, self.version)
        return _build(self.spec, origin, self.options, {option: value})

    def measured(self, value: object) -> None:
        """Set the option that the plugin measures to the value that its hook `measure` returned."""
        if value is None:
            raise DebiasQAError(f"Plugin '{self.name}' returned None from measure(), not its option's value.")
        self.plugin.options = self.with_option(self.plugin.measures, value).plugin.options

    def calibration(self) -> Calibration | None:
        """Return the plugin's request for a calibration pass, if it has one."""
        return self._request("calibration", Calibration)

    def tuning(self) -> Tuning | None:
        """Return the plugin's request to have an option chosen, if it has one."""
        request = self._request("tuning", Tuning)
        if request and len(request.values) == 0:
            raise DebiasQAError(f"Plugin '{self.name}' asks to tune {request.option}, but gives no value.")
        return request

    def _request(self, method: str, kind: type[T]) -> T | None:
        """Call one of the plugin's methods, and check the type of what it returns."""
        with blaming(self.name, f"failed in {method}()"):
            request = getattr(self.plugin, method)()
        if not request:
            return None
        if not isinstance(request, kind):
            raise DebiasQAError(
                f"Plugin '{self.name}' must return a {kind.__name__} or None from {method}()."
            )
        return request


def list_plugins() -> list[dict[str, Any]]:
    """Describe every installed plugin.

    Returns:
        One dict for each plugin, with its `name`, `package`, `version`, `summary`, `hooks`, `acts_in`,
            `options` and `forms`. A plugin that cannot be loaded has only `name` and `error`.

    Example:
        ```python
        for plugin in debiasqa.list_plugins():
            print(plugin["name"], plugin.get("error") or plugin["summary"])
        ```
    """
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
    """Build the plugin that `spec` names.

    Its options come from five places, and a later one overrides an earlier one:

    1. `defaults`, by "plugin.option": the defaults that a bundled plugin had when a run was stored.
    2. The first of `forms` that the plugin has.
    3. The options of the instance, if the user passed one.
    4. The options that were `saved` with a model.
    5. The user's `options`, which may choose a `form`.
    """
    origin = find(spec)
    values: dict[str, Any] = {}
    if defaults and origin.package == "debiasqa":
        for option in origin.kind.Options.model_fields:
            key = f"{name_of(spec)}.{option}"
            if key in defaults:
                values[option] = defaults[key]
    for form in forms:
        if form in origin.kind.forms:
            values.update(origin.kind.forms[form])
            break
    instance = instance_of(spec)
    if instance is not None:
        values.update(instance.options.model_dump(exclude_unset=True))
    values.update(saved or {})
    return _build(spec, origin, values, dict(options or {}))


def adopt(plugin: Plugin) -> LoadedPlugin:
    """Check an instance and use it as it is. `load` would make a copy."""
    spec = as_spec(plugin)
    return _checked(spec, find(spec), plugin)


def options_by_plugin(options: Mapping[str, Any], specs: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Turn `{"plugin.option": value}` into `{"plugin": {"option": value}}`, for the plugins in `specs`."""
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


def _build(spec: str, origin: Origin, values: dict[str, Any], given: dict[str, Any]) -> LoadedPlugin:
    """Make a plugin whose options are `values`, overridden by any form in `given` and then by the rest."""
    name, kind = name_of(spec), origin.kind
    form = given.pop("form", None)
    if form is not None:
        if str(form) not in kind.forms:
            raise DebiasQAError(f"Plugin '{name}' has no form '{form}'. {choices(str(form), kind.forms)}")
        values.update(kind.forms[form])
    with blaming(name, "failed in __init__"):
        options = _validate_options(name, kind, values | given)
        instance = instance_of(spec)
        if instance is None:
            plugin = kind(options)
        else:
            plugin = copy.deepcopy(instance)
            plugin.options = options
    return _checked(spec, origin, plugin)


def _validate_options(name: str, kind: type[Plugin], values: Mapping[str, Any]) -> PluginOptions:
    """Build a plugin's `Options`. The text "none" means None for an option that allows it."""
    fields = kind.Options.model_fields
    known = list(fields)
    if kind.forms:
        known.append("form")
    values = dict(values)
    for option, value in values.items():
        if option not in known:
            raise DebiasQAError(f"Plugin '{name}' has no option '{option}'. {choices(option, known)}")
        if value == "none" and type(None) in get_args(fields[option].annotation):
            values[option] = None

    def subject(place: str) -> str:
        if not place:
            return f"The options of '{name}'"
        option = place.partition(".")[0]
        return f"{name}.{option}"

    return validated(kind.Options, values, subject)


def _checked(spec: str, origin: Origin, plugin: Plugin) -> LoadedPlugin:
    """Find a plugin's hooks and role, and check that they fit what it declares."""
    name = name_of(spec)
    hooks = find_hooks(name, plugin)
    role = _role(name, plugin, hooks)
    loaded = LoadedPlugin(name, spec, origin.package, origin.version, plugin, hooks, role)
    calibration_parts = [loaded.calibration() is not None, "calibrate" in hooks, "calibrated" in hooks]
    if any(calibration_parts) and not all(calibration_parts):
        raise DebiasQAError(
            f"Plugin '{name}' must ask for a pass in calibration() and implement calibrate() and "
            "calibrated(): all three, or none."
        )
    if "measure" in hooks and plugin.measures not in plugin.Options.model_fields:
        raise DebiasQAError(
            f"Plugin '{name}' implements measure(), so `measures` must name one of its options."
        )
    return loaded


def _role(name: str, plugin: Plugin, hooks: Collection[str]) -> Role:
    """Return a plugin's role, or raise an error if it declares one in a way that would be ignored."""
    declared = type(plugin).acts_in
    if declared is None and "embed" in hooks and not getattr(plugin, "embeds_in_training", True):
        raise DebiasQAError(
            f"Plugin '{name}' sets embeds_in_training, which debiasqa does not read. Replace it with "
            'acts_in = "prediction", or with acts_in = "both" if the plugin also changes training.'
        )
    with blaming(name, "has no clear role"):
        return role_of(hooks, declared)


def _overridden_defaults(options: PluginOptions) -> dict[str, Any]:
    """Return the default of each option that has another value."""
    defaults = {}
    for option, field in type(options).model_fields.items():
        has_plain_default = not field.is_required() and field.default_factory is None
        if has_plain_default and field.default != getattr(options, option):
            defaults[option] = to_jsonable_python(field.default)
    return defaults


def _describe(loaded: LoadedPlugin) -> dict[str, Any]:
    """Return a plugin's entry in `list_plugins`."""
    kind = type(loaded.plugin)
    schema = kind.Options.model_json_schema()["properties"]
    return {
        "name": loaded.name,
        "package": loaded.package,
        "version": loaded.version,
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
