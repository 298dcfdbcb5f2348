"""`debiasqa bench`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.messages import with_flags
from debiasqa._cli.output import console, print_json
from debiasqa._cli.setting_flags import setting_flags
from debiasqa._store.settings import Settings
from debiasqa._util.terminal import printable

_MOST_MINUTES = 90
"""A longer estimate is given in hours."""


def _parse_cluster_options(items: Sequence[str]) -> dict[str, Any]:
    """Parse NAME=VALUE items, and read a value that is all digits as a number."""
    pairs = options.parse_pairs(items, "slurm_partition=gpu") or {}
    return {name: int(value) if value.isdecimal() else value for name, value in pairs.items()}


@click.command("bench")
@click.argument("suite")
@click.option("--out", metavar="DIR", required=True, help="Where results and trained models go.")
@options.data
@click.option("--model", metavar="MODEL", help="Use this model, or openai:NAME, in place of the suite's.")
@click.option("--grid", "grids", metavar="NAME", multiple=True, help="Run only this grid. Repeatable.")
@click.option(
    "--plugins",
    metavar="A,B",
    multiple=True,
    callback=options.callback(options.join_plugins),
    help="Run this method instead, in the first grid or in --grid.",
)
@setting_flags("options")
@click.option("--name", help="What the leaderboard calls that method.")
@click.option("--submit", is_flag=True, help="Record that method's package, version and link in its cells.")
@click.option("--link", metavar="URL", help="Where that package can be had, if its metadata does not say.")
@click.option("--dry-run", is_flag=True, help="List the cells, estimate the time, and run nothing.")
@click.option(
    "--device", metavar="A,B", help="auto (every GPU), or a list with one device for each job at once."
)
@setting_flags("precision", "micro_batch_size")
@click.option("--cluster", type=click.Choice(["slurm", "local"]), help="Submit an array through submitit.")
@click.option(
    "--cluster-option",
    "cluster_options",
    metavar="NAME=VALUE",
    multiple=True,
    callback=options.callback(_parse_cluster_options),
    help="One of submitit's parameters. Repeatable.",
)
@setting_flags(*Settings.for_chat_only())
@options.json_flag
def command(suite: str, as_json: bool, **settings: Any) -> None:
    """Run a grid of methods, training subsets and seeds.

    SUITE is a TOML file, or one of smoke, small, small-shift, small-skew, small-natural, base, paper,
    receipts and documents. Finished cells are skipped, so the same command continues a suite.
    """
    report = debiasqa.bench(suite, **settings)
    with_errors = [cell for cell in report["cells"] if cell["error"]]
    for cell in with_errors:
        cell["error"] = with_flags(cell["error"])
    if as_json:
        print_json(report)
    else:
        _print_report(report, settings["dry_run"])
        if settings["submit"] and not settings["dry_run"]:
            _print_submission(report)
    for cell in with_errors:
        click.echo(printable(f"Error in {cell['path']}: {cell['error']}"), err=True)
    if any(cell["state"] == "failed" for cell in report["cells"]):
        raise SystemExit(1)


def _print_report(report: dict[str, Any], dry_run: bool) -> None:
    """Print each cell's state and the counts. After a dry run, also say how much work is left."""
    table = Table("Method", "Subset", "Seed", "Scored on", "State", box=box.SIMPLE_HEAD)
    for cell in report["cells"]:
        words = [cell["method"], *(f"{name}={value}" for name, value in cell["varied"].items())]
        values = [str(cell[key]) for key in ("subset", "seed", "eval", "state")]
        table.add_row(printable(" ".join(words)), *values)
    console().print(table)

    states = Counter(cell["state"] for cell in report["cells"])
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    has_work_left = dry_run and states["left"] > 0
    if has_work_left:
        click.echo(f"Cells: {counts}. Models needed: {report['trainings']}.")
    else:
        click.echo(f"Cells: {counts}.")
    if report["estimated_seconds"]:
        click.echo(f"On one such device, that takes roughly {_duration(report['estimated_seconds'])}.")
    elif has_work_left:
        click.echo("No time is estimated. That needs an encoder's config.json, and local data or its size.")


def _print_submission(report: dict[str, Any]) -> None:
    """Say which folders make up the submission, or that none was made."""
    submission = report["submission"]
    if submission is None:
        click.echo("No submission was made, as not every cell is finished. Run the same command again.")
        return
    lines = ["To submit {package} {version} ({link}), commit these folders:".format(**submission)]
    lines += [f"  {Path(report['out'], cell['path'])}" for cell in report["cells"]]
    click.echo(printable("\n".join(lines)))


def _duration(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    if minutes > _MOST_MINUTES:
        return f"{seconds / 3600:,.1f} hours"
    return f"{minutes} min"
