"""The leaderboard's plots."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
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
from debiasqa._leaderboard.rows import Board, Row, Sweep, Table
from debiasqa._leaderboard.sheets import marked, one_line

Style = Mapping[str, Any]
"""Keywords for matplotlib's `plot`."""

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vP*"
"""One more than the colours, so that 42 methods each have a pair of their own."""
_BASELINE_STYLE = {"color": "#7d8694", "marker": "x"}
_CONTROL_STYLE = {"color": "#1b2029", "linestyle": "--"}
_SIZE = (5.2, 4.2)
_MOST_METHODS = 4
"""How many methods the plot by position shows, besides the baseline and the control."""


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    svg: str
    pdf: bytes
    trainings: Sequence[str]
    """The titles of the tables that it draws on. The HTML page filters by them."""
    methods: Sequence[str]
    """The labels of the rows that it shows. The HTML page filters by these too."""


class Styles:
    """Each method's colour and marker. A method gets them when it is first drawn, and keeps them."""

    def __init__(self) -> None:
        self._by_label: dict[str, Style] = {}

    def of(self, label: str) -> Style:
        if label == "none":
            return _BASELINE_STYLE
        if label not in self._by_label:
            number = len(self._by_label)
            self._by_label[label] = {
                "color": _COLOURS[number % len(_COLOURS)],
                "marker": _MARKERS[number % len(_MARKERS)],
            }
        return self._by_label[label]


class _Curve(NamedTuple):
    label: str
    style: Style
    f1: Sequence[float]
    margins: Sequence[float]


def board_plots(board: Board, styles: Styles) -> list[Plot]:
    """Draw all plots of a board. The first shows F1 by answer position."""
    with matplotlib.rc_context({"text.parse_math": False}):  # A method's name may hold dollar signs.
        if board.ranks_orders:
            return [
                _position_plot(board, table, styles, name=f"place-{number}")
                for number, table in enumerate(board.tables, 1)
            ]
        return [
            _position_plot(board, board.tables[0], styles, name="position"),
            *_skew_plots(board, styles),
            *_heat_maps(board),
            *_sweep_plots(board, styles),
        ]


def _position_plot(board: Board, table: Table, styles: Styles, name: str) -> Plot:
    rows = _best_distinct_rows(table)[:_MOST_METHODS]
    curves = [_position_curve(row, _legend_label(row), styles.of(row.label)) for row in rows]
    if table.baseline:
        rows.append(table.baseline)
        curves.append(_position_curve(table.baseline, "none", _BASELINE_STYLE))

    caption = f"F1 by answer position. {table.title}. Bars are approximate 95% intervals."
    if len(rows) < len(table.rows):
        which = "the best ones" if board.ranks_orders else "the best ones that differ in training"
        caption += f" It shows {len(rows)} of the {len(table.rows)} methods: {which}, and the baseline."

    if table.control:
        rows.append(table.control)
        curves.append(_position_curve(table.control, "control", _CONTROL_STYLE))

    if board.has_documents:
        x_label = "Retriever's rank of the gold document"
    else:
        x_label = f"{board.unit.capitalize()} that holds the answer"
    figure, axes = canvas(x_label, "F1", _SIZE)
    _draw_curves(figure, axes, POSITIONS, curves)
    axes.set_ylim(bottom=0)
    return _plot(name, "F1 by answer position", caption, figure, [table], [row.label for row in rows])


def _best_distinct_rows(table: Table) -> list[Row]:
    """List the rows but for the baseline. Of the rows that were trained alike, keep only the best."""
    best: dict[tuple[str, ...], Row] = {}
    for row in table.rows:
        if row is table.baseline:
            continue
        if row.train_size is None:
            best.setdefault((row.label,), row)
        else:
            training_plugins = tuple(plugin.name for plugin in row.plugins if plugin.needs_training)
            best.setdefault(training_plugins, row)
    return list(best.values())


def _position_curve(row: Row, label: str, style: Style) -> _Curve:
    margins = [row.position_margins[position] for position in POSITIONS]
    return _Curve(label, style, _f1_by_position(row), margins)


def _skew_plots(board: Board, styles: Styles) -> list[Plot]:
    """Draw F1 as the training data goes from one position alone, through its mixtures, to unfiltered."""
    mixtures = [table for table in board.tables if table.share is not None]
    series = dict.fromkeys((table.subset, table.train_size) for table in mixtures)
    plots = []
    for number, (subset, size) in enumerate(series, 1):
        tables = [
            table for table in board.tables if table.subset in (subset, "all") and table.train_size == size
        ]
        labels = sorted({row.label for table in tables if table.share is not None for row in table.rows})
        curves = [_skew_curve(label, tables, styles) for label in labels]
        figure, axes = canvas(f"Training answers in sentence {subset}", "F1 on all questions", _SIZE)
        _draw_curves(figure, axes, [_skew_tick(table) for table in tables], curves)
        caption = f"F1 by the skew of {size:,} training questions. Bars are 95% intervals over test passages."
        plots.append(_plot(f"skew-{number}", "How much skew does harm", caption, figure, tables, labels))
    return plots


def _skew_curve(label: str, tables: Sequence[Table], styles: Styles) -> _Curve:
    """Follow one method through the tables, with a gap where a table lacks it."""
    rows = [_find_row(table, label) for table in tables]
    first = next(row for row in rows if row)
    f1 = [row.f1 if row else math.nan for row in rows]
    margins = [row.f1_margin if row else 0 for row in rows]
    return _Curve(_legend_label(first), styles.of(label), f1, margins)


def _find_row(table: Table, label: str) -> Row | None:
    return next((row for row in table.rows if row.label == label), None)


def _skew_tick(table: Table) -> str:
    if table.subset == "all":
        return "unfiltered"
    return "100%" if table.share is None else f"{100 * table.share:g}%"


def _heat_maps(board: Board) -> list[Plot]:
    """Draw F1 by training and test position, for the methods that were trained on the most subsets."""
    unmixed = [table for table in board.tables if table.share is None]
    grids: dict[str, dict[str, list[float]]] = {}  # By label, and then by training subset.
    for table in unmixed:
        for row in table.rows:
            grids.setdefault(row.label, {}).setdefault(table.subset, _f1_by_position(row))

    most_subsets = max((len(grid) for grid in grids.values()), default=0)
    labels = [label for label, grid in grids.items() if len(grid) == most_subsets]
    labels.sort(key=lambda label: (label != "none", label))
    scores = [f1 for label in labels for line in grids[label].values() for f1 in line if not math.isnan(f1)]
    if most_subsets < 2 or not scores:
        return []

    # All the maps share one scale, which spans their scores, and at least one point.
    lowest = min(scores)
    highest = max(*scores, lowest + 1)
    levels = list(MaxNLocator(10, integer=True).tick_values(lowest, highest))
    plots = []
    for number, label in enumerate(labels, 1):
        figure = _draw_heat_map(grids[label], levels)
        tables = [table for table in unmixed if table.subset in grids[label]]
        caption = f"F1 of {label}, by training and test position."
        plots.append(_plot(f"heat-map-{number}", f"Heat map of {label}", caption, figure, tables, [label]))
    return plots


def _draw_heat_map(f1_by_subset: Mapping[str, Sequence[float]], levels: Sequence[float]) -> Figure:
    values = np.array(list(f1_by_subset.values()))
    figure = Figure(figsize=(4, 3.3), layout="constrained")
    axes = figure.add_subplot(xlabel="Test answers in sentence", ylabel="Training answers in sentence")
    mesh = axes.pcolormesh(values, cmap="viridis", norm=BoundaryNorm(levels, 256))
    figure.colorbar(mesh, label="F1")

    dark_below = 0.4 * levels[0] + 0.6 * levels[-1]
    for (y, x), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else f"{value:.0f}"
        colour = "white" if value < dark_below else "black"
        axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(len(POSITIONS)) + 0.5, POSITIONS)
    axes.set_yticks(np.arange(len(f1_by_subset)) + 0.5, list(f1_by_subset))
    axes.invert_yaxis()
    return figure


def _sweep_plots(board: Board, styles: Styles) -> list[Plot]:
    """Draw F1 against each swept option, in a plot for each training set."""
    groups: dict[tuple[str, str], list[tuple[Row, Sweep]]] = {}
    for table in board.tables:
        for row in table.rows:
            if row.sweep:
                groups.setdefault((row.sweep.option, table.title), []).append((row, row.sweep))

    plots = []
    for number, ((option, training), sweeps) in enumerate(groups.items(), 1):
        figure = _draw_sweeps(option, sweeps, styles)
        caption = f"F1 against {option}. {training}. Dotted: the same model without inference plugins."
        tables = [table for table in board.tables if table.title == training]
        labels = [row.label for row, _ in sweeps]
        plots.append(_plot(f"sweep-{number}", f"Sweep of {option}", caption, figure, tables, labels))
    return plots


def _draw_sweeps(option: str, sweeps: Sequence[tuple[Row, Sweep]], styles: Styles) -> Figure:
    figure, axes = canvas(option, "F1", _SIZE)
    is_numeric = all(_is_number(value) for _, sweep in sweeps for value in sweep.f1)
    lines = []
    for row, sweep in sweeps:
        values = sorted(sweep.f1, key=float) if is_numeric else list(sweep.f1)
        x = np.array(values, dtype=float if is_numeric else str)
        f1 = [sweep.f1[value] for value in values]
        style = styles.of(row.label)
        lines += axes.plot(x, f1, label=_legend_label(row), markersize=4, **style)
        axes.axhline(sweep.f1_without_inference_plugins, color=style["color"], linestyle=":")
    _add_legend(figure, lines)
    return figure


def _draw_curves(figure: Figure, axes: Axes, ticks: Sequence[str], curves: Sequence[_Curve]) -> None:
    lines = []
    for index, curve in enumerate(curves):
        shift = 0.04 * (index - (len(curves) - 1) / 2)  # So that the error bars stand apart.
        x = np.arange(len(ticks)) + shift
        axes.errorbar(x, curve.f1, curve.margins, fmt="none", ecolor=curve.style["color"], elinewidth=0.8)
        lines += axes.plot(x, curve.f1, label=curve.label, markersize=5, **curve.style)
    axes.set_xticks(range(len(ticks)), ticks)
    _add_legend(figure, lines)


def _f1_by_position(row: Row) -> list[float]:
    """Return the mean F1 at each position, or NaN where no question lies."""
    scores = [row.scores[position, "f1"] for position in POSITIONS]
    return [score.mean if score else math.nan for score in scores]


def _legend_label(row: Row) -> str:
    wrapped = textwrap.fill(one_line(row.label), width=24, max_lines=3, placeholder="…")
    return marked(wrapped, row.saw_eval_inputs)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _add_legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    if not lines:
        return
    labels = [str(line.get_label()) for line in lines]
    columns = 3 if max(len(label) for label in labels) <= 14 else 2
    figure.legend(lines, labels, loc="outside upper center", ncols=columns, frameon=False)


def _plot(
    name: str, title: str, caption: str, figure: Figure, tables: Sequence[Table], methods: Sequence[str]
) -> Plot:
    trainings = [table.title for table in tables]
    return Plot(name, title, caption, svg(figure), pdf(figure), trainings, methods)
