"""Matching a suite's cells to the results in its folder, which may have other defaults or other names."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from debiasqa._bench.models import draws_of_models
from debiasqa._bench.plan import Cell
from debiasqa._data.by_text import Draw
from debiasqa._runner.load import load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes
from debiasqa._store.migrate import former_defaults_in_use
from debiasqa._store.result import CellRecord
from debiasqa._store.stored import MODELS, stored_split
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")


def match_stored(cells: Sequence[Cell], out: Path, asked_draw: Draw | None) -> list[Cell]:
    """Match cells to stored results. Use a new folder if another experiment has the name.

    Only results from other versions of debiasqa are matched in this way. Within one version, defaults and
    bundled suites do not change, so a result that differs from its cell is an error.
    """
    stored: dict[Path, CellRecord] = {}
    from_other_versions: dict[Path, CellRecord] = {}
    this_version = version("debiasqa")
    for file in sorted(out.glob("*/*/*/result.json")):
        with suppress(DebiasQAError):  # Damage is reported with its cell.
            result = RunFolder(file.parent).read_result()
            if result.cell:
                path = file.parent.relative_to(out)
                stored[path] = result.cell
                if result.versions.get("debiasqa") != this_version:
                    from_other_versions[path] = result.cell

    draw = _draw_in_use(asked_draw, cells, stored, out)
    defaults = former_defaults_in_use([*_model_identities(out), *(cell.asked for cell in stored.values())])
    cells = [_with_default_settings(replace(cell, draw=draw), defaults) for cell in cells]
    split = stored_split(out, {cell.data for cell in cells})
    cells = [replace(cell, settings=cell.settings.with_saved_split(split)) for cell in cells]
    for method in dict.fromkeys(cell.method for cell in cells):
        cells = _with_stored_plugin_defaults(cells, method, from_other_versions)
    return [_in_its_folder(cell, from_other_versions) for cell in cells]


def _draw_in_use(
    asked: Draw | None, cells: Sequence[Cell], stored: Mapping[Path, CellRecord], out: Path
) -> Draw:
    """Keep the draw of the results in the folder, so that they count as finished and new cells join them."""
    if asked == "text" and draws_of_models(out) | {cell.draw for cell in stored.values()} == {"ids"}:
        _log.warning(
            "%s holds results that were drawn by ids, so new cells are too. For the suite's draw by text, "
            "choose another `out`.",
            out,
        )
        return "ids"
    names = {cell.data for cell in cells}
    on_same_sets = {cell.draw for path, cell in stored.items() if path.parts[0] in names}
    if asked is None and on_same_sets == {"text"}:
        _log.warning("%s holds results that were drawn by text, so new cells are too.", out)
        return "text"
    return asked or "ids"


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
    cells: Sequence[Cell], method: str, stored: Mapping[Path, CellRecord]
) -> Sequence[Cell]:
    """Keep a method's stored defaults if nothing else has changed, so that new seeds join its row."""
    for cell in cells:
        if cell.method != method or cell.path not in stored:
            continue
        before = stored[cell.path].asked
        if not changes(before, cell.identity()):
            continue
        defaults = before.plugin_defaults()
        if not changes(before, _with_plugin_defaults(cell, defaults).identity()):
            _log.warning(
                "The method '%s' keeps the defaults that its stored cells had. For today's, choose "
                "another `out`.",
                method,
            )
            return [_with_plugin_defaults(one, defaults) if one.method == method else one for one in cells]
    return cells


def _with_plugin_defaults(cell: Cell, defaults: Mapping[str, object]) -> Cell:
    stack = load_stack(cell.settings, defaults)
    return replace(cell, plugins={member.spec: member.record() for member in stack.members})


def _in_its_folder(cell: Cell, stored: Mapping[Path, CellRecord]) -> Cell:
    """Point a cell at the stored result of the same experiment, whatever that one is called.

    If there is none, and the cell's folder holds its method with other options, it gets `NAME-VERSION`.
    """
    wanted = cell.identity()
    neighbours = [path for path in stored if path.parent == cell.path.parent]
    neighbours.sort(key=lambda path: path != cell.path)  # The cell's own folder is tried first.
    for path in neighbours:
        if stored[path].varied == cell.varied and not changes(stored[path].asked, wanted):
            return replace(cell, folder=path.name)
    if cell.path in stored and _differs_in_options_alone(stored[cell.path].asked, wanted):
        return replace(cell, folder=f"{cell.path.name}-{version('debiasqa')}")
    return cell


def _differs_in_options_alone(stored: Identity, wanted: Identity) -> bool:
    with_wanted_options = stored.model_copy(deep=True)
    for name in stored.plugins.keys() & wanted.plugins.keys():
        with_wanted_options.plugins[name].options = wanted.plugins[name].options
    return not changes(with_wanted_options, wanted)
