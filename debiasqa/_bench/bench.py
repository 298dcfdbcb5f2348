"""`bench`: finding the cells of a suite that have no result, running them, and reporting on each."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from debiasqa._api.keywords import Plugins
from debiasqa._bench import launch
from debiasqa._bench.cluster import on_cluster
from debiasqa._bench.estimate import estimate
from debiasqa._bench.job import HELD, Faults
from debiasqa._bench.matching import match_stored
from debiasqa._bench.plan import Cell, plan_cells, plan_jobs
from debiasqa._bench.sources import SourceHashes, data_to_check
from debiasqa._bench.submit import plan_submission
from debiasqa._bench.suite import Method, Suite, read_suite
from debiasqa._data.memory import Data
from debiasqa._plugins.record import label
from debiasqa._runner.load import load_stack
from debiasqa._store.folder import RunFolder, output_path
from debiasqa._store.private_paths import hide_paths
from debiasqa._store.runs import run_rows
from debiasqa._store.settings import RunSettings
from debiasqa._store.stored import note_sources, read_sets
from debiasqa._store.submission import write_submission
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import public, warn_unused

_log = logging.getLogger("debiasqa")

_NOT_RUN = "This was a dry run."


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
    submit: bool = False,
    link: str | None = None,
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
    """Run the cells of a suite that `out` has no result for.

    A cell is one method, trained on one subset with one seed, and scored on one set. A cell that fails raises
    nothing: its error is in the report, and the other cells go on.

    Args:
        suite: A TOML file, or the name of a bundled suite.
        out: The folder of the results. Pass the same one again to continue.
        data: Sources that replace the suite's, by the suite's names for them.
        grids: The grids to run. By default, all.
        plugins: One method to run in place of the suite's, in its first grid or in `grids`.
        options: That method's options, as `{"plugin.option": value}`.
        name: That method's name. By default, its plugins and options.
        submit: Once all of that method's cells are finished, record its package, version and link in each.
        link: For `submit`, the http or https address of the package. By default, the one in its metadata.
        dry_run: Only report what is left, and estimate how long it will take.
        device: A device, or several with commas between them. By default, every GPU, or else the CPU.
        precision: "auto", "fp32", "tf32", "bf16" or "fp16".
        micro_batch_size: The most windows in one pass through the model.
        cluster: "slurm" or "local", to run the jobs through submitit.
        cluster_options: submitit's parameters, such as `{"timeout_min": 600}`.
        model: A model that replaces the suite's. `openai:NAME` is a language model, which is not trained.
        prompt: For a language model, a template with `{question}` and `{documents}`, or a file with one.
        request: For a language model, further fields of each request.
        concurrency: For a language model, how many calls are made at once.
        max_calls: For a language model, the most calls to make.
        timeout: For a language model, the seconds to wait for a reply.

    Returns:
        A dict with `out`, the number of `trainings`, a dry run's `estimated_seconds`, `cells`, `runs`, and
        the `submission` if one was made. Each cell has its `method`, `varied` values, `subset`, `seed`,
        `eval`, `path`, `state` and `error`. The state is "finished", "failed", or "left" after a dry run and
        while another `bench` holds the cell or its model. `runs` has a flat row for each finished cell, with
        its settings and scores.

    Example:
        ```python
        import debiasqa

        report = debiasqa.bench("smoke", out="results", dry_run=True)
        for cell in report["cells"]:
            print(cell["path"], cell["state"])
        ```
    """
    folder = Path(out) if dry_run else output_path(out)
    if dry_run:
        warn_unused({"cluster": cluster}, "in a dry run")
    if cluster_options and not cluster:
        raise DebiasQAError("`cluster_options` would go unused. Pass `cluster` too.")
    if link is not None and not submit:
        raise DebiasQAError("`link` would go unused. Pass `submit=True` too.")
    if submit and plugins is None:
        raise DebiasQAError("`submit` is for one method of your own. Name it with `plugins`.")
    data, device = data or {}, device or "auto"
    overrides = {
        "model": model,
        "precision": precision,
        "micro_batch_size": micro_batch_size,
        "prompt": prompt,
        "request": request,
        "concurrency": concurrency,
        "max_calls": max_calls,
        "timeout": timeout,
    }
    chosen, grid_names = _choose(read_suite(suite).with_data(data), grids, plugins, options, name)
    cells = match_stored(plan_cells(chosen, grid_names, overrides), folder, chosen.draw)
    submission = plan_submission(suite, grid_names, cells[0], link) if submit else None
    hashes = SourceHashes(chosen, cells, set(data) | data_to_check(chosen, cells, folder, dry_run=dry_run))
    left, faults = _find_unfinished(cells, folder, hashes)
    jobs = plan_jobs(left)

    if dry_run:
        seconds = estimate(jobs, device.partition(",")[0])
        faults |= {cell.path: _NOT_RUN for cell in left}
    else:
        seconds = None
        slots = [device] if cluster or not jobs else launch.devices(device)
        note_sources(folder, hashes.local_files())
        if jobs:
            faults |= _run(jobs, folder, hashes, slots, cluster, cluster_options or {})

    finished = [RunFolder(path) for path in sorted(folder / c.path for c in cells if c.path not in faults)]
    if dry_run or faults:
        submission = None  # Some of a method's seeds must not stand for all.
    if submission:
        for run in finished:
            write_submission(run, submission)
    return {
        "out": str(folder),
        "trainings": len(jobs),
        "estimated_seconds": seconds,
        "cells": [_report(cell, faults.get(cell.path)) for cell in cells],
        "runs": run_rows(stored for run in finished for stored in read_sets(run, run.read_result())),
        "submission": submission.model_dump(exclude={"format_version"}) if submission else None,
    }


def _report(cell: Cell, fault: str | None) -> dict[str, Any]:
    state = _state(fault)
    return {
        "method": cell.method,
        "varied": dict(cell.varied),
        "subset": cell.subset,
        "seed": cell.settings.seed,
        "eval": cell.data,
        "path": cell.path.as_posix(),
        "state": state,
        "error": fault if state == "failed" else None,
    }


def _state(fault: str | None) -> str:
    if fault is None:
        return "finished"
    return "left" if fault in (HELD, _NOT_RUN) else "failed"


def _choose(
    suite: Suite,
    grids: str | Iterable[str],
    plugins: Plugins | None,
    options: Mapping[str, Any] | None,
    name: str | None,
) -> tuple[Suite, list[str]]:
    """Return the suite and the names of the grids to run. With `plugins`, the suite has that method alone."""
    grid_names = suite.chosen([grids] if isinstance(grids, str) else list(grids))
    if plugins is None:
        if options or name:
            raise DebiasQAError("`options` and `name` describe the method in `plugins`. Pass that too.")
        return suite, grid_names
    if not grids:
        grid_names = grid_names[:1]
    settings = RunSettings.layered({"plugins": plugins, "options": options})
    default_name = _method_name(settings)
    method = Method(plugins=settings.plugins, options=settings.options)
    suite = suite.without_varying(settings.options)
    return suite.with_only(name or default_name, method, grid_names), grid_names


def _method_name(settings: RunSettings) -> str:
    """Name a method after its plugins and options. The name is published, so it shows no path."""
    words = [label(load_stack(settings).records())]
    for option, value in sorted(settings.options.items()):
        words.append(f"{option}={hide_paths(value)}")
    return " ".join(words)


def _find_unfinished(cells: Sequence[Cell], out: Path, hashes: SourceHashes) -> tuple[list[Cell], Faults]:
    """Return the cells that have no result, and the faults of those whose folder holds a wrong one."""
    left = []
    faults = {}
    unchecked = 0
    for cell in cells:
        try:
            stored = cell.stored_identity(out, hashes.of(cell))
        except DebiasQAError as error:
            faults[cell.path] = str(error)
            continue
        if stored is None:
            left.append(cell)
        elif not stored.has_known_code:
            unchecked += 1
    if unchecked:
        _log.warning(
            "%d finished cells have no record of their plugins' code, so that cannot be checked.", unchecked
        )
    return left, faults


def _run(
    jobs: Sequence[launch.Job],
    out: Path,
    hashes: SourceHashes,
    slots: list[str],
    cluster: str | None,
    parameters: Mapping[str, Any],
) -> Faults:
    """Run the jobs, and return why any of their cells is not finished."""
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
                fault = _fault(cell, out, hashes.of(cell), failed)
                if fault:
                    faults[cell.path] = fault
                state = "is left to another `bench`" if fault == HELD else _state(fault)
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
