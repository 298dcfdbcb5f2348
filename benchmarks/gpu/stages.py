"""One stage of the GPU check, in this process."""

from __future__ import annotations

import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import debiasqa
from benchmarks.gpu import throughput
from debiasqa._model.runtime import Runtime
from debiasqa._store.result import versions
from debiasqa._util.files import write_json

Note = Callable[[str, Any], None]
"""A function that adds a figure to the stage's file."""

_METHODS: dict[str, dict[str, Any]] = {
    "none": {},
    "lm,cfeqa": {"plugins": "lm,cfeqa"},
    "rotate": {"plugins": "rotate"},
    "control": {"answer_sentence": "all"},
}
_CUDA_TESTS = (
    "tests/readers/test_devices.py",
    "tests/runner/test_run.py",
    "tests/plugins/test_every_plugin.py",
    "tests/api/test_on_a_device.py",
)
_CPU_TWINS = "test_devices or on_a_device or mixed_precision or compiling or agrees_with_float32"


def tests(runtime: Runtime, note: Note) -> None:
    """Run the tests that need CUDA, or in a rehearsal their twins for the CPU."""
    outcomes: dict[str, Any] = {"passed": 0, "skipped": 0, "failed": {}}

    class Recorder:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.failed:
                outcomes["failed"][report.nodeid] = report.longreprtext[-1500:]
            elif report.skipped or report.when == "call":
                outcomes[report.outcome] += 1
            note("tests", outcomes)

    chosen = ["-m", "cuda"] if runtime.is_cuda else ["-m", "not cuda", "-k", _CPU_TWINS]
    arguments = ["-q", "--tb=short", "-p", "no:cacheprovider", *chosen, *_CUDA_TESTS]
    if pytest.main(arguments, plugins=[Recorder()]) != pytest.ExitCode.OK:
        raise RuntimeError("Some tests failed, or could not be collected.")


def main_job(runtime: Runtime, kit: Path, note: Note) -> None:
    """Train and score the `small` preset under each of the methods."""
    settings: dict[str, Any] = {
        "model": kit / "model",
        "train": kit / "train.jsonl.gz",
        "eval": kit / "dev.jsonl.gz",
        "preset": "small",
        "device": runtime.device.type,
    }
    if not runtime.is_cuda:
        settings |= {"max_train": 36, "max_eval": 48}
    for name, method in _METHODS.items():
        with tempfile.TemporaryDirectory() as out:
            result = debiasqa.run(out=out, **settings, **method)
        scores = {part: result["scores"]["dev"][part] for part in ("all", "first", "later")}
        note(name, scores | result["timings"] | {"trained on": result["data"]["train"]["questions"]})


def run(stage: str, device: str, kit: Path, file: Path) -> int:
    """Run a stage, write its figures to `file` as they come, and return an exit status."""
    figures: dict[str, Any] = {}

    def note(name: str, value: Any) -> None:
        figures[name] = value
        write_json(file, figures)

    try:
        runtime = Runtime.start(device, "auto", join=False)
        note("where", {"device": runtime.device_name, "precision": runtime.precision, "versions": versions()})
        if stage == "tests":
            tests(runtime, note)
        elif stage == "main":
            main_job(runtime, kit, note)
        else:
            throughput.measure(stage, runtime, kit, note)
    except Exception:
        note("error", traceback.format_exc()[-3000:])
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(run(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
