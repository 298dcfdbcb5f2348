"""The section that the pages open with: the finding, and a table for choosing a method."""

from __future__ import annotations

from collections.abc import Sequence

from debiasqa._leaderboard.rows import Board, Row, Table, with_values
from debiasqa._leaderboard.sections.board import cautions
from debiasqa._leaderboard.sheets import (
    Cell,
    Line,
    Section,
    Sheet,
    gain_text,
    interval_text,
    marked,
    name_cell,
    score_cell,
    signed,
)


def summary_section(board: Board) -> Section | None:
    """Sum up the board's first table. Return None unless that has some method with a trained model."""
    table = board.tables[0]
    rows = _one_row_per_plugin_list(table)
    if board.training is None or not rows:
        return None
    if table.baseline:
        notes = [_baseline_finding(board, table, table.baseline), _best_method(table)]
    else:
        notes = _findings_without_baseline(board, table, rows)
    headings = ["Method", "F1 gain" if table.baseline else "F1", "Needs training", "Extra cost"]
    sheet = Sheet("choosing", "Choosing a method", headings, [_line(row) for row in rows])
    return Section("The result", [*notes, *cautions(board)], [sheet])


def _one_row_per_plugin_list(table: Table) -> list[Row]:
    """Choose the row with the default options where there is one, and otherwise the best."""
    chosen: dict[str, Row] = {}
    for row in table.main_rows:
        best = chosen.setdefault(row.plugin_list, row)
        if row.label == row.plugin_list and best.label != row.plugin_list:
            chosen[row.plugin_list] = row
    return [row for row in table.main_rows if row.plugins and chosen[row.plugin_list] is row]


def _baseline_finding(board: Board, table: Table, baseline: Row) -> str:
    model = with_values(board.model_title, baseline.varied)
    finding = f"{table.title}, {model} scores {baseline.f1:.1f} F1 on {board.test.title}."
    if table.control:
        finding += f" With as many unfiltered questions it scores {table.control.f1:.1f}."
    return finding


def _best_method(table: Table) -> str:
    leaders = [row for row in table.main_rows if row.leads]
    if not leaders:
        return "No method is better than that by more than noise."
    best, *others = leaders
    assert best.gain is not None

    text = f"The best method is {_name(best)}"
    if best.title:
        text += f" ({best.title})"
    text += f". It gains {best.gain.value:.1f} F1 (95% interval {interval_text(best.gain)})"
    if best.gap_closed is not None:
        text += f", and closes {best.gap_closed:.0f}% of that gap"
    if others:
        text += f". Within noise of it: {'; '.join(map(_name, others))}"
    return f"{text}."


def _findings_without_baseline(board: Board, table: Table, rows: Sequence[Row]) -> list[str]:
    best = rows[0]
    score = f"{best.f1:.1f} F1 on {board.test.title}"
    notes = [f"{table.title}, {board.model_title} scores {score} with {_name(best)}."]
    for row in rows:
        if row.inference_change is not None:
            plugins = " and ".join(plugin.name for plugin in row.plugins if not plugin.needs_training)
            change = f"{signed(row.inference_change)} F1"
            if row.inference_gain:
                change += f" (95% interval {interval_text(row.inference_gain)})"
            notes.append(f"In {_name(row)}, the change from {plugins} on the same model is {change}.")
    notes.append("This table has no run without plugins, so it shows no gain over one.")
    return notes


def _name(row: Row) -> str:
    return marked(row.full_label, row.saw_eval_inputs)


def _line(row: Row) -> Line:
    if row.gain:
        score = Cell(gain_text(row.gain), order=row.gain.value, bold=row.leads)
    else:
        score = score_cell(row.scores["all", "f1"], bold=row.leads)
    costs = [plugin.cost for plugin in row.plugins if plugin.cost]
    name = name_cell(row, row.full_label, detail=row.title)
    return Line(
        row.label,
        [name, score, Cell("yes" if row.needs_training else "no"), Cell(", ".join(costs) or "none")],
    )
