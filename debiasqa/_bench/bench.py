"""A whole suite: what is left of it, and how that went."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._bench import launch
from debiasqa._bench.job import MODELS, Faults, read_eval
from debiasqa._bench.plan import Cell, plan_cells, plan_jobs
from debiasqa._bench.suite import TRAIN, Method, Suite, read_suite
from debiasqa._errors import DebiasQAError
from debiasqa._files import write_text
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.inputs import read_train
from debiasqa._runs.run import load_stack
from debiasqa._runs.settings import RunSettings

_log = logging.getLogger("debiasqa")


def bench(
    suite: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    data: Mapping[str, str | os.PathLike[str]] | None = None,
    grids: Sequence[str] = (),
    plugins: str | Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
    dry_run: bool = False,
    device: str | None = None,
    precision: str | None = None,
    micro_batch_size: int | None = None,
    cluster: str | None = None,
    cluster_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Run the cells of a suite that `out` has no result for. The keywords are the flags of `debiasqa bench`.

    Returns `{"out", "trainings", "cells"}`. A cell's `state` is "finished", "failed" with an `error`, or
    after a dry run "left". A failed cell raises nothing.
    """
    folder = Path(out)
    if cluster_options and not cluster:
        raise DebiasQAError("--cluster-option would go unused. Pass --cluster too.")
    whole, chosen = _narrowed(read_suite(suite).with_data(data or {}), grids, plugins, options, name)
    cells = plan_cells(whole, chosen, {"precision": precision, "micro_batch_size": micro_batch_size})
    left, faults = _left(cells, folder, {})
    needed = set() if dry_run else {source for cell in left for source in (TRAIN, cell.data)}
    left, faults = _left(cells, folder, _hashes(whole, cells, needed | set(data or {})))
    jobs = plan_jobs(left)
    if jobs and not dry_run:
        faults |= _run(jobs, folder, device or "auto", cluster, cluster_options or {})
    waiting = {cell.path for cell in left} if dry_run else set()
    return {
        "out": str(folder),
        "trainings": len(jobs),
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
    grids: Sequence[str],
    plugins: str | Sequence[str] | None,
    options: Mapping[str, Any] | None,
    name: str | None,
) -> tuple[Suite, list[str]]:
    chosen = suite.chosen([grids] if isinstance(grids, str) else grids)
    if plugins is None:
        if options or name:
            raise DebiasQAError("--set and --name describe the method in --plugins. Pass that too.")
        return suite, chosen
    chosen = chosen if grids else chosen[:1]
    own = RunSettings.layered({"plugins": plugins, "options": options})
    members = sorted(load_stack(own).members, key=lambda member: "inference" in member.hooks)
    label = [
        ",".join(m.name for m in members) or "none",
        *(f"{k}={v}" for k, v in sorted(own.options.items())),
    ]
    return suite.with_only(
        name or " ".join(label), Method(plugins=own.plugins, options=own.options), chosen
    ), chosen


def _hashes(suite: Suite, cells: Sequence[Cell], names: set[str]) -> dict[str, str]:
    """Read these sources, so that a bad one stops the suite before any training."""
    if blank := sorted(name for name in names if not suite.data[name]):
        raise DebiasQAError(f"The suite leaves the data '{blank[0]}' to you. Pass --data {blank[0]}=SRC.")
    hashes = {}
    for name, cell in ({cell.data: cell for cell in cells} | {TRAIN: cells[0]}).items():
        try:
            if name == TRAIN and name in names:
                hashes[name] = str(read_train(cell.settings).source_sha256)
            elif name in names:
                hashes[name] = read_eval(cell).record().sha256
        except DebiasQAError as error:
            raise DebiasQAError(f"{error}\nTo use another source, pass --data {name}=SRC.") from error
    return hashes


def _left(cells: Sequence[Cell], out: Path, hashes: Mapping[str, str]) -> tuple[list[Cell], Faults]:
    left, faults = [], {}
    for cell in cells:
        try:
            left += [] if cell.is_finished(out, hashes) else [cell]
        except DebiasQAError as error:
            faults[cell.path] = str(error)
    return left, faults


def _run(
    jobs: Sequence[launch.Job], out: Path, device: str, cluster: str | None, parameters: Mapping[str, Any]
) -> Faults:
    slots = [device] if cluster else launch.devices(device)
    write_text(out / MODELS / ".gitignore", "*\n")
    if cluster:
        ended = launch.on_cluster(jobs, out, device, cluster, parameters)
    elif len(slots) > 1:
        ended = launch.side_by_side(jobs, out, slots)
    else:
        ended = launch.in_turn(jobs, out, slots[0])
    faults: Faults = {}
    try:
        for number, (job, failed) in enumerate(ended, 1):
            faults |= {
                path: cause for path, cause in failed.items() if not RunFolder(out / path).result.exists()
            }
            for cell in job:
                state = "failed" if cell.path in faults else "finished"
                _log.info("[%d/%d] %s %s.", number, len(jobs), cell.path.as_posix(), state)
    except KeyboardInterrupt:
        still = " Submitted jobs go on." if cluster else ""
        raise KeyboardInterrupt(f"Interrupted.{still} To continue, run the same command again.") from None
    return faults
