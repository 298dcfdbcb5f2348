"""Jobs that submitit runs: as a Slurm array, or on this machine."""

from __future__ import annotations

import logging
import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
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
    """Not an Exception, so that it is not put down to a cell or a plugin."""


class ClusterJob:
    """SIGUSR2 warns of a time-out or a pre-emption. Training saves, and then submitit requeues the job."""

    def __init__(self, gpu: str | None = None) -> None:
        self.gpu = gpu

    def __call__(self, job: Job, out: Path, device: str) -> Faults:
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
        """What submitit runs next: the same, which resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)


def on_cluster(
    jobs: Sequence[Job], out: Path, device: str, cluster: str, parameters: Mapping[str, Any]
) -> Iterator[tuple[Job, Faults]]:
    try:
        import submitit
    except ImportError as error:
        raise DebiasQAError(
            "`cluster` needs submitit. Install it with: pip install 'debiasqa[slurm]'"
        ) from error
    logs = out / MODELS / "logs"

    def submit(
        some: Sequence[Job], where: str, request: Mapping[str, Any], gpu: str | None = None
    ) -> list[tuple[Job, Any]]:
        try:
            executor = submitit.AutoExecutor(logs, cluster=cluster)
            executor.update_parameters(**{**_REQUEST, **request, **parameters})
            handles = executor.map_array(ClusterJob(gpu), some, [out] * len(some), [where] * len(some))
        except Exception as error:
            raise DebiasQAError(f"Cannot submit to {cluster}: {first_line(error)}") from error
        return list(zip(some, handles, strict=True))

    gpus = [] if cluster == "slurm" else [name for name in devices(device) if name != "cpu"]
    _log.info("Submitting %d jobs. Their progress is in %s.", len(jobs), logs)
    if not gpus:
        # A Slurm job that was given a GPU and finds none must fail, and not train on the CPU.
        gpu = cluster == "slurm" and device != "cpu" and parameters.get("gpus_per_node") != 0
        request = (_SLURM if cluster == "slurm" else {}) | ({"gpus_per_node": 1} if gpu else {})
        yield from (
            _outcome(*one) for one in submit(jobs, "cuda" if gpu and device == "auto" else device, request)
        )
        return
    # The local executor starts a job at once, so each waits here for a free GPU.
    waiting, free = list(jobs), gpus
    running: list[tuple[str, Job, Any]] = []
    while waiting or running:
        while waiting and free:
            name = free.pop(0)
            running.append((name, *submit([waiting.pop(0)], "cuda", {}, _visible_name(name))[0]))
        time.sleep(1)
        for one in [one for one in running if one[2].done()]:
            running.remove(one)
            free.append(one[0])
            yield _outcome(*one[1:])


def _visible_name(gpu: str) -> str:
    """The local executor hides every GPU, or shows each job the same ones, so a job chooses its own.

    Its `local_setup` would do that through a shell, and loses the job's id where that shell is bash.
    """
    index = torch.device(gpu).index or 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index].strip() if visible else str(index)


def _outcome(job: Job, handle: Any) -> tuple[Job, Faults]:
    try:
        return job, handle.result()
    except Exception as error:
        return job, failed(job, f"{first_line(error)} See {handle.paths.stderr}.")
