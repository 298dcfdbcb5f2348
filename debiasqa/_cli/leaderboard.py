"""`debiasqa leaderboard`."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, percent, print_json

_COLUMNS = {
    "first_f1": "First F1",
    "later_f1": "Later F1",
    "all_f1": "All F1",
    "delta_f1": "ΔF1",
    "gap_closed": "Gap closed, %",
}


@click.command("leaderboard")
@click.argument("results", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="Write Markdown, CSV, LaTeX, HTML and plots here.")
@click.option("--verify", is_flag=True, help="Score the stored predictions again, and reject a mismatch.")
@options.data
@click.option(
    "--lead",
    metavar="MODEL|DIR",
    multiple=True,
    help="Open with this model's or folder's results. Repeatable.",
)
@click.option(
    "--methods", metavar="A,B", multiple=True, help="Show these methods, in this order. Repeatable."
)
@options.slices
@options.json_flag
def command(as_json: bool, **settings: Any) -> None:
    """Rank the results of bench, run and evaluate."""
    report = debiasqa.leaderboard(**settings)
    if as_json:
        print_json(report)
        return
    out = console()
    for _, group in groupby(report["rows"], lambda row: (row["board"], row["table"])):
        rows = list(group)
        out.print(_title(rows), style="bold")
        out.print(_table(rows, report["varied"]))
        if rows[0]["all_seen"]:
            out.print("These are no test scores: the models were trained or calibrated on this set.")
    if report["verified"]:
        out.print(f"Verified {report['verified']:,} results.")
    if report["files"]:
        out.print(f"Saved to {settings['out']}", soft_wrap=True)


def _title(rows: list[dict[str, Any]]) -> str:
    """Say what the rows of one table were scored on and trained on."""
    row = rows[0]
    models = " and ".join(dict.fromkeys(row["model"] for row in rows))
    if not row["train_size"]:
        return f"{row['eval_set']}: {row['table']}"
    return f"{row['eval_set']}: {models}. {row['table']}"


def _table(rows: list[dict[str, Any]], varied: list[str]) -> Table:
    """Lay out one table, without the columns that it leaves empty."""
    scores = dict(_COLUMNS)
    if any(row["strict_differs"] for row in rows):
        scores |= {"all_em": "All EM", "all_strict": "All strict"}
    scores = {key: heading for key, heading in scores.items() if any(row[key] is not None for row in rows)}
    varied = [name for name in varied if len({row[name] for row in rows}) > 1]

    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Method", overflow="fold")
    for heading in (*varied, "Seeds", *scores.values()):
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        values = ["" if row[name] is None else str(row[name]) for name in varied]
        table.add_row(_name(row), *values, str(row["seeds"]), *(percent(row[key]) for key in scores))
    return table


def _name(row: dict[str, Any]) -> str:
    name = str(row["label"])
    if row["saw_eval_inputs"]:
        name += " (saw test inputs)"
    if row["package"]:
        name += f" (from {row['package']} {row['version']})"
    return name
