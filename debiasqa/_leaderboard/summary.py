"""What the pages open with: the finding, and a table for choosing a method."""

from __future__ import annotations

from pathlib import PurePath

from debiasqa._leaderboard.boards import Board, Standing, Table
from debiasqa._leaderboard.methods import Row
from debiasqa._leaderboard.names import describe, full_name
from debiasqa._leaderboard.page_text import Section, Sheet, Text, cautions, gain_text, interval


def summary_section(board: Board) -> Section | None:
    """Of the board's first table. None unless that sets some method against a baseline."""
    table = board.tables[0]
    methods = _one_for_each_plugin_list(table)
    if table.reader or not (table.baseline and methods):
        return None
    model, start = PurePath(board.sample.model).name, table.baseline.f1
    finding = f"{table.title}, {model} scores {start:.1f} F1 on {board.sample.name}."
    if table.control:
        finding += f" With as many unfiltered questions it scores {table.control.row.f1:.1f}."
    headings = ["Method", "F1 gain", "Needs training", "Extra cost"]
    sheet = Sheet("choosing", "Choosing a method", headings, list(map(_line, methods)))
    return Section("The result", [finding, _best(table), *cautions(board)], [sheet], is_summary=True)


def _one_for_each_plugin_list(table: Table) -> list[Standing]:
    """The row with the plain name if there is one, and otherwise the best."""
    by_plugins: dict[str, Standing] = {}
    for standing in sorted(table.standings, key=lambda one: one.row.label != one.row.plugins):
        by_plugins.setdefault(standing.row.plugins, standing)
    return [one for one in table.standings if one.gain and by_plugins[one.row.plugins] is one]


def _best(table: Table) -> str:
    leaders = [standing for standing in table.standings if standing.leads]
    if not leaders:
        return "No method is better than that by more than noise."
    best, *level = leaders
    assert best.gain is not None
    closed = "" if best.gap_closed is None else f", and closes {best.gap_closed:.0f}% of that gap"
    title = f" ({spelled})" if (spelled := _title(best.row)) else ""
    names = "; ".join(standing.row.marked_label for standing in level)
    return (
        f"The best method is {best.row.marked_label}{title}. It gains {best.gain.value:.1f} F1 "
        f"(95% interval {interval(best.gain)}){closed}.{f' Within noise of it: {names}.' * bool(level)}"
    )


def _title(row: Row) -> str:
    return full_name(row.entries[0].result.plugins)


def _line(standing: Standing) -> list[Text]:
    row, gain = standing.row, standing.gain
    assert gain is not None
    plugins = row.entries[0].result.plugins
    return [
        Text(row.marked_label, detail=_title(row)),
        gain_text(gain)._replace(bold=standing.leads),
        Text("no" if all(plugin.role.is_inference for plugin in plugins) else "yes"),
        Text(", ".join(filter(None, (describe(plugin).cost for plugin in plugins))) or "none"),
    ]
