"""Going on with a folder that an earlier release wrote, whose defaults and method names may differ."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._runner.sequence import load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes, plugin_defaults
from debiasqa._store.stored import MODELS
from debiasqa._util.errors import DebiasQAError

_EARLIER_MAX_QUESTION = 64
"""The default of the releases that cut every question."""


def reconciled(cells: Sequence[Cell], out: Path) -> list[Cell]:
    """The cells, so that each earlier result counts for what it is, and stands in no other's way."""
    earlier, release = {}, version("debiasqa")
    for parent in {cell.path.parent for cell in cells}:
        for path in sorted((out / parent).glob("*/result.json")):
            with suppress(DebiasQAError):  # Damage is reported with its cell.
                result = RunFolder(path.parent).read_result()
                if result.cell and result.versions.get("debiasqa") != release:
                    earlier[parent / path.parent.name] = result.cell.asked
    cells = _with_earlier_question_limit(cells, out)
    for method in dict.fromkeys(cell.method for cell in cells):
        cells = _with_earlier_defaults(cells, method, earlier)
    return [_placed(cell, earlier) for cell in cells]


def _with_earlier_question_limit(cells: Sequence[Cell], out: Path) -> Sequence[Cell]:
    """Keep the `max_question` of a folder's stored cells and models, so that new cells compare with them."""
    limits = set()
    for path in out.glob("*/*/*/result.json"):
        with suppress(DebiasQAError):  # Damage is reported with its cell.
            if record := RunFolder(path.parent).read_result().cell:
                limits.add(record.asked.get("--max-question"))
    for path in out.glob(f"{MODELS}/*/run.json"):
        with suppress(DebiasQAError):
            limits.add(RunFolder(path.parent).read_manifest().config.get("max_question"))
    if limits != {_EARLIER_MAX_QUESTION}:
        return cells
    kept = []
    for cell in cells:
        settings = cell.settings
        if settings.max_question is None:
            settings = settings.model_copy(update={"max_question": _EARLIER_MAX_QUESTION})
        kept.append(replace(cell, settings=settings))
    return kept


def _with_earlier_defaults(
    cells: Sequence[Cell], method: str, earlier: dict[Path, Identity]
) -> Sequence[Cell]:
    """A method whose defaults alone have changed keeps the old ones, so that new seeds join its row."""
    for cell in cells:
        if (
            cell.method == method
            and (stored := earlier.get(cell.path))
            and changes(stored, cell.identity({}))
        ):
            stack = load_stack(cell.settings, plugin_defaults(stored))
            plugins = {member.spec: member.record() for member in stack.members}
            if not changes(stored, replace(cell, plugins=plugins).identity({})):
                logging.getLogger("debiasqa").warning(
                    "The method '%s' keeps the defaults that its stored cells had. For today's, choose "
                    "another `out`.",
                    method,
                )
                return [
                    replace(other, plugins=plugins) if other.method == method else other for other in cells
                ]
    return cells


def _placed(cell: Cell, earlier: dict[Path, Identity]) -> Cell:
    """At the result of the same experiment, under any name, or else beside one that its name meant before."""
    wanted = cell.identity({})
    for path in (cell.path, *earlier):
        if path in earlier and path.parent == cell.path.parent and not changes(earlier[path], wanted):
            return replace(cell, folder=path.name)
    options = {**cell.options(trains=True), **cell.options(trains=False)}
    if cell.path in earlier and not changes(earlier[cell.path] | options, wanted):
        return replace(cell, folder=f"{cell.path.name}-{version('debiasqa')}")
    return cell
