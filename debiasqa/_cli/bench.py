"""`debiasqa bench`."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.flags import with_flags
from debiasqa._cli.output import console, print_json
from debiasqa._util.terminal import printable


def _numbers(values: dict[str, str] | None) -> dict[str, Any]:
    return {key: int(value) if value.isdecimal() else value for key, value in (values or {}).items()}


@click.command("bench")
@click.argument("suite")
@click.option("--out", metavar="DIR", required=True, help="Where results and trained models go.")
@options.data
@click.option("--model", metavar="MODEL", help="In place of the suite's own. It may be openai:NAME.")
@click.option("--grid", "grids", metavar="NAME", multiple=True, help="Run only this grid. Repeatable.")
@click.option("--plugins", metavar="A,B", help="Run this method instead, in the first grid or in --grid.")
@options.set_options
@click.option("--name", help="What the leaderboard calls that method.")
@click.option("--dry-run", is_flag=True, help="List the cells, estimate the time, and run nothing.")
@click.option(
    "--device", metavar="A,B", help="auto (every GPU), or a list with one device for each job at once."
)
@options.precision
@options.micro_batch_size
@click.option("--cluster", type=click.Choice(["slurm", "local"]), help="Submit an array through submitit.")
@click.option(
    "--cluster-option",
    "cluster_options",
    metavar="NAME=VALUE",
    multiple=True,
    callback=lambda _, __, values: _numbers(options.pairs(values, "slurm_partition=gpu")),
    help="One of submitit's parameters. Repeatable.",
)
@options.chat_settings
@options.json_flag
def command(suite: str, as_json: bool, **settings: Any) -> None:
    """Run a grid of methods, training subsets and seeds.

    SUITE is a TOML file, or one of smoke, small, small-shift, small-skew, small-natural, base, paper and
    documents. Finished cells are skipped, so the same command continues a suite.
    """
    report = debiasqa.bench(suite, **settings)
    for cell in report["cells"]:
        cell["error"] = cell["error"] and with_flags(cell["error"])
    states = Counter(cell["state"] for cell in report["cells"])
    if as_json:
        print_json(report)
    else:
        table = Table("Method", "Subset", "Seed", "Scored on", "State", box=box.SIMPLE_HEAD)
        for cell in report["cells"]:
            table.add_row(*(str(cell[key]) for key in ("method", "subset", "seed", "eval", "state")))
        console().print(table)
        summary = ", ".join(f"{count} {state}" for state, count in states.items())
        models = f" Models needed: {report['trainings']}." if states["left"] and settings["dry_run"] else ""
        click.echo(f"Cells: {summary}.{models}")
        if seconds := report["estimated_seconds"]:
            span = f"{seconds / 3600:,.1f} hours" if seconds > 5400 else f"{math.ceil(seconds / 60)} min"
            click.echo(f"On one such device, that takes roughly {span}.")
        elif models:
            click.echo(
                "No time is estimated. That needs an encoder's config.json, and local data or its size."
            )
    for cell in report["cells"]:
        if cell["error"]:
            click.echo(printable(f"Error in {cell['path']}: {cell['error']}"), err=True)
    if states["failed"]:
        raise SystemExit(1)
