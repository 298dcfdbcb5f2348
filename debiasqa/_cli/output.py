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

from debiasqa._util.terminal import printable


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def console() -> Console:
    """A console that prints users' text as text: no markup, and no escape codes."""
    return _Console(markup=False, emoji=False, highlight=False)


GATE_FAILED = 3
"""The exit status of a check that ran, and did not pass."""


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_scores(title: str, columns: Mapping[str, Mapping[str, Any]], unit: str) -> None:
    """Print one evaluation set's scores by answer position, for each labelled system in `columns`."""
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    table.add_column("Answer in")
    table.add_column("Questions", justify="right")
    for label in columns:
        table.add_column(f"{label}\n    EM      F1".lstrip("\n"), justify="right", overflow="fold")
    systems = [slices(scores, unit) for scores in columns.values()]
    for name, first in systems[0].items():
        cells = [f"{percent(s[name]['em']):>6}  {percent(s[name]['f1']):>6}" for s in systems]
        table.add_row(name, f"{first['n']:,}", *cells, style="bold" if name == "all" else None)
    console().print(table)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def labels(title: str, shortcut: str | None, documents: object) -> tuple[str, str]:
    """A table's title, and what its positions count. `documents` is true if the questions have lists."""
    from debiasqa._shortcuts.registry import wording

    say = wording(shortcut).say
    return title + say("order"), "document" if documents else say("unit")


def slices(scores: Mapping[str, Any], unit: str) -> dict[str, Any]:
    """By label."""
    rows = {f"{unit} {position}": cell for position, cell in scores["by_sentence"].items()}
    rows["later (2+)"] = scores["later"]
    rows |= {f"slice {name}": cell for name, cell in scores.get("slices", {}).items()}
    return rows | {name: scores[name] for name in ("answerable", "unanswerable", "all") if name in scores}
