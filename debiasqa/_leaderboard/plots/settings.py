"""F1 against an option that was swept, or against a setting or an option that a grid varied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from debiasqa._evaluation.figures import canvas
from debiasqa._leaderboard.plots.drawing import SIZE, Drawing, add_legend, legend_label, wrapped
from debiasqa._leaderboard.plots.styles import Styles
from debiasqa._leaderboard.rows import Board, Row, Sweep, Table, value_text, with_values


def draw_sweeps(board: Board, styles: Styles) -> list[Drawing]:
    """Draw F1 against each swept option, in a plot for each training set."""
    drawings = []
    for table in board.tables:
        by_option = defaultdict(list)
        for row in table.rows:
            if row.sweep:
                by_option[row.sweep.option].append((row, row.sweep))
        for option, sweeps in by_option.items():
            figure = _sweep_figure(option, sweeps, styles)
            caption = f"F1 against {option}. {table.title}. Dotted: the same model without inference plugins."
            drawings.append(
                Drawing(f"Sweep of {option}", caption, figure, [table], [row for row, _ in sweeps])
            )
    return drawings


def _sweep_figure(option: str, sweeps: Sequence[tuple[Row, Sweep]], styles: Styles) -> Figure:
    figure, axes = canvas(option, "F1", SIZE)
    is_numeric = all(_is_number(value) for _, sweep in sweeps for value in sweep.f1)
    style_of = styles.for_plot(row.full_label for row, _ in sweeps)
    lines = []
    for row, sweep in sweeps:
        values = sorted(sweep.f1, key=float) if is_numeric else list(sweep.f1)
        x = np.array(values, dtype=float if is_numeric else str)
        f1 = [sweep.f1[value] for value in values]
        style = style_of[row.full_label]
        lines += axes.plot(x, f1, label=legend_label(row.full_label, row), markersize=4, **style)
        axes.axhline(sweep.f1_without_inference_plugins, color=style["color"], linestyle=":")
    add_legend(figure, lines)
    return figure


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def draw_varied(board: Board, styles: Styles) -> list[Drawing]:
    """Draw F1 against each varied setting or option, for each table that has two of its values or more."""
    drawings = []
    for table in board.tables:
        for name in board.varied:
            rows = [row for row in table.rows if _has(row, name)]
            if len({value_text(row.varied[name]) for row in rows}) > 1:
                drawings.append(_draw_against(name, table, rows, styles))
    return drawings


def _has(row: Row, name: str) -> bool:
    """Tell whether a setting or an option applies to a row. An option does only if the row has its plugin."""
    plugin, is_option, _ = name.partition(".")
    return not is_option or any(summary.name == plugin for summary in row.plugins)


def _draw_against(name: str, table: Table, rows: Sequence[Row], styles: Styles) -> Drawing:
    """Draw a curve for each method and each combination of the other varied values."""
    curves = defaultdict(list)
    for row in rows:
        others = {other: value for other, value in row.varied.items() if other != name}
        curves[with_values(row.label, others)].append(row)
    # A baseline lacks every option, so it is a level line.
    baselines = [row for row in table.rows if not row.plugins and not _has(row, name)]
    style_of = styles.for_plot([*curves, *(row.full_label for row in baselines)])

    figure, axes = canvas(name, "F1 on all questions", SIZE)
    x_of = _lay_out(axes, [row.varied[name] for row in rows])
    lines = []
    for label, points in curves.items():
        points.sort(key=lambda row: x_of[value_text(row.varied[name])])
        x = [x_of[value_text(row.varied[name])] for row in points]
        f1 = [row.f1 for row in points]
        style = style_of[label]
        axes.errorbar(
            x, f1, [row.f1_margin for row in points], fmt="none", ecolor=style["color"], elinewidth=0.8
        )
        lines += axes.plot(x, f1, label=legend_label(label, points[0]), markersize=5, **style)
    for row in baselines:
        colour = style_of[row.full_label]["color"]
        lines.append(
            axes.axhline(row.f1, color=colour, linestyle=":", label=legend_label(row.full_label, row))
        )
    add_legend(figure, lines)
    caption = f"F1 against {name}. {table.title}. Bars are 95% intervals over test passages."
    return Drawing(f"F1 against {name}", caption, figure, [table], [*rows, *baselines])


def _lay_out(axes: Axes, values: Sequence[Any]) -> Mapping[str, float]:
    """Give each value a tick on the horizontal axis, and return its place by its text."""
    if all(type(value) in (int, float) for value in values):
        x_of = {value_text(value): value for value in sorted(values)}
        if _is_logarithmic(list(x_of.values())):
            axes.set_xscale("log")
            axes.minorticks_off()
    else:
        x_of = {text: number for number, text in enumerate(sorted(set(map(value_text, values))))}
    axes.set_xticks(list(x_of.values()), [wrapped(text, width=16) for text in x_of])
    return x_of


def _is_logarithmic(values: Sequence[float]) -> bool:
    """Tell whether rising values lie more evenly on a logarithmic axis. Two do at a ratio of 3."""
    if values[0] <= 0 or values[-1] < 3 * values[0]:
        return False
    steps = [high - low for low, high in pairwise(values)]
    log_steps = np.diff(np.log(values))
    return len(values) == 2 or bool(min(log_steps) / max(log_steps) > min(steps) / max(steps))
