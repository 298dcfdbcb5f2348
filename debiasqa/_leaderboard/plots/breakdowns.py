"""The methods of one table, with their F1 by answer position or by question."""

from __future__ import annotations

import math
from typing import NamedTuple

from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.figures import canvas
from debiasqa._leaderboard.plots.drawing import (
    SIZE,
    Curve,
    Drawing,
    add_legend,
    draw_curves,
    f1_by_position,
    legend_label,
    wrapped,
)
from debiasqa._leaderboard.plots.styles import BASELINE_STYLE, CONTROL_STYLE, Style, Styles
from debiasqa._leaderboard.rows import Board, Row, Table

_MOST_METHODS = 4
"""How many methods a plot shows besides the baseline and the control, unless the user chose them."""
_MOST_QUESTIONS = 20


class _Shown(NamedTuple):
    row: Row
    label: str
    style: Style


def draw_by_position(board: Board, table: Table, styles: Styles) -> Drawing:
    shown, remark = _choose(table, styles)
    curves = []
    for row, label, style in shown:
        margins = [row.position_margins[position] for position in POSITIONS]
        curves.append(Curve(label, style, f1_by_position(row), margins))

    measure = "Score" if board.ranks_orders else "F1"
    if board.has_documents:
        title, x_label = f"{measure} by the gold document's rank", "Retriever's rank of the gold document"
    else:
        title, x_label = f"{measure} by answer position", f"{board.unit.capitalize()} that holds the answer"
    figure, axes = canvas(x_label, measure, SIZE)
    draw_curves(figure, axes, POSITIONS, curves)
    axes.set_ylim(bottom=0)
    caption = f"{title}. {table.title}. Bars are approximate 95% intervals.{remark}"
    return Drawing(title, caption, figure, [table], [row for row, _, _ in shown])


def draw_by_question(board: Board, table: Table, styles: Styles) -> Drawing:
    """Draw a line for each question that repeats, with a marker for each method."""
    shown, remark = _choose(table, styles)
    repeated = list(dict.fromkeys(question for row in board.rows for question in row.question_f1))
    questions = repeated[:_MOST_QUESTIONS]
    if len(questions) < len(repeated):
        remark += f" It shows {len(questions)} of the {len(repeated)} questions."

    figure, axes = canvas("F1", "", (SIZE[0], 1.8 + 0.42 * len(questions)))
    lines = []
    for index, (row, label, style) in enumerate(shown):
        shift = 0.5 * ((index + 0.5) / len(shown) - 0.5)  # So that equal scores do not hide each other.
        f1 = [row.question_f1.get(question, math.nan) for question in questions]
        heights = [number + shift for number in range(len(questions))]
        lines += axes.plot(
            f1, heights, label=label, markersize=5, **{"marker": "|", **style, "linestyle": ""}
        )
    axes.set_yticks(
        range(len(questions)), [wrapped(question, 28) for question in questions], fontsize="small"
    )
    axes.invert_yaxis()
    add_legend(figure, lines)
    caption = f"F1 by question. {table.title}.{remark}"
    return Drawing("F1 by question", caption, figure, [table], [row for row, _, _ in shown])


def _choose(table: Table, styles: Styles) -> tuple[list[_Shown], str]:
    """Choose the rows to draw. Also return a sentence for the caption, if some are left out."""
    baseline = table.baseline if table.baseline in table.rows else None
    rows = [row for row in table.rows if row is not baseline]
    remark = ""
    if not table.is_selection and len(rows) > _MOST_METHODS:
        rows = _best_distinct_rows(table)[:_MOST_METHODS]
        which = (
            "the best ones" if table.rows[0].train_size is None else "the best ones that differ in training"
        )
        if baseline:
            remark = f" It shows {len(rows) + 1} of the {len(table.rows)} methods: {which}, and the baseline."
        else:
            remark = f" It shows {len(rows)} of the {len(table.rows)} methods: {which}."

    style_of = styles.for_plot(row.full_label for row in rows)
    shown = [_Shown(row, legend_label(row.full_label, row), style_of[row.full_label]) for row in rows]
    if baseline:
        shown.append(_Shown(baseline, legend_label(baseline.full_label, baseline), BASELINE_STYLE))
    if table.control:
        shown.append(_Shown(table.control, "control", CONTROL_STYLE))
    return shown, remark


def _best_distinct_rows(table: Table) -> list[Row]:
    """List the main rows but for the baseline. Of the rows that were trained alike, keep only the best."""
    best: dict[tuple[str, ...], Row] = {}
    for row in table.main_rows:
        if row is table.baseline:
            continue
        if row.train_size is None:
            best.setdefault((row.full_label,), row)
        else:
            training_plugins = tuple(plugin.name for plugin in row.plugins if plugin.needs_training)
            best.setdefault(training_plugins, row)
    return list(best.values())
