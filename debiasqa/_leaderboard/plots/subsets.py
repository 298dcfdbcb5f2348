"""Plots that follow a method through the training subsets of a board."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.figures import canvas
from debiasqa._leaderboard.plots.drawing import (
    SIZE,
    Curve,
    Drawing,
    draw_curves,
    f1_by_position,
    legend_label,
)
from debiasqa._leaderboard.plots.styles import Style, Styles
from debiasqa._leaderboard.rows import Board, Row, Table


def draw_skews(board: Board, styles: Styles) -> list[Drawing]:
    """Draw F1 as the training data goes from one position alone, through its mixtures, to unfiltered."""
    mixtures = [table for table in board.tables if table.share is not None]
    drawings = []
    for subset, size in dict.fromkeys((table.subset, table.train_size) for table in mixtures):
        tables = [
            table for table in board.tables if table.subset in (subset, "all") and table.train_size == size
        ]
        rows = {row.full_label: row for table in tables if table.share is not None for row in table.rows}
        style_of = styles.for_plot(rows)
        curves = [_skew_curve(label, tables, style_of[label]) for label in sorted(rows)]
        figure, axes = canvas(f"Training answers in sentence {subset}", "F1 on all questions", SIZE)
        draw_curves(figure, axes, [_skew_tick(table) for table in tables], curves)
        caption = f"F1 by the skew of {size:,} training questions. Bars are 95% intervals over test passages."
        drawings.append(Drawing("How much skew does harm", caption, figure, tables, list(rows.values())))
    return drawings


def _skew_curve(label: str, tables: Sequence[Table], style: Style) -> Curve:
    """Follow one method through the tables, with a gap where a table lacks it."""
    rows = [_find_row(table, label) for table in tables]
    first = next(row for row in rows if row)
    f1 = [row.f1 if row else math.nan for row in rows]
    margins = [row.f1_margin if row else 0 for row in rows]
    return Curve(legend_label(label, first), style, f1, margins)


def _find_row(table: Table, label: str) -> Row | None:
    return next((row for row in table.rows if row.full_label == label), None)


def _skew_tick(table: Table) -> str:
    if table.subset == "all":
        return "unfiltered"
    return "100%" if table.share is None else f"{100 * table.share:g}%"


def draw_heat_maps(board: Board) -> list[Drawing]:
    """Draw F1 by training and test position, for the methods that were trained on the most subsets."""
    unmixed = [table for table in board.tables if table.share is None]
    grids: dict[str, dict[str, Row]] = {}  # By label, and then by training subset.
    for table in unmixed:
        for row in table.rows:
            grids.setdefault(row.full_label, {}).setdefault(table.subset, row)

    most_subsets = max((len(grid) for grid in grids.values()), default=0)
    labels = [label for label, grid in grids.items() if len(grid) == most_subsets]
    labels.sort(key=lambda label: (label != "none", label))
    rows = [row for label in labels for row in grids[label].values()]
    scores = [f1 for row in rows for f1 in f1_by_position(row) if not math.isnan(f1)]
    if most_subsets < 2 or not scores:
        return []

    # All the maps share one scale, which spans their scores, and at least one point.
    lowest = min(scores)
    highest = max(*scores, lowest + 1)
    levels = list(MaxNLocator(10, integer=True).tick_values(lowest, highest))
    drawings = []
    for label in labels:
        grid = grids[label]
        tables = [table for table in unmixed if table.subset in grid]
        caption = f"F1 of {label}, by training and test position."
        figure = _heat_map(grid, levels)
        drawings.append(Drawing(f"Heat map of {label}", caption, figure, tables, list(grid.values())))
    return drawings


def _heat_map(row_by_subset: Mapping[str, Row], levels: Sequence[float]) -> Figure:
    values = np.array([f1_by_position(row) for row in row_by_subset.values()])
    figure = Figure(figsize=(4, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Test answers in sentence", ylabel="Training answers in sentence")
    mesh = axes.pcolormesh(values, cmap="viridis", norm=BoundaryNorm(levels, 256))
    figure.colorbar(mesh, label="F1")

    dark_below = 0.4 * levels[0] + 0.6 * levels[-1]
    for (y, x), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else f"{value:.0f}"
        colour = "white" if value < dark_below else "black"
        axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(len(POSITIONS)) + 0.5, POSITIONS)
    axes.set_yticks(np.arange(len(row_by_subset)) + 0.5, list(row_by_subset))
    axes.invert_yaxis()
    return figure
