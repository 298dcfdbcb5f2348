"""`python -m benchmarks.answering.deployment EXPORT`: serve from an export's own requirements."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from statistics import median

import click

from benchmarks.answering.serving import ask, server
from debiasqa import Example

_QUESTION = Example("0", "When did it open?", "It seats 40. It opened in 1969.", (0,))
_ANSWER = "import debiasqa, sys; debiasqa.Answerer(sys.argv[1]).answer(*sys.argv[2:])"


@click.command()
@click.argument("export", type=click.Path(exists=True, resolve_path=True))
@click.option("--rounds", default=5, show_default=True, help="New processes to time.")
def main(export: str, rounds: int) -> None:
    """Install EXPORT's requirements, check that its server answers, and time a first answer.

    The time runs from starting Python until it has answered and ended.
    """
    with tempfile.TemporaryDirectory() as folder:
        python = _install(export, folder)
        size = sum(file.lstat().st_size for file in Path(folder, "lib").rglob("*"))
        with server(export, python) as (port, _):
            status, reply = ask(port, _QUESTION)
        if status != 200:
            raise click.ClickException(f"The server answered {status}: {reply}")
        seconds = [_time_first_answer(python, export) for _ in range(rounds)]
    click.echo(json.dumps({"MB": round(size / 1e6), "seconds": round(median(seconds), 2), "reply": reply}))


def _install(export: str, folder: str) -> str:
    """Make an environment with the export's requirements and this checkout, and return its Python."""
    venv.create(folder, symlinks=True)
    python = str(Path(folder, "bin/python"))
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
    subprocess.run([*pip, "-r", Path(export, "requirements.txt")], check=True)
    subprocess.run([*pip, "--no-deps", Path(__file__).parents[2]], check=True)
    return python


def _time_first_answer(python: str, export: str) -> float:
    began = time.perf_counter()
    subprocess.run([python, "-I", "-c", _ANSWER, export, _QUESTION.question, _QUESTION.context], check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
