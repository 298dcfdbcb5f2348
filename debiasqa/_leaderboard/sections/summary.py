"""The section that the pages open with: the finding, and a table for choosing a method."""

from __future__ import annotations

from debiasqa._leaderboard.rows import Board, Row, Table, short_name
from debiasqa._leaderboard.sections.board import cautions
from debiasqa._leaderboard.sheets import Cell, Section, Sheet, gain_text, interval_text, marked


def summary_section(board: Board) -> Section | None:
    """Sum up the board's first table. Return None unless that sets some method against a baseline."""
    table = board.tables[0]
    rows = _one_row_per_plugin_list(table)
    if board.ranks_orders or table.baseline is None or not rows:
        return None

    model = short_name(board.model)
    finding = f"{table.title}, {model} scores {table.baseline.f1:.1f} F1 on {board.eval_set}."
    if table.control:
        finding += f" With as many unfiltered questions it scores {table.control.f1:.1f}."
    headings = ["Method", "F1 gain", "Needs training", "Extra cost"]
    sheet = Sheet("choosing", "Choosing a method", headings, [_line(row) for row in rows])
    return Section("The result", [finding, _best_method(table), *cautions(board)], [sheet], is_summary=True)


def _one_row_per_plugin_list(table: Table) -> list[Row]:
    """Choose the row with the default options where there is one, and otherwise the best."""
    chosen: dict[str, Row] = {}
    for row in table.rows:
        if row.plugin_list not in chosen or row.label == row.plugin_list:
            chosen[row.plugin_list] = row
    return [row for row in table.rows if row.gain and chosen[row.plugin_list] is row]


def _best_method(table: Table) -> str:
    leaders = [row for row in table.rows if row.leads]
    if not leaders:
        return "No method is better than that by more than noise."
    best, *others = leaders
    assert best.gain is not None

    text = f"The best method is {marked(best.label, best.saw_eval_inputs)}"
    if best.title:
        text += f" ({best.title})"
    text += f". It gains {best.gain.value:.1f} F1 (95% interval {interval_text(best.gain)})"
    if best.gap_closed is not None:
        text += f", and closes {best.gap_closed:.0f}% of that gap"
    if others:
        names = "; ".join(marked(row.label, row.saw_eval_inputs) for row in others)
        text += f". Within noise of it: {names}"
    return f"{text}."


def _line(row: Row) -> list[Cell]:
    assert row.gain is not None
    needs_training = any(plugin.needs_training for plugin in row.plugins)
    costs = [plugin.cost for plugin in row.plugins if plugin.cost]
    return [
        Cell(marked(row.label, row.saw_eval_inputs), detail=row.title),
        Cell(gain_text(row.gain), order=row.gain.value, bold=row.leads),
        Cell("yes" if needs_training else "no"),
        Cell(", ".join(costs) or "none"),
    ]
