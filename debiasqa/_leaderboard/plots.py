"""The leaderboard's plots, as SVG."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.figures import canvas, svg
from debiasqa._leaderboard.boards import Board, Table
from debiasqa._leaderboard.methods import Row
from debiasqa._leaderboard.sheets import one_line

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^vP"
_SIZE = (5.8, 3.9)


class Plot(NamedTuple):
    name: str
    caption: str
    svg: str


def plots(board: Board) -> list[Plot]:
    with matplotlib.rc_context({"text.parse_math": False}):  # A method's name may hold dollar signs.
        return [_positions(board.tables[0]), *_heat_maps(board), *_sweeps(board)]


def _positions(table: Table) -> Plot:
    """To stay legible, it shows only the best method for each of the best few sets of training plugins."""
    best: dict[tuple[str, ...], Row] = {}
    for row in (standing.row for standing in table.standings):
        if trained := tuple(p.name for p in row.entries[0].result.plugins if not p.role.is_inference):
            best.setdefault(trained, row)
    figure, axes = canvas("Sentence that holds the answer", "F1", _SIZE)
    lines = []
    if table.control:
        lines += axes.plot(_by_position(table.control.row), "--", color="#1b2029", label="control")
    for row, colour, marker in zip(best.values(), _COLOURS, _MARKERS, strict=False):
        lines += axes.plot(_by_position(row), color=colour, marker=marker, markersize=5, label=_label(row))
    if table.baseline:
        lines += axes.plot(_by_position(table.baseline), color="#7d8694", marker="x", label="none")
    axes.set_xticks(range(len(POSITIONS)), POSITIONS)
    axes.set_ylim(bottom=0)
    return Plot("position", f"F1 by answer position. {table.title}.", _with_legend(figure, lines))


def _heat_maps(board: Board) -> Iterator[Plot]:
    by_method: dict[str, dict[str, Row]] = {}
    for table in board.tables:
        for standing in table.standings:
            by_method.setdefault(standing.row.label, {}).setdefault(table.subset, standing.row)
    most = max(map(len, by_method.values()))
    shown = sorted(
        (rows for rows in by_method.values() if len(rows) == most > 1),
        key=lambda rows: (
            min(row.plugins != "none" for row in rows.values()),
            min(r.label for r in rows.values()),
        ),
    )
    for number, rows in enumerate(shown, 1):
        values = np.array([_by_position(row) for row in rows.values()])
        figure = Figure(figsize=(3.6, 3.3), layout="constrained")
        axes = figure.add_subplot(xlabel="Test answers in sentence", ylabel="Training answers in sentence")
        axes.pcolormesh(values, cmap="Blues", vmin=0, vmax=100)
        for (y, x), value in np.ndenumerate(values):
            text, colour = "–" if np.isnan(value) else f"{value:.0f}", "white" if value > 62 else "black"
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour)
        axes.set_xticks(np.arange(len(POSITIONS)) + 0.5, POSITIONS)
        axes.set_yticks(np.arange(len(rows)) + 0.5, list(rows))
        axes.invert_yaxis()
        label = next(iter(rows.values())).label
        yield Plot(f"heat-map-{number}", f"F1 of {label}, by training and test position.", svg(figure))


def _sweeps(board: Board) -> Iterator[Plot]:
    curves: dict[tuple[str, str], list[Row]] = {}
    for table in board.tables:
        for row in (standing.row for standing in table.standings):
            if swept := [entry for entry in row.entries if entry.sweep]:
                alike = [entry for entry in swept if entry.sweep.keys() == swept[0].sweep.keys()]
                curves.setdefault((swept[0].result.sweep[0].option, table.title), []).append(
                    Row(row.label, alike)
                )
    for number, ((option, title), rows) in enumerate(curves.items(), 1):
        figure, axes = canvas(option, "F1", _SIZE)
        numeric = all(_is_number(value) for row in rows for value in row.entries[0].sweep)
        lines = []
        for index, row in enumerate(rows):
            values, colour = list(row.entries[0].sweep), _COLOURS[index % len(_COLOURS)]
            values = sorted(values, key=float) if numeric else values
            f1 = [fmean(entry.sweep[value] for entry in row.entries) for value in values]
            lines += axes.plot(
                np.array(values, float if numeric else str), f1, ".-", color=colour, label=_label(row)
            )
            axes.axhline(fmean(e.f1_without_inference or 0 for e in row.entries), color=colour, linestyle=":")
        caption = f"F1 against {option}. {title}. Dotted: the same model without inference plugins."
        yield Plot(f"sweep-{number}", caption, _with_legend(figure, lines))


def _by_position(row: Row) -> list[float]:
    return [score.mean if (score := row.score(position, "f1")) else np.nan for position in POSITIONS]


def _label(row: Row) -> str:
    return textwrap.fill(one_line(row.label), 22, max_lines=3, placeholder="…") + " †" * row.saw_eval_inputs


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _with_legend(figure: Figure, lines: Sequence[Line2D]) -> str:
    if lines:
        figure.legend(
            lines, [str(line.get_label()) for line in lines], loc="outside right upper", frameon=False
        )
    return svg(figure)
