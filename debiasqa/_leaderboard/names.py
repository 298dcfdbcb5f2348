"""What the pages call a method. The bundled plugins are described in a file, as loading them needs torch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from debiasqa._bundled import suites_folder
from debiasqa._leaderboard.entries import Entry
from debiasqa._plugins.record import PluginRecord

PAPER_FORM = " (paper's form)"


@dataclass(frozen=True)
class Description:
    title: str
    cost: str = ""
    """The work that it adds to a plain run."""
    paper_form: Mapping[str, Any] = field(default_factory=dict)
    default_differs: bool = False
    """Whether the default options are not the paper's."""


@cache
def bundled() -> dict[str, Description]:
    described = json.loads((suites_folder() / "methods.json").read_text(encoding="utf-8"))
    return {name: Description(**facts) for name, facts in described.items()}


def describe(plugin: PluginRecord) -> Description:
    known = bundled().get(plugin.name) if plugin.is_bundled else None
    return known or Description(plugin.name, "not known")


def stored_name(entry: Entry) -> str:
    """A suite's name for the method, or else its plugins."""
    if not entry.train:
        return entry.model + f" with {entry.plugins}" * bool(entry.result.plugins)
    return entry.result.cell.method if entry.result.cell else entry.plugins


def shown_name(entry: Entry) -> str:
    """The plain list of plugins is kept for what `--plugins` runs, whatever a suite called it."""
    name = stored_name(entry)
    plain = name.removesuffix(" default")
    if not entry.train or set(plain.split(",")) != set(entry.plugins.split(",")):
        return name
    plugins = [(plugin.options, describe(plugin)) for plugin in entry.result.plugins]
    as_published = all(facts.paper_form.items() <= options.items() for options, facts in plugins)
    return plain + PAPER_FORM * (as_published and any(facts.default_differs for _, facts in plugins))
