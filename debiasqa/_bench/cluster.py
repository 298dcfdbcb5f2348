"""Jobs that submitit runs: as a Slurm array, or on this machine."""

from __future__ import annotations

import logging
import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from debiasqa._bench.job import Faults, run_job
from debiasqa._bench.launch import Job, devices, failed
from debiasqa._store.stored import MODELS
from debiasqa._util.errors import DebiasQAError, first_line

_log = logging.getLogger("debiasqa")

_REQUEST = {"name": "debiasqa", "timeout_min": 240}
_SLURM = {"cpus_per_task": 4, "mem_gb": 32}


class _TimeIsUp(BaseException):
    """The scheduler's warning. It is no Exception, so that no cell or plugin is blamed for it."""


class ClusterJob:
    """A job as submitit runs it.

    SIGUSR2 warns of a time-out or a pre-emption. Training then saves, and submitit requeues the job.
    """

    def __init__(self, gpu: str | None = None) -> None:
        self.gpu = gpu

    def __call__(self, job: Job, out: Path, device: str) -> Faults:
        """Run the job, and return its faults."""
        if self.gpu:  # This process is the job's own, and has not started CUDA yet.
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu

        def unwind(*_: object) -> None:
            raise _TimeIsUp

        requeue = signal.signal(signal.SIGUSR2, unwind)
        try:
            while True:
                try:
                    return run_job(job, out, device)
                except _TimeIsUp:
                    pass
                assert callable(requeue)
                requeue(signal.SIGUSR2, None)  # It exits, or raises once it has requeued too often.
        finally:
            signal.signal(signal.SIGUSR2, requeue)

    def checkpoint(self, *arguments: Any) -> Any:
        """Tell submitit what to run after a time-out: the same job, which resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)


@dataclass(frozen=True)
class _Cluster:
    """Where jobs are submitted."""

    name: str
    """Either "slurm" or "local"."""
    out: Path
    parameters: Mapping[str, Any]
    """The user's own parameters for submitit, which win over ours."""

    @property
    def logs(self) -> Path:
        """Return the folder of the jobs' logs."""
        return self.out / MODELS / "logs"

    def submit(
        self, jobs: Sequence[Job], device: str, request: Mapping[str, Any], gpu: str | None = None
    ) -> list[Any]:
        """Submit jobs as one array, and return submitit's handle for each."""
        import submitit

        try:
            executor = submitit.AutoExecutor(self.logs, cluster=self.name)
            parameters = {**_REQUEST, **request, **self.parameters}
            executor.update_parameters(**parameters)
            return list(
                executor.map_array(ClusterJob(gpu), jobs, [self.out] * len(jobs), [device] * len(jobs))
            )
        except Exception as error:
            raise DebiasQAError(f"Cannot submit to {self.name}: {first_line(error)}") from error


def on_cluster(
    jobs: Sequence[Job], out: Path, device: str, cluster: str, parameters: Mapping[str, Any]
) -> Iterator[tuple[Job, Faults]]:
    """Run the jobs through submitit, and yield each with its faults once it has ended."""
    try:
        import submitit  # noqa: F401
    except ImportError as error:
        raise DebiasQAError(
            "`cluster` needs submitit. Install it with: pip install 'debiasqa[slurm]'"
        ) from error
    target = _Cluster(cluster, out, parameters)
    gpus = [] if cluster == "slurm" else [name for name in devices(device) if name != "cpu"]
    _log.info("Submitting %d jobs. Their progress is in %s.", len(jobs), target.logs)
    if gpus:
        yield from _one_on_each_gpu(target, jobs, gpus)
    else:
        yield from _as_one_array(target, jobs, device)


def _as_one_array(cluster: _Cluster, jobs: Sequence[Job], device: str) -> Iterator[tuple[Job, Faults]]:
    request: dict[str, Any] = {}
    if cluster.name == "slurm":
        request |= _SLURM
        if device != "cpu" and cluster.parameters.get("gpus_per_node") != 0:
            request["gpus_per_node"] = 1
            if device == "auto":
                device = "cuda"  # A job that was given a GPU and finds none must fail, and not use the CPU.
    for job, handle in zip(jobs, cluster.submit(jobs, device, request), strict=True):
        yield _outcome(job, handle)


def _one_on_each_gpu(
    cluster: _Cluster, jobs: Sequence[Job], gpus: Sequence[str]
) -> Iterator[tuple[Job, Faults]]:
    """Submit each job once a GPU is free, since the local executor starts a job at once."""
    waiting, free = list(jobs), list(gpus)
    running: list[tuple[str, Job, Any]] = []
    while waiting or running:
        while waiting and free:
            job, gpu = waiting.pop(0), free.pop(0)
            [handle] = cluster.submit([job], "cuda", {}, _visible_name(gpu))
            running.append((gpu, job, handle))
        time.sleep(1)
        for gpu, job, handle in list(running):
            if handle.done():
                running.remove((gpu, job, handle))
                free.append(gpu)
                yield _outcome(job, handle)


def _visible_name(gpu: str) -> str:
    """Return the value of CUDA_VISIBLE_DEVICES that shows a job this GPU alone.

    The local executor hides every GPU, or shows each job the same ones, so a job chooses its own. The
    executor's `local_setup` would do that through a shell, and loses the job's id where that shell is bash.
    """
    index = torch.device(gpu).index or 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index].strip() if visible else str(index)


def _outcome(job: Job, handle: Any) -> tuple[Job, Faults]:
    """Wait for a job, and return it with its faults. If it crashed, all its cells have failed."""
    try:
        return job, handle.result()
    except Exception as error:
        return job, failed(job, f"{first_line(error)} See {handle.paths.stderr}.")
