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

_COLUMNS = {"first_f1": "First F1", "later_f1": "Later F1", "all_f1": "All F1", "gap_closed": "Gap closed, %"}
_SHARED = ("board", "eval_set", "answer_sentence", "answer_share", "train_size")
"""Rows that agree in these keys stand in one table."""


@click.command("leaderboard")
@click.argument("results", metavar="DIR...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="Write Markdown, CSV, LaTeX, HTML and plots here.")
@click.option("--verify", is_flag=True, help="Score the stored predictions again, and reject a mismatch.")
@options.data
@click.option("--lead", metavar="MODEL", help="Open with this model's results.")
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
    for _, group in groupby(report["rows"], lambda row: [row[key] for key in _SHARED]):
        rows = list(group)
        out.print(_title(rows[0]), style="bold")
        out.print(_table(rows))
        if rows[0]["all_seen"]:
            out.print("These are no test scores: the models were trained or calibrated on this set.")
    if report["verified"]:
        out.print(f"Verified {report['verified']:,} results.")
    if report["files"]:
        out.print(f"Saved to {settings['out']}", soft_wrap=True)


def _title(row: dict[str, Any]) -> str:
    """Say what the rows of one table were scored on and trained on."""
    if not row["train_size"]:
        return f"{row['eval_set']}: evaluated models"
    subset = f"answer sentence: {row['answer_sentence']}"
    if row["answer_share"] is not None:
        subset += f" for {100 * row['answer_share']:g}%"
    return f"{row['eval_set']}: {row['model']}, trained on {row['train_size']:,} questions ({subset})"


def _table(rows: list[dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Method", overflow="fold")
    for heading in ("Seeds", *_COLUMNS.values()):
        table.add_column(heading, justify="right")
    for row in rows:
        label = f"{row['label']} (saw test inputs)" if row["saw_eval_inputs"] else row["label"]
        figures = [percent(row[key]) for key in _COLUMNS]
        table.add_row(label, str(row["seeds"]), *figures)
    return table
