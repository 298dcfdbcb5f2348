"""A whole suite: what is left of it, and how that went."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from debiasqa._api.keywords import Plugins
from debiasqa._bench import launch
from debiasqa._bench.cluster import on_cluster
from debiasqa._bench.estimate import estimate
from debiasqa._bench.job import HELD, Faults, read_eval
from debiasqa._bench.plan import Cell, plan_cells, plan_jobs
from debiasqa._bench.suite import TRAIN, Method, Suite, read_suite
from debiasqa._bench.upgrade import reconciled
from debiasqa._data.memory import Data
from debiasqa._data.sources import is_local
from debiasqa._plugins.record import label
from debiasqa._runner.inputs import read_train
from debiasqa._runner.sequence import load_stack
from debiasqa._store.folder import RunFolder, output_path
from debiasqa._store.identity import has_unchecked_code
from debiasqa._store.settings import RunSettings
from debiasqa._store.stored import note_sources
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import expanded
from debiasqa._util.validation import public, warn_unused

_log = logging.getLogger("debiasqa")


@public
def bench(
    suite: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    data: Mapping[str, Data] | None = None,
    grids: str | Sequence[str] | Set[str] = (),
    plugins: Plugins | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
    dry_run: bool = False,
    device: str | None = None,
    precision: str | None = None,
    micro_batch_size: int | None = None,
    cluster: str | None = None,
    cluster_options: Mapping[str, Any] | None = None,
    model: str | os.PathLike[str] | None = None,
    prompt: str | os.PathLike[str] | None = None,
    request: Mapping[str, Any] | None = None,
    concurrency: int | None = None,
    max_calls: int | None = None,
    timeout: float | None = None,
) -> dict[str, Any]:
    """Run the cells of a suite that `out` has no result for. The keywords are the flags of `debiasqa bench`.

    Returns `out`, `trainings`, `cells`, and a dry run's `estimated_seconds`. A cell's `state` is "finished",
    "failed" with an `error`, or "left" after a dry run and while another `bench` holds it or its model. A
    failed cell raises nothing.
    """
    folder = Path(out) if dry_run else output_path(out)
    if dry_run:
        warn_unused({"cluster": cluster}, "in a dry run")
    if cluster_options and not cluster:
        raise DebiasQAError("`cluster_options` would go unused. Pass `cluster` too.")
    whole, grid_names = _narrowed(read_suite(suite).with_data(data or {}), grids, plugins, options, name)
    asking = {"prompt": prompt, "request": request}
    calling = {"concurrency": concurrency, "max_calls": max_calls, "timeout": timeout}
    overrides = {"model": model, "precision": precision, "micro_batch_size": micro_batch_size}
    cells = reconciled(plan_cells(whole, grid_names, overrides | asking | calling), folder)
    missing = [cell for cell in cells if not RunFolder(folder / cell.path).result.exists()]
    needed = set() if dry_run else {source for cell in missing for source in (TRAIN, cell.data)}
    at_hand = {name for name, source in whole.data.items() if is_local(source)}
    hashes = _hashes(whole, cells, needed | at_hand | set(data or {}) | _renamed(whole, cells, folder))
    left, faults = _left(cells, folder, hashes)
    jobs = plan_jobs(left)
    slots = [device or "auto"] if cluster or dry_run or not jobs else launch.devices(device or "auto")
    if not dry_run:
        files = {
            name: expanded(source) for name, source in whole.data.items() if name in hashes.keys() & at_hand
        }
        note_sources(folder, {hashes[name]: str(path.absolute()) for name, path in files.items()})
    if jobs and not dry_run:
        faults |= _run(jobs, folder, hashes, slots, cluster, cluster_options or {})
    waiting = {cell.path for cell in left} if dry_run else {path for path in faults if faults[path] == HELD}
    faults = {path: cause for path, cause in faults.items() if path not in waiting}
    return {
        "out": str(folder),
        "trainings": len(jobs),
        "estimated_seconds": estimate(jobs, slots[0].partition(",")[0]) if dry_run else None,
        "cells": [
            {
                "method": cell.method,
                "subset": cell.subset,
                "seed": cell.settings.seed,
                "eval": cell.data,
                "path": cell.path.as_posix(),
                "state": "failed" if cell.path in faults else "left" if cell.path in waiting else "finished",
                "error": faults.get(cell.path),
            }
            for cell in cells
        ],
    }


def _narrowed(
    suite: Suite,
    grids: str | Iterable[str],
    plugins: Plugins | None,
    options: Mapping[str, Any] | None,
    name: str | None,
) -> tuple[Suite, list[str]]:
    grid_names = suite.chosen([grids] if isinstance(grids, str) else list(grids))
    if plugins is None:
        if options or name:
            raise DebiasQAError("`options` and `name` describe the method in `plugins`. Pass that too.")
        return suite, grid_names
    grid_names = grid_names if grids else grid_names[:1]
    settings = RunSettings.layered({"plugins": plugins, "options": options})
    words = [
        label(load_stack(settings).records()),
        *(f"{k}={v}" for k, v in sorted(settings.options.items())),
    ]
    if name is not None and not name:
        _log.warning("`name` is blank, so the method is called '%s'.", " ".join(words))
    return suite.with_only(
        name or " ".join(words), Method(plugins=settings.plugins, options=settings.options), grid_names
    ), grid_names


def _renamed(suite: Suite, cells: Sequence[Cell], out: Path) -> set[str]:
    """Find the data for which a finished cell names another set on the Hub than the suite does."""
    names = set()
    for cell in cells:
        with suppress(DebiasQAError):  # A missing or damaged result is dealt with later.
            data = RunFolder(out / cell.path).read_result().data
            roles = {"train": TRAIN, "calibrate": TRAIN, f"eval/{cell.data}": cell.data}
            for role in roles.keys() & data.keys():
                stored, wanted = data[role].source, suite.data[roles[role]]
                is_on_hub = "/" in stored  # A cell names a file without its path.
                if is_on_hub and wanted and stored != wanted:
                    names.add(roles[role])
    return names


def _hashes(suite: Suite, cells: Sequence[Cell], names: set[str]) -> dict[str, str]:
    """Read these sources, so that a bad one stops the suite before any training."""
    if blank := sorted(name for name in names if not suite.data[name]):
        raise DebiasQAError(
            f"The suite leaves the data '{blank[0]}' to you. Pass `data={{'{blank[0]}': SRC}}`."
        )
    hashes = {}
    for name, cell in ({cell.data: cell for cell in cells} | {TRAIN: cells[0]}).items():
        try:
            if name == TRAIN and name in names:
                hashes[name] = str(read_train(cell.settings).source_sha256)
            elif name in names:
                hashes[name] = read_eval(cell).sha256
        except DebiasQAError as error:
            raise DebiasQAError(f"{error}\nTo use another source, pass `data={{'{name}': SRC}}`.") from error
    return hashes


def _left(cells: Sequence[Cell], out: Path, hashes: Mapping[str, str]) -> tuple[list[Cell], Faults]:
    left, faults, unchecked = [], {}, 0
    for cell in cells:
        try:
            if stored := cell.stored_identity(out, hashes):
                unchecked += has_unchecked_code(stored, cell.identity({}))
            else:
                left.append(cell)
        except DebiasQAError as error:
            faults[cell.path] = str(error)
    if unchecked:
        _log.warning(
            "%d finished cells come from an earlier release, so their plugins' code cannot be checked.",
            unchecked,
        )
    return left, faults


def _run(
    jobs: Sequence[launch.Job],
    out: Path,
    hashes: Mapping[str, str],
    slots: list[str],
    cluster: str | None,
    parameters: Mapping[str, Any],
) -> Faults:
    if cluster:
        ended = on_cluster(jobs, out, slots[0], cluster, parameters)
    elif len(slots) > 1:
        ended = launch.side_by_side(jobs, out, slots)
    else:
        ended = launch.in_turn(jobs, out, slots[0])
    faults: Faults = {}
    try:
        for number, (job, failed) in enumerate(ended, 1):
            for cell in job:
                if cause := _fault(cell, out, hashes, failed):
                    faults[cell.path] = cause
                state = "is left to another `bench`" if cause == HELD else "failed" if cause else "finished"
                _log.info("[%d/%d] %s %s.", number, len(jobs), cell.path.as_posix(), state)
    except KeyboardInterrupt:
        still = " Submitted jobs go on." if cluster else ""
        raise KeyboardInterrupt(f"Interrupted.{still} To continue, run the same command again.") from None
    return faults


def _fault(cell: Cell, out: Path, hashes: Mapping[str, str], failed: Faults) -> str | None:
    """Say why a cell is not finished after its job. Another `bench` may have written its folder."""
    try:
        if cell.stored_identity(out, hashes):
            return None
    except DebiasQAError as error:
        return str(error)
    return failed.get(cell.path, "Its result was removed while the suite ran.")
