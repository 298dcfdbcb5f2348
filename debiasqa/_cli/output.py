"""What commands print on standard output."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from debiasqa._evaluation.metrics import METRICS
from debiasqa._evaluation.repeats import main_questions
from debiasqa._shortcuts.registry import wording
from debiasqa._util.errors import clipped
from debiasqa._util.terminal import printable

GATE_FAILED = 3
"""The exit status of a check that ran, and did not pass."""

_METRIC_HEADINGS = {"em": "EM", "f1": "F1", "strict": "Strict"}
_SCORES_IN_A_LINE = 6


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
    """Print one evaluation set's scores by answer position and by question, for each system in `columns`."""
    out = console()
    # A finished run may be from a release that stored neither these counts nor scores by question.
    errors = {label: scores.get("number_errors", 0) for label, scores in columns.items()}
    metrics = METRICS if any(errors.values()) else ("em", "f1")
    by_slice = {label: slices_by_label(scores, unit) for label, scores in columns.items()}
    _print_tables(title, "Answer in", by_slice, metrics)
    for label, count in errors.items():
        if count:
            out.print(number_errors_line(label, count))

    by_question = {label: main_questions(scores) for label, scores in columns.items()}
    if all(by_question.values()):
        _print_tables(None, "Question", by_question, METRICS)
        print_unlisted_questions(next(iter(columns.values())))


def _print_tables(
    title: str | None, heading: str, columns: Mapping[str, Mapping[str, Any]], metrics: Sequence[str]
) -> None:
    """Print the systems side by side, in as many tables as a terminal of 80 characters needs."""
    systems = list(columns.items())
    in_one = _SCORES_IN_A_LINE // len(metrics)
    for start in range(0, len(systems), in_one):
        console().print(_score_table(title, heading, dict(systems[start : start + in_one]), metrics))


def _score_table(
    title: str | None, heading: str, columns: Mapping[str, Mapping[str, Any]], metrics: Sequence[str]
) -> Table:
    """Make a table of scores. Each system in `columns` has them by the label of their row."""
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    table.add_column(heading, overflow="fold")
    table.add_column("Questions", justify="right", no_wrap=True)
    names = "  ".join(f"{_METRIC_HEADINGS[metric]:>6}" for metric in metrics)
    for label in columns:
        # With a fixed width, a long label or question wraps, and a row of scores does not.
        above = f"{label}\n{names}" if label else names
        table.add_column(above, justify="right", overflow="fold", width=len(names))
    for name, first in next(iter(columns.values())).items():
        cells = [
            "  ".join(f"{percent(rows[name][metric]):>6}" for metric in metrics) for rows in columns.values()
        ]
        table.add_row(clipped(name), f"{first['n']:,}", *cells, style="bold" if name == "all" else None)
    return table


def number_errors_line(system: str, count: int) -> str:
    """Say why a table has the strict match. `system` is empty if there is only one."""
    whose = f" ({system})" if system else ""
    return f"Wrong numbers or signs that EM accepts{whose}: {count:,}."


def print_unlisted_questions(scores: Mapping[str, Any]) -> None:
    """Say how many repeated questions the table by question leaves out, if any."""
    unlisted = len(scores["by_question"]) - len(main_questions(scores))
    if unlisted:
        console().print(f"--json has {unlisted:,} more repeated questions.")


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
