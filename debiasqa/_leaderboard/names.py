"""What the pages call a method. The bundled plugins are described in a file, as loading them needs torch."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from debiasqa._leaderboard.entries import Entry
from debiasqa._plugins.record import PluginRecord
from debiasqa._util.bundled import suites_folder

PAPER_FORM = " (paper's form)"


@dataclass(frozen=True)
class Description:
    title: str
    cost: str = ""
    """The work that it adds to a plain run."""
    default: Mapping[str, Any] = field(default_factory=dict)
    """The options in which its forms differ, as they are today."""
    forms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """How each differs from the default."""
    paper: str | None = None
    """The form that the CF-EQA paper ran, unless that is the default."""


@cache
def bundled() -> dict[str, Description]:
    described = json.loads((suites_folder() / "methods.json").read_text(encoding="utf-8"))
    return {name: Description(**facts) for name, facts in described.items()}


def describe(plugin: PluginRecord) -> Description:
    known = bundled().get(plugin.name) if plugin.is_bundled else None
    return known or Description(plugin.name, "not known")


def full_name(plugins: Iterable[PluginRecord]) -> str:
    """Blank if it would only repeat the plugins' names."""
    ordered = sorted(plugins, key=lambda plugin: plugin.role.is_inference)
    titles = [describe(plugin).title for plugin in ordered]
    return "" if titles == [plugin.name for plugin in ordered] else " + ".join(titles)


def stored_name(entry: Entry) -> str:
    """A suite's name for the method, or else its plugins."""
    if not (entry.train or entry.usage):
        return entry.model + f" with {entry.plugins}" * bool(entry.result.plugins)
    return entry.result.cell.method if entry.result.cell else entry.plugins


def shown_name(entry: Entry) -> str:
    """The plain list of plugins is kept for what `--plugins` runs today, whatever a suite called it."""
    name, plugins = stored_name(entry), entry.result.plugins
    plain, _, suffix = name.partition(" ")
    suffixes = {"", "default", *(form for plugin in plugins for form in describe(plugin).forms)}
    if not entry.train or suffix not in suffixes or set(plain.split(",")) != set(entry.plugins.split(",")):
        return name
    marks = [mark for plugin in plugins for mark in _departures(plugin, entry)]
    paper = [f"{plugin.name}.form={form}" for plugin in plugins if (form := describe(plugin).paper)]
    if marks and marks == paper:
        return plain + PAPER_FORM
    return f"{plain} ({' '.join(marks)})" if marks else plain


def _departures(plugin: PluginRecord, entry: Entry) -> list[str]:
    """The `--set` values that give a plugin its options."""
    facts = describe(plugin)
    asked = {tuned.option: tuned.asked for tuned in entry.result.tuned}
    options = {key: asked.get(f"{plugin.name}.{key}", value) for key, value in plugin.options.items()}
    defaults = options | (plugin.defaults or {}) | dict(facts.default)
    changed = {key: value for key, value in options.items() if value != defaults[key]}
    if form := next((name for name, values in facts.forms.items() if values == changed), None):
        return [f"{plugin.name}.form={form}"]
    return [f"{plugin.name}.{key}={entry.method[f'{plugin.name}.{key}']}" for key in changed]
