"""The section that sets methods against test sets, across boards."""

from __future__ import annotations

from collections.abc import Sequence

from debiasqa._leaderboard.rows import Board, Table, short_name
from debiasqa._leaderboard.sheets import EMPTY, Cell, Section, Sheet, marked, score_cell


def across_sets_section(boards: Sequence[Board]) -> Section | None:
    """Make a table for each training set whose models were scored on several test sets."""
    by_training: dict[tuple[str, str], list[tuple[Board, Table]]] = {}
    for board in boards:
        if board.training:
            for table in board.tables:
                by_training.setdefault((board.training.key, table.title), []).append((board, table))

    groups = [group for group in by_training.values() if len(group) > 1]
    sheets = [_sheet(group, key=f"sets-{number}") for number, group in enumerate(groups, 1)]
    sheets = [sheet for sheet in sheets if sheet.lines]
    if not sheets:
        return None
    note = "F1 on all questions, for the methods that were scored on two sets or more."
    return Section("Methods by test set", [note], sheets)


def _sheet(group: Sequence[tuple[Board, Table]], key: str) -> Sheet:
    """Lay out the tables of one training set, with a column for each test set."""
    columns = [{row.label: row for row in table.rows} for _, table in group]
    labels = dict.fromkeys(label for column in columns for label in column)
    lines = []
    for label in labels:
        rows = [column.get(label) for column in columns]
        present = [row for row in rows if row]
        if len(present) > 1:
            name = Cell(marked(label, any(row.saw_eval_inputs for row in present)))
            scores = [score_cell(row.scores["all", "f1"], bold=row.leads) if row else EMPTY for row in rows]
            lines.append([name, *scores])

    first_board, first_table = group[0]
    assert first_board.training is not None
    title = f"{short_name(first_board.model)}, from {first_board.training.name}. {first_table.title}"
    headings = ["Method", *(board.eval_set for board, _ in group)]
    return Sheet(key, title, headings, lines, training=first_table.title)
