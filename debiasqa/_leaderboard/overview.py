"""What spans several boards: methods against test sets, and the names that the pages use."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from debiasqa._leaderboard.boards import Board, Table, training_key
from debiasqa._leaderboard.names import bundled, full_name
from debiasqa._leaderboard.page_text import Section, Sheet, Text, spread_text


def across_sets(boards: Sequence[Board]) -> Section | None:
    """One table for each training set whose models were scored on several test sets."""
    groups: dict[tuple[str, str], list[tuple[Board, Table]]] = {}
    for board in (board for board in boards if board.sample.train):
        for table in board.tables:
            groups.setdefault((training_key(board.sample), table.title), []).append((board, table))
    sheets = []
    for number, group in enumerate((group for group in groups.values() if len(group) > 1), 1):
        columns = [{standing.row.label: standing for standing in table.standings} for _, table in group]
        lines = []
        for label in dict.fromkeys(label for column in columns for label in column):
            if len(present := [column[label] for column in columns if label in column]) > 1:
                cells = (
                    spread_text(one.row.score("all", "f1"))._replace(bold=one.leads)
                    if (one := column.get(label))
                    else Text("–")
                    for column in columns
                )
                lines.append([Text(label + " †" * any(one.row.saw_eval_inputs for one in present)), *cells])
        entry, training = group[0][0].sample, group[0][1].title
        assert entry.train
        title = f"{PurePath(entry.model).name}, from {PurePath(entry.train.source).name}. {training}"
        headings = ["Method", *(board.sample.name for board, _ in group)]
        sheets += [Sheet(f"sets-{number}", title, headings, lines, training=training)] * bool(lines)
    note = "F1 on all questions, for the methods that were scored on two sets or more."
    return Section("Methods by test set", [note], sheets) if sheets else None


def glossary(boards: Sequence[Board], sections: Sequence[Section]) -> list[str]:
    """The bundled plugins that any row names, and the test sets."""
    labels = " ".join(
        line[0].text for section in sections for sheet in section.sheets for line in sheet.lines
    )
    used = {
        *labels.replace(",", " ").split(),
        *(p.name for b in boards for row in b.rows for p in row.entries[0].result.plugins),
    }
    plugins = [f"{name} is {facts.title}" for name, facts in bundled().items() if name in used]
    sets = dict.fromkeys(
        f"{e.name} is {e.data.questions:,} questions of {PurePath(e.data.source).name}"
        for e in (b.sample for b in boards)
    )
    return [f"Methods: {'; '.join(['none is no plugin', *plugins])}.", f"Test sets: {'; '.join(sets)}."]


def full_names(boards: Sequence[Board]) -> dict[str, str]:
    """By label."""
    return {row.label: full_name(row.entries[0].result.plugins) for board in boards for row in board.rows}
