"""The sections that set methods against test sets, across boards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from debiasqa._leaderboard.rows import Board, Row, Table
from debiasqa._leaderboard.sheets import EMPTY, Cell, Line, Section, Sheet, gain_text, marked, score_cell

_NOTE = (
    "F1 on all questions, and in brackets its gain over the baseline, for the methods with two sets or more."
)


def across_sets_sections(boards: Sequence[Board]) -> dict[str, Section]:
    """Make a section for each `training_key` whose models were scored on several test sets."""
    groups = defaultdict(list)
    for board in boards:
        if board.training:
            for table in board.tables:
                groups[board.training_key, table.title].append((board, table))

    sheets = defaultdict(list)
    count = 0
    for (training_key, _), group in groups.items():
        sheet = _sheet(group, key=f"sets-{count + 1}")
        if sheet.lines:
            sheets[training_key].append(sheet)
            count += 1

    sections: dict[str, Section] = {}
    for board in boards:
        if board.training and board.training_key in sheets:
            title = f"Methods by test set: {board.model_title} trained on {board.training.title}"
            sections.setdefault(board.training_key, Section(title, [_NOTE], sheets[board.training_key]))
    return sections


def _sheet(group: Sequence[tuple[Board, Table]], key: str) -> Sheet:
    """Lay out the tables of one training set, with a column for each test set."""
    columns = [{row.full_label: row for row in table.rows} for _, table in group]
    lines = []
    for label in dict.fromkeys(label for column in columns for label in column):
        rows = [column.get(label) for column in columns]
        present = [row for row in rows if row]
        if len(present) > 1:
            name = Cell(marked(label, any(row.saw_eval_inputs for row in present)), credit=present[0].credit)
            lines.append(Line(present[0].label, [name, *(_cell(row) if row else EMPTY for row in rows)]))

    training = group[0][1].title
    headings = ["Method", *(board.test.title for board, _ in group)]
    return Sheet(key, training, headings, lines, training=training)


def _cell(row: Row) -> Cell:
    return score_cell(row.scores["all", "f1"], bold=row.leads, detail=gain_text(row.gain) if row.gain else "")
