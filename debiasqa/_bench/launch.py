"""Where jobs run: in this process, or in a process for each device."""

from __future__ import annotations

import logging
import multiprocessing
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import torch

from debiasqa._bench.job import Faults, run_job
from debiasqa._bench.plan import Cell
from debiasqa._model.runtime import choose_device
from debiasqa._store.stored import MODELS
from debiasqa._training.interrupts import deferred_interrupts

_log = logging.getLogger("debiasqa")

Job = Sequence[Cell]
"""The cells that share a trained model."""


class _Child(NamedTuple):
    """A job that runs in a process of its own."""

    process: BaseProcess
    job: Job
    device: str


def devices(given: str) -> list[str]:
    """List the devices that `given` names. One that is listed twice takes two jobs at once.

    Where there is a GPU, `auto` and `cuda` stand for every GPU.
    """
    chosen = [choose_device(name.strip()) for name in given.split(",")]
    if chosen == [torch.device("cuda")]:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(device) for device in chosen]


def in_turn(jobs: Sequence[Job], out: Path, device: str) -> Iterator[tuple[Job, Faults]]:
    """Run the jobs in this process, and yield each with its faults as it ends."""
    for job in jobs:
        yield job, run_job(job, out, device)


def side_by_side(jobs: Sequence[Job], out: Path, slots: Sequence[str]) -> Iterator[tuple[Job, Faults]]:
    """Run one job at a time on each device, and yield each with its faults as it ends.

    Each job gets a new process, so one that crashes or is killed takes no other with it.
    """
    waiting, free = list(jobs), list(slots)
    threads = max(1, torch.get_num_threads() // len(slots))
    running: dict[Any, _Child] = {}  # By the pipe on which each sends its faults.
    _log.info("Running on %s. Each job's progress is in %s.", ", ".join(slots), out / MODELS / "logs")
    with deferred_interrupts() as interrupts:
        try:
            while (waiting or running) and not interrupts.received:
                while waiting and free:
                    pipe, child = _start(waiting.pop(0), out, free.pop(0), threads)
                    running[pipe] = child
                for ready in wait(list(running), timeout=1):
                    child = running.pop(ready)
                    faults = _collect(child, ready, out)
                    free.append(child.device)
                    if not interrupts.received:
                        yield child.job, faults
        finally:
            for child in running.values():
                child.process.terminate()  # A job in training saves a checkpoint first.
            for child in running.values():
                child.process.join()
        if interrupts.pass_on() or waiting or running:
            raise KeyboardInterrupt


def _start(job: Job, out: Path, device: str, threads: int) -> tuple[Connection, _Child]:
    """Start a job in a new process. Returns it with the pipe on which it will send its faults."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_in_child, args=(job, out, device, threads, sender))
    process.start()
    sender.close()  # So that the pipe ends if the child dies.
    return receiver, _Child(process, job, device)


def _collect(child: _Child, pipe: Any, out: Path) -> Faults:
    """Return the faults of a job that has ended. If its process died, all its cells have failed."""
    try:
        faults: Faults | None = pipe.recv()
    except EOFError:
        faults = None
    child.process.join()
    if faults is None:
        log = _log_file(child.job, out)
        return failed(child.job, f"Its process ended with code {child.process.exitcode}. See {log}.")
    return faults


def _in_child(job: Job, out: Path, device: str, threads: int, parent: Connection) -> None:
    """Run a job with its progress in a log file, and send its faults to the parent."""
    torch.set_num_threads(threads)
    path = _log_file(job, out)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", buffering=1, encoding="utf-8") as log, redirect_stderr(log):
        try:
            parent.send(run_job(job, out, device))
        except KeyboardInterrupt as stop:
            print(stop, file=log)


def _log_file(job: Job, out: Path) -> Path:
    name = "-".join(job[0].path.parts)
    return out / MODELS / "logs" / f"{name}.log"


def failed(job: Job, cause: str) -> Faults:
    """Give every cell of a job the same fault."""
    return {cell.path: cause for cell in job}
