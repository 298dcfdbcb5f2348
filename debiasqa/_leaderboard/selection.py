"""Showing only the methods that the user asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from debiasqa._leaderboard.rows import Board
from debiasqa._util.errors import DebiasQAError, choices


def select_methods(boards: Sequence[Board], methods: str | Sequence[str]) -> list[Board]:
    """Keep only these methods, in this order. Gains and marks stay those of the whole table."""
    wanted = _wanted_labels(boards, [methods] if isinstance(methods, str) else methods)
    selected = []
    for board in boards:
        tables = []
        for table in board.tables:
            rows = [row for label in wanted for row in table.rows if row.label == label]
            if rows:
                tables.append(replace(table, rows=rows, is_selection=True))
        if tables:
            selected.append(replace(board, tables=tables))
    return selected


def _wanted_labels(boards: Sequence[Board], methods: Sequence[str]) -> list[str]:
    """Return the label of each method that is named, by its label or by its stored name, once."""
    rows = [row for board in boards for row in board.rows]
    labels = {row.name: row.label for row in rows} | {row.label: row.label for row in rows}
    wanted = []
    for text in methods:
        parts = [part.strip() for part in text.split(",")]
        while parts:
            label, parts = _take_longest_name(parts, labels)
            if label not in wanted:
                wanted.append(label)
    return wanted


def _take_longest_name(parts: list[str], labels: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the label of the longest name that `parts` start with, and the parts after it.

    A name may hold commas itself, so it may be made of several parts.
    """
    for count in range(len(parts), 0, -1):
        name = ",".join(parts[:count])
        if name in labels:
            return labels[name], parts[count:]
    raise DebiasQAError(
        f"`methods` names '{parts[0]}', which has no result. {choices(parts[0], set(labels.values()))}"
    )
