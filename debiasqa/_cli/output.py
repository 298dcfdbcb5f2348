"""What commands print on standard output."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from debiasqa._shortcuts.registry import wording
from debiasqa._util.terminal import printable

GATE_FAILED = 3
"""The exit status of a check that ran, and did not pass."""


class _Console(Console):
    """A console that spells out control characters."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def console() -> Console:
    """Return a console that prints users' text as text: no markup, and no escape codes."""
    return _Console(markup=False, emoji=False, highlight=False)


def print_json(document: object) -> None:
    """Print a document as indented JSON."""
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_scores(title: str, columns: Mapping[str, Mapping[str, Any]], unit: str) -> None:
    """Print one evaluation set's scores by answer position, for each labelled system in `columns`."""
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    table.add_column("Answer in")
    table.add_column("Questions", justify="right")
    for label in columns:
        heading = f"{label}\n    EM      F1" if label else "    EM      F1"
        table.add_column(heading, justify="right", overflow="fold")
    systems = [slices_by_label(scores, unit) for scores in columns.values()]
    for name, first in systems[0].items():
        cells = [f"{percent(system[name]['em']):>6}  {percent(system[name]['f1']):>6}" for system in systems]
        table.add_row(name, f"{first['n']:,}", *cells, style="bold" if name == "all" else None)
    console().print(table)


def percent(value: float | None) -> str:
    """Format a score with two decimals, or as a dash if there is none."""
    return "-" if value is None else f"{value:.2f}"


def title_and_unit(name: str, shortcut: str | None, documents: object) -> tuple[str, str]:
    """Return a table's title, and what its positions count, such as "sentence".

    `documents` is true if the questions have lists of documents.
    """
    words = wording(shortcut)
    unit = "document" if documents else words.say("unit")
    return name + words.say("order"), unit


def slices_by_label(scores: Mapping[str, Any], unit: str) -> dict[str, Any]:
    """Return the scores of each slice, by the label of its row in a table."""
    rows = {f"{unit} {position}": cell for position, cell in scores["by_sentence"].items()}
    rows["later (2+)"] = scores["later"]
    for name, cell in scores.get("slices", {}).items():
        rows[f"slice {name}"] = cell
    for name in ("answerable", "unanswerable", "all"):
        if name in scores:
            rows[name] = scores[name]
    return rows
