"""Where jobs run: in this process, or in a process for each device."""

from __future__ import annotations

import logging
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

from debiasqa._bench.job import Faults, run_job
from debiasqa._bench.plan import Cell
from debiasqa._model.runtime import choose_device
from debiasqa._store.stored import MODELS
from debiasqa._training.interrupts import deferred_interrupts

_log = logging.getLogger("debiasqa")

Job = Sequence[Cell]


def devices(given: str) -> list[str]:
    """`auto` and `cuda` stand for every GPU. A device listed twice takes two jobs at once."""
    names = [name.strip() for name in given.split(",")]
    resolved = list(map(choose_device, names))
    if resolved == [torch.device("cuda")]:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return list(map(str, resolved))


def in_turn(jobs: Sequence[Job], out: Path, device: str) -> Iterator[tuple[Job, Faults]]:
    for job in jobs:
        yield job, run_job(job, out, device)


def side_by_side(jobs: Sequence[Job], out: Path, slots: Sequence[str]) -> Iterator[tuple[Job, Faults]]:
    """Each job gets a new process, so one that crashes or is killed takes no other with it."""
    context = multiprocessing.get_context("spawn")
    waiting, free = list(jobs), list(slots)
    threads = max(1, torch.get_num_threads() // len(slots))
    running: dict[Any, tuple[BaseProcess, Job, str]] = {}
    _log.info("Running on %s. Each job's progress is in %s.", ", ".join(slots), out / MODELS / "logs")
    with deferred_interrupts() as interrupts:
        try:
            while (waiting or running) and not interrupts.received:
                while waiting and free:
                    job, device = waiting.pop(0), free.pop(0)
                    ours, theirs = context.Pipe(duplex=False)
                    child = context.Process(target=_in_child, args=(job, out, device, threads, theirs))
                    child.start()
                    theirs.close()
                    running[ours] = child, job, device
                ready: Any
                for ready in wait(list(running), timeout=1):
                    process, done, device = running.pop(ready)
                    try:
                        faults = ready.recv()
                    except EOFError:
                        faults = None
                    process.join()
                    free.append(device)
                    if not interrupts.received:
                        cause = f"Its process ended with code {process.exitcode}. See {_log_file(done, out)}."
                        yield done, failed(done, cause) if faults is None else faults
        finally:
            for process, _, _ in running.values():
                process.terminate()  # A job in training saves a checkpoint first.
            for process, _, _ in running.values():
                process.join()
        if interrupts.pass_on() or waiting or running:
            raise KeyboardInterrupt


def _in_child(job: Job, out: Path, device: str, threads: int, parent: Connection) -> None:
    torch.set_num_threads(threads)
    path = _log_file(job, out)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", buffering=1, encoding="utf-8") as log, redirect_stderr(log):
        try:
            parent.send(run_job(job, out, device))
        except KeyboardInterrupt as stop:
            print(stop, file=log)


def _log_file(job: Job, out: Path) -> Path:
    return out / MODELS / "logs" / f"{os.fspath(job[0].path).replace(os.sep, '-')}.log"


def failed(job: Job, cause: str) -> Faults:
    return {cell.path: cause for cell in job}
