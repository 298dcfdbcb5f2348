"""`python3 -m benchmarks.gpu`: run each stage in a process of its own, with the kit's wheels.

It imports the standard library only, because the node may lack the rest until the wheels are unpacked.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KIT = ROOT / "gpu-kit"
STAGES = ("tests", "main", "speed-12", "speed-64", "graphs", "compile")

_STAGE_SECONDS = 470


def environment(kit: Path, scratch: Path) -> dict[str, str]:
    """Unpack the kit's wheels, and return the environment variables under which a stage runs."""
    for wheel in (kit / "wheels").glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "site")
    # The checkout's code goes before that of our own wheel, which is there for its entry points.
    paths = [str(ROOT), str(ROOT / "plugins"), str(scratch / "site")]
    if os.environ.get("PYTHONPATH"):
        paths.append(os.environ["PYTHONPATH"])
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        "DEBIASQA_CACHE": str(scratch / "cache"),
    }


def run_stage(stage: str, device: str, kit: Path, out: Path, env: Mapping[str, str]) -> str:
    """Run one stage, and return how it ended. That is added to the figures that it wrote to its file."""
    file = out / f"{stage}.json"
    began = time.monotonic()
    file.write_text("{}")
    command = [sys.executable, "-m", "benchmarks.gpu.stages", stage, device, str(kit), str(file)]
    try:
        code = subprocess.run(command, cwd=ROOT, env=env, timeout=_STAGE_SECONDS, check=False).returncode
        state = "failed" if code else "passed"
    except subprocess.TimeoutExpired:
        state = "timed out"
    ending = {"state": state, "seconds": round(time.monotonic() - began)}
    file.write_text(json.dumps(json.loads(file.read_text()) | ending, indent=2) + "\n")
    print(f"Stage {stage} {state} after {ending['seconds']} s. Its figures are in {file}.", flush=True)
    return state


def main() -> int:
    parser = argparse.ArgumentParser(
        "python3 -m benchmarks.gpu", description="Test and time debiasqa on a GPU."
    )
    parser.add_argument("--stage", choices=STAGES, action="append", help="run only this stage; repeatable")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a small rehearsal")
    parser.add_argument("--kit", type=Path, default=KIT)
    parser.add_argument("--out", type=Path, default=ROOT / "runs/gpu", help="where the JSON files go")
    parser.add_argument(
        "--debiasqa", nargs=argparse.REMAINDER, help="instead, run debiasqa with what follows"
    )
    given = parser.parse_args()
    if not (given.kit / "model").is_dir():
        parser.error(f"there is no kit at {given.kit}. Where there is a network, run: make gpu-kit")
    kit, out = given.kit.resolve(), given.out.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(kit, Path(scratch))
        if given.debiasqa is not None:
            return subprocess.run(
                [sys.executable, "-m", "debiasqa", *given.debiasqa], env=env, check=False
            ).returncode
        out.mkdir(parents=True, exist_ok=True)
        states = {run_stage(stage, given.device, kit, out, env) for stage in given.stage or STAGES}
    return 0 if states == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
