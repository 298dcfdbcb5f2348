"""Matching a suite's cells to the results in its folder, which may have other defaults or other names."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._runner.load import load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes
from debiasqa._store.migrate import former_defaults_in_use
from debiasqa._store.stored import MODELS
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")


def match_stored(cells: Sequence[Cell], out: Path) -> list[Cell]:
    """Match cells to stored results. Use a new folder if another experiment has the name.

    Only results from other versions of debiasqa are matched in this way. Within one version, defaults and
    bundled suites do not change, so a result that differs from its cell is an error.
    """
    identities = _model_identities(out)
    from_other_versions: dict[Path, Identity] = {}
    this_version = version("debiasqa")
    for file in sorted(out.glob("*/*/*/result.json")):
        with suppress(DebiasQAError):  # Damage is reported with its cell.
            result = RunFolder(file.parent).read_result()
            if result.cell:
                identities.append(result.cell.asked)
                if result.versions.get("debiasqa") != this_version:
                    from_other_versions[file.parent.relative_to(out)] = result.cell.asked

    defaults = former_defaults_in_use(identities)
    cells = [_with_default_settings(cell, defaults) for cell in cells]
    for method in dict.fromkeys(cell.method for cell in cells):
        cells = _with_stored_plugin_defaults(cells, method, from_other_versions)
    return [_in_its_folder(cell, from_other_versions) for cell in cells]


def _model_identities(out: Path) -> list[Identity]:
    identities = []
    for file in out.glob(f"{MODELS}/*/run.json"):
        with suppress(DebiasQAError):
            identities.append(RunFolder(file.parent).read_manifest().identity)
    return identities


def _with_default_settings(cell: Cell, defaults: Mapping[str, object]) -> Cell:
    """Fill in the settings that a cell leaves unset, so that it compares with the stored cells."""
    unset = {name: value for name, value in defaults.items() if getattr(cell.settings, name) is None}
    return replace(cell, settings=cell.settings.model_copy(update=unset))


def _with_stored_plugin_defaults(
    cells: Sequence[Cell], method: str, stored: Mapping[Path, Identity]
) -> Sequence[Cell]:
    """Keep a method's stored defaults if nothing else has changed, so that new seeds join its row."""
    for cell in cells:
        if cell.method != method or cell.path not in stored:
            continue
        before = stored[cell.path]
        if not changes(before, cell.identity()):
            continue
        stack = load_stack(cell.settings, before.plugin_defaults())
        plugins = {member.spec: member.record() for member in stack.members}
        if not changes(before, replace(cell, plugins=plugins).identity()):
            _log.warning(
                "The method '%s' keeps the defaults that its stored cells had. For today's, choose "
                "another `out`.",
                method,
            )
            return [replace(other, plugins=plugins) if other.method == method else other for other in cells]
    return cells


def _in_its_folder(cell: Cell, stored: Mapping[Path, Identity]) -> Cell:
    """Point a cell at the stored result of the same experiment, whatever that one is called.

    If there is none, and the cell's folder holds its method with other options, it gets `NAME-VERSION`.
    """
    wanted = cell.identity()
    neighbours = [path for path in stored if path.parent == cell.path.parent]
    neighbours.sort(key=lambda path: path != cell.path)  # The cell's own folder is tried first.
    for path in neighbours:
        if not changes(stored[path], wanted):
            return replace(cell, folder=path.name)
    if cell.path in stored and _differs_in_options_alone(stored[cell.path], wanted):
        return replace(cell, folder=f"{cell.path.name}-{version('debiasqa')}")
    return cell


def _differs_in_options_alone(stored: Identity, wanted: Identity) -> bool:
    with_wanted_options = stored.model_copy(deep=True)
    for name in stored.plugins.keys() & wanted.plugins.keys():
        with_wanted_options.plugins[name].options = wanted.plugins[name].options
    return not changes(with_wanted_options, wanted)
