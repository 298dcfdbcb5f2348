"""What the plots share: curves, legends, and the title that names the model."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.figures import pdf, svg
from debiasqa._leaderboard.plots.styles import Style
from debiasqa._leaderboard.rows import Board, Row, Table, short_name
from debiasqa._leaderboard.sheets import marked, one_line

SIZE = (5.2, 4.4)


class Drawing(NamedTuple):
    """A figure, with the tables and the rows that it shows."""

    title: str
    caption: str
    figure: Figure
    tables: Sequence[Table]
    rows: Sequence[Row]


class Plot(NamedTuple):
    """A rendered drawing."""

    kind: str
    name: str
    """Its kind, and a number if a board can have several of that kind."""
    title: str
    caption: str
    svg: str
    pdf: bytes
    trainings: Sequence[str]
    """The titles of the tables that it draws on. The HTML page filters by them."""
    methods: Sequence[str]
    """The labels of the rows that it shows. The HTML page filters by these too."""


class Curve(NamedTuple):
    label: str
    style: Style
    f1: Sequence[float]
    margins: Sequence[float]


def render(board: Board, drawing: Drawing, kind: str, name: str) -> Plot:
    """Name the model and the test set in a drawing and in its caption, and render it."""
    if board.training:
        model = board.model_title
    else:
        model = short_name(drawing.rows[0].model) if board.ranks_orders else "Evaluated models"
    subject = f"{model} on {board.test.title}"
    figure = drawing.figure
    figure.suptitle(wrapped(subject, width=round(10 * figure.get_figwidth())), fontsize="medium")
    return Plot(
        kind=kind,
        name=name,
        title=drawing.title,
        caption=f"{subject}. {drawing.caption}",
        svg=svg(figure),
        pdf=pdf(figure),
        trainings=[table.title for table in drawing.tables],
        methods=list(dict.fromkeys(row.label for row in drawing.rows)),
    )


def draw_curves(figure: Figure, axes: Axes, ticks: Sequence[str], curves: Sequence[Curve]) -> None:
    lines = []
    step = min(0.04, 0.5 / max(len(curves), 1))  # So that the error bars stand apart.
    for index, curve in enumerate(curves):
        x = np.arange(len(ticks)) + step * (index - (len(curves) - 1) / 2)
        axes.errorbar(x, curve.f1, curve.margins, fmt="none", ecolor=curve.style["color"], elinewidth=0.8)
        lines += axes.plot(x, curve.f1, label=curve.label, markersize=5, **curve.style)
    axes.set_xticks(range(len(ticks)), ticks)
    add_legend(figure, lines)


def add_legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    """Put the legend under the axes. The figure grows with it."""
    if not lines:
        return
    labels = [str(line.get_label()) for line in lines]
    columns = 3 if max(len(label) for label in labels) <= 14 else 2
    text_lines = sum(len(label.splitlines()) for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.2 * max(text_lines / columns - 3, 0))
    figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)


def legend_label(label: str, row: Row) -> str:
    return marked(wrapped(label, width=24), row.saw_eval_inputs)


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width=width, max_lines=3, placeholder="…")


def f1_by_position(row: Row) -> list[float]:
    """Return the mean F1 at each position, or NaN where no question lies."""
    scores = [row.scores[position, "f1"] for position in POSITIONS]
    return [score.mean if score else math.nan for score in scores]
