"""What the pages call a method.

A bundled plugin is described by its class, so that old and new results get the same name. A third party's
is described by its record in the result, because reading results must not run a third party's code.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any

from debiasqa._leaderboard.entries import Entry
from debiasqa._leaderboard.rows import PluginSummary
from debiasqa._plugins.record import PluginRecord

PAPER_FORM = "(paper's form)"

_PAPER_FORMS = ("paper", "authors")
"""The CF-EQA paper ran the first of these forms that a plugin has."""


@dataclass(frozen=True)
class Description:
    """What is known of a plugin."""

    title: str
    cost: str
    defaults: Mapping[str, Any]
    """The default values of its options."""
    forms: Mapping[str, Mapping[str, Any]]
    """For each form, the options in which it differs from the defaults. Forms with none are left out."""

    @property
    def paper_form(self) -> str | None:
        """Return the form that the CF-EQA paper ran, unless that is the default."""
        return next((form for form in _PAPER_FORMS if form in self.forms), None)


@cache
def bundled_plugin(name: str) -> Description | None:
    """Describe a plugin of debiasqa's own from its class, which imports torch. Return None for any other."""
    points = distribution("debiasqa").entry_points.select(group="debiasqa.plugins")
    if name not in points.names:
        return None
    plugin_class = points[name].load()
    defaults = plugin_class.Options().model_dump(mode="json")
    forms = {}
    for form, options in plugin_class.forms.items():
        changed = _changed(options, defaults)
        if changed:
            forms[form] = changed
    return Description(plugin_class.title, plugin_class.cost, defaults, forms)


def describe(plugin: PluginRecord) -> Description:
    bundled = bundled_plugin(plugin.name) if plugin.is_bundled else None
    if bundled:
        return bundled
    return Description(
        title=plugin.title or plugin.name,
        cost=plugin.cost or "not known",
        defaults=plugin.options | (plugin.defaults or {}),
        forms={},
    )


def summarize(plugin: PluginRecord) -> PluginSummary:
    description = describe(plugin)
    return PluginSummary(
        plugin.name, description.title, description.cost, needs_training=not plugin.role.is_inference
    )


def stored_name(entry: Entry) -> str:
    """Return the suite's name for the method, or else its plugins. An evaluated model keeps its own."""
    if entry.is_evaluated_model:
        return f"{entry.model} with {entry.plugin_list}" if entry.result.plugins else entry.model
    if entry.result.cell:
        return entry.result.cell.method
    return entry.plugin_list


def shown_name(entry: Entry, varied: Collection[str]) -> str:
    """Return the name for the pages: the plugins, and in brackets any options that are not the defaults.

    A plain list of plugins thus always means what `--plugins` runs, whatever a suite called the method.
    Only a name of the suite's own making is kept. The options in `varied` are left to their columns.
    """
    name = stored_name(entry)
    if entry.train is None or not _only_names_plugins(name, entry):
        return name

    plugin_list = name.partition(" ")[0]
    settings = []
    paper_settings = []
    for plugin in entry.result.plugins:
        settings += _settings(plugin, entry, varied)
        paper_form = describe(plugin).paper_form
        if paper_form and f"{plugin.name}.form" not in varied:
            paper_settings.append(f"{plugin.name}.form={paper_form}")

    if not settings:
        return plugin_list
    if settings == paper_settings:
        return f"{plugin_list} {PAPER_FORM}"
    return f"{plugin_list} ({' '.join(settings)})"


def published_name(plugin_list: str) -> str:
    """Return the name of a row of the CF-EQA paper, which is that of a run with the same options."""
    descriptions = [bundled_plugin(name) for name in plugin_list.split(",")]
    if any(description and description.paper_form for description in descriptions):
        return f"{plugin_list} {PAPER_FORM}"
    return plugin_list


def _only_names_plugins(name: str, entry: Entry) -> bool:
    """Tell whether a name is just the run's plugins, perhaps with a form, such as "lm,cfeqa authors"."""
    plugin_list, _, suffix = name.partition(" ")
    known_suffixes = {"", "default"}
    for plugin in entry.result.plugins:
        known_suffixes.update(describe(plugin).forms)
    return suffix in known_suffixes and set(plugin_list.split(",")) == set(entry.plugin_list.split(","))


def _settings(plugin: PluginRecord, entry: Entry, varied: Collection[str]) -> list[str]:
    """List the `--set` values that, with those in `varied`, give a plugin the options that were asked for."""
    description = describe(plugin)
    tuned = {tuned.option: tuned.asked for tuned in entry.result.tuned}
    asked = {option: tuned.get(f"{plugin.name}.{option}", value) for option, value in plugin.options.items()}

    def unvaried(options: Mapping[str, Any]) -> dict[str, Any]:
        return {option: value for option, value in options.items() if f"{plugin.name}.{option}" not in varied}

    changed = unvaried(_changed(asked, description.defaults))
    for form, options in description.forms.items():
        if changed and unvaried(options) == changed:
            return [] if f"{plugin.name}.form" in varied else [f"{plugin.name}.form={form}"]
    keys = [f"{plugin.name}.{option}" for option in changed]
    return [f"{key}={entry.options[key]}" for key in keys]


def _changed(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that have a default, and another value."""
    return {name: value for name, value in options.items() if name in defaults and value != defaults[name]}
