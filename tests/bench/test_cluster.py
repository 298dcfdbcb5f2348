"""What submitit is asked for, and what a job does when its time is up."""

import os
import signal
from unittest.mock import Mock

import pytest
import torch
from click.testing import CliRunner

import debiasqa
from debiasqa._bench.cluster import ClusterJob
from debiasqa._cli import main
from tests.helpers import grid, read

TIME_OUT = """
import os, signal
from pathlib import Path
from debiasqa import Plugin, hookimpl

class Late(Plugin):
    @hookimpl
    def loss(self):
        steps = Path(__file__).with_name("steps")
        with steps.open("a") as file:
            print(os.getpid(), file=file)
        if len(steps.read_text().split()) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
            os.kill(os.getpid(), signal.SIGUSR2)
"""


@pytest.mark.parametrize(("device", "gpu"), [("auto", True), ("cpu", False)])
def test_slurm_gets_one_array_with_memory_and_any_gpu_needed(write_suite, tmp_path, monkeypatch, device, gpu):
    """A stand-in for `sbatch` keeps the script that it is given, and refuses it."""
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\ncp "$1" {tmp_path}/script\necho "no such partition" >&2\nexit 1\n'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    flags = f"--cluster slurm --cluster-option slurm_partition=big --device {device}"
    flags += " --cluster-option timeout_min=9"
    done = CliRunner().invoke(
        main, ["bench", str(write_suite()), "--out", str(tmp_path / "out"), *flags.split()]
    )
    assert "Cannot submit to slurm: no such partition" in done.stderr
    script = (tmp_path / "script").read_text()
    assert all(f"--{line}" in script for line in ("array=0-5", "mem=32GB", "partition=big", "time=9"))
    assert ("--gpus-per-node=1" in script) == gpu


def test_each_local_job_gets_a_gpu_of_its_own(write_suite, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    events = []

    def start(folder, setup, **_):
        assert not setup  # It would bring in a shell, and under bash the job would lose its id.
        return Mock(pid=len(events))

    def note(job, gpu=None, init=ClusterJob.__init__):
        events.append(gpu)
        init(job, gpu)

    monkeypatch.setattr(ClusterJob, "__init__", note)
    monkeypatch.setattr("submitit.local.local.start_controller", start)
    monkeypatch.setattr("submitit.local.local.LocalJob.done", lambda _: True)
    monkeypatch.setattr("submitit.local.local.LocalJob.result", lambda _: events.append("ended") or {})
    monkeypatch.setattr("debiasqa._bench.cluster.time", Mock())
    debiasqa.bench(write_suite(grid("none", "lm", "bp")), out=tmp_path, cluster="local")
    assert events == ["5", "3", "ended", "ended", "5", "ended"]
    monkeypatch.setattr("debiasqa._bench.cluster.run_job", lambda *_: os.environ["CUDA_VISIBLE_DEVICES"])
    assert ClusterJob("3")([], tmp_path, "cuda") == "3"


def test_at_a_time_out_a_job_saves_and_is_requeued(benched, write_suite, tmp_path, monkeypatch):
    """submitit's own signal handling, in this process. Only the call to the scheduler is a stand-in."""
    from submitit.core import job_environment, utils

    from debiasqa._bench.plan import plan_cells
    from debiasqa._bench.suite import read_suite

    (tmp_path / "late.py").write_text(TIME_OUT)
    suite = write_suite(grid("late", more=f'[methods.late]\nplugins = "{tmp_path}/late.py:Late"'))
    delayed = utils.DelayedSubmission(
        ClusterJob(), plan_cells(read_suite(suite), ["main"], {}), tmp_path, "cpu"
    )
    delayed.set_timeout(0, 3)
    scheduler, pickled = Mock(global_rank=0), tmp_path / "job.pkl"
    handler = job_environment.SignalHandler(scheduler, Mock(submitted_pickle=pickled), delayed)
    handlers = {signal.SIGTERM: handler.bypass, signal.SIGUSR2: handler.checkpoint_and_try_requeue}
    before = {number: signal.signal(number, own) for number, own in handlers.items()}
    try:
        with pytest.raises(SystemExit):
            delayed.result()
    finally:
        for number, own in before.items():
            signal.signal(number, own)
    scheduler._requeue.assert_called_once_with(2)

    assert utils.DelayedSubmission.load(pickled).result() == {}
    cell = tmp_path / "dev/k1/late-seed0"
    assert len((tmp_path / "steps").read_text().split()) == read(cell)["training"]["steps"] > 1
    assert read(cell, "spans") == read(benched[0] / "dev/k1/none-seed0", "spans")
