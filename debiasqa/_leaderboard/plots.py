"""The leaderboard's plots."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.figures import canvas, pdf, svg
from debiasqa._leaderboard.boards import Board, Table
from debiasqa._leaderboard.methods import Row
from debiasqa._leaderboard.page_text import one_line

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vP*"
"""One more than the colours, so that 42 methods each have a pair of their own."""
_BASELINE = {"color": "#7d8694", "marker": "x"}
_CONTROL = {"color": "#1b2029", "linestyle": "--"}
_SIZE = (5.2, 4.2)
_MOST_METHODS = 4
"""In the plot by position, beside the baseline and the control."""


class Plot(NamedTuple):
    name: str
    caption: str
    svg: str
    pdf: bytes
    title: str
    trainings: Sequence[str]
    methods: Sequence[str]
    """With `trainings`, what it shows, by which the page filters."""


class Styles(dict[str, dict[str, Any]]):
    """By a method's label. It gets its colour and marker when it is first drawn, and keeps them."""

    def __missing__(self, label: str) -> dict[str, Any]:
        number = len(self)
        return (
            _BASELINE
            if label == "none"
            else self.setdefault(
                label, {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}
            )
        )


class _Curve(NamedTuple):
    label: str
    style: dict[str, Any]
    f1: Sequence[float]
    margins: Sequence[float]


def plots(board: Board, styles: Styles) -> list[Plot]:
    """The first is F1 by answer position."""
    with matplotlib.rc_context({"text.parse_math": False}):  # A method's name may hold dollar signs.
        if board.tables[0].reader:
            return [
                _positions(table, styles, f"place-{number}") for number, table in enumerate(board.tables, 1)
            ]
        return [
            _positions(board.tables[0], styles),
            *_shares(board, styles),
            *_heat_maps(board),
            *_sweeps(board, styles),
        ]


def _positions(table: Table, styles: Styles, name: str = "position") -> Plot:
    best: dict[tuple[str, ...], Row] = {}
    for row in (standing.row for standing in table.standings if standing.row is not table.baseline):
        trained = tuple(p.name for p in row.entries[0].result.plugins if not p.role.is_inference)
        best.setdefault(trained if row.entries[0].train else (row.label,), row)
    shown = [(_label(row), styles[row.label], row) for row in list(best.values())[:_MOST_METHODS]]
    shown += [("none", _BASELINE, table.baseline)] if table.baseline else []
    caption = f"F1 by answer position. {table.title}. Bars are approximate 95% intervals."
    if len(shown) < len(table.standings):
        caption += (
            f" It shows {len(shown)} of the {len(table.standings)} methods: the best ones"
            f"{'' if table.reader else ' that differ in training'}, and the baseline."
        )
    shown += [("control", _CONTROL, table.control.row)] if table.control else []
    curves = [
        _Curve(label, style, _by_position(row), [row.margin_at(position) for position in POSITIONS])
        for label, style, row in shown
    ]
    lists = table.standings[0].row.entries[0].data.documents
    heading = (
        "Retriever's rank of the gold document"
        if lists
        else f"{table.unit.capitalize()} that holds the answer"
    )
    figure, axes = canvas(heading, "F1", _SIZE)
    _draw(figure, axes, POSITIONS, curves)
    axes.set_ylim(bottom=0)
    return _plot(name, "F1 by answer position", caption, figure, [table], [row.label for *_, row in shown])


def _shares(board: Board, styles: Styles) -> Iterator[Plot]:
    """From one position alone, through its mixtures, to unfiltered data."""
    mixtures = [table for table in board.tables if table.share is not None]
    for number, (subset, size) in enumerate(dict.fromkeys((t.subset, t.questions) for t in mixtures), 1):
        tables = [t for t in board.tables if t.subset in (subset, "all") and t.questions == size]
        by_label = [{standing.row.label: standing.row for standing in table.standings} for table in tables]
        labels = sorted({one.row.label for t in tables if t.share is not None for one in t.standings})
        curves = []
        for label in labels:
            rows = [some.get(label) for some in by_label]
            present = next(row for row in rows if row)
            f1 = [row.f1 if row else math.nan for row in rows]
            curves.append(
                _Curve(_label(present), styles[label], f1, [row.margin if row else 0 for row in rows])
            )
        ticks = [
            "unfiltered" if t.subset == "all" else f"{100 if t.share is None else 100 * t.share:g}%"
            for t in tables
        ]
        figure, axes = canvas(f"Training answers in sentence {subset}", "F1 on all questions", _SIZE)
        _draw(figure, axes, ticks, curves)
        caption = f"F1 by the skew of {size:,} training questions. Bars are 95% intervals over test passages."
        yield _plot(f"skew-{number}", "How much skew does harm", caption, figure, tables, labels)


def _heat_maps(board: Board) -> Iterator[Plot]:
    by_method: dict[str, dict[str, Row]] = {}
    for table in (table for table in board.tables if table.share is None):
        for standing in table.standings:
            by_method.setdefault(standing.row.label, {}).setdefault(table.subset, standing.row)
    most = max(map(len, by_method.values()), default=0)
    shown = [
        (label, list(rows), np.array([_by_position(row) for row in rows.values()]))
        for label, rows in sorted(by_method.items(), key=lambda method: (method[0] != "none", method[0]))
        if len(rows) == most > 1
    ]
    scores = [value for *_, values in shown for value in values.flat if not np.isnan(value)]
    if not scores:
        return
    # All the maps share one scale, which spans their scores.
    levels = MaxNLocator(10, integer=True).tick_values(min(scores), max(*scores, min(scores) + 1))
    colours = BoundaryNorm(levels, 256)
    for number, (label, subsets, values) in enumerate(shown, 1):
        figure = Figure(figsize=(4, 3.3), layout="constrained")
        axes = figure.add_subplot(xlabel="Test answers in sentence", ylabel="Training answers in sentence")
        figure.colorbar(axes.pcolormesh(values, cmap="viridis", norm=colours), label="F1")
        for (y, x), value in np.ndenumerate(values):
            is_dark = value < 0.4 * levels[0] + 0.6 * levels[-1]
            text, colour = "–" if np.isnan(value) else f"{value:.0f}", "white" if is_dark else "black"
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour)
        axes.set_xticks(np.arange(len(POSITIONS)) + 0.5, POSITIONS)
        axes.set_yticks(np.arange(len(subsets)) + 0.5, subsets)
        axes.invert_yaxis()
        tables = [table for table in board.tables if table.share is None and table.subset in subsets]
        caption = f"F1 of {label}, by training and test position."
        yield _plot(f"heat-map-{number}", f"Heat map of {label}", caption, figure, tables, [label])


def _sweeps(board: Board, styles: Styles) -> Iterator[Plot]:
    curves: dict[tuple[str, str], list[Row]] = {}
    for table in board.tables:
        for row in (standing.row for standing in table.standings):
            if swept := [entry for entry in row.entries if entry.sweep]:
                alike = [entry for entry in swept if entry.sweep.keys() == swept[0].sweep.keys()]
                curves.setdefault((swept[0].result.sweep[0].option, table.title), []).append(
                    Row(row.name, row.label, alike)
                )
    for number, ((option, title), rows) in enumerate(curves.items(), 1):
        figure, axes = canvas(option, "F1", _SIZE)
        numeric = all(_is_number(value) for row in rows for value in row.entries[0].sweep)
        lines = []
        for row in rows:
            values, colour = list(row.entries[0].sweep), styles[row.label]["color"]
            values = sorted(values, key=float) if numeric else values
            f1 = [fmean(entry.sweep[value] for entry in row.entries) for value in values]
            lines += axes.plot(
                np.array(values, float if numeric else str),
                f1,
                label=_label(row),
                markersize=4,
                **styles[row.label],
            )
            axes.axhline(fmean(e.f1_without_inference or 0 for e in row.entries), color=colour, linestyle=":")
        _add_legend(figure, lines)
        caption = f"F1 against {option}. {title}. Dotted: the same model without inference plugins."
        tables = [table for table in board.tables if table.title == title]
        yield _plot(
            f"sweep-{number}", f"Sweep of {option}", caption, figure, tables, [row.label for row in rows]
        )


def _draw(figure: Figure, axes: Axes, ticks: Sequence[str], curves: Sequence[_Curve]) -> None:
    lines = []
    for index, curve in enumerate(curves):
        x = np.arange(len(ticks)) + 0.04 * (index - (len(curves) - 1) / 2)  # So that the bars stand apart.
        axes.errorbar(x, curve.f1, curve.margins, fmt="none", ecolor=curve.style["color"], elinewidth=0.8)
        lines += axes.plot(x, curve.f1, label=curve.label, markersize=5, **curve.style)
    axes.set_xticks(range(len(ticks)), ticks)
    _add_legend(figure, lines)


def _by_position(row: Row) -> list[float]:
    return [score.mean if (score := row.score(position, "f1")) else np.nan for position in POSITIONS]


def _label(row: Row) -> str:
    return textwrap.fill(one_line(row.label), 24, max_lines=3, placeholder="…") + " †" * row.saw_eval_inputs


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _add_legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    if lines:
        labels = [str(line.get_label()) for line in lines]
        columns = 3 if max(map(len, labels)) <= 14 else 2
        figure.legend(lines, labels, loc="outside upper center", ncols=columns, frameon=False)


def _plot(
    name: str, title: str, caption: str, figure: Figure, tables: Sequence[Table], methods: Sequence[str]
) -> Plot:
    return Plot(name, caption, svg(figure), pdf(figure), title, [table.title for table in tables], methods)
