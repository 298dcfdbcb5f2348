"""The section with the CF-EQA paper's own figures."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from itertools import groupby

from debiasqa._leaderboard.names import published_name
from debiasqa._leaderboard.rows import training_title
from debiasqa._leaderboard.sheets import Cell, Line, Section, Sheet, score_heading
from debiasqa._util.bundled import suites_folder

_SCORES = [(part, metric) for metric in ("f1", "em") for part in ("all", "first", "later")]
"""The columns. A narrow screen shows the first three."""
_NOTE = (
    'Tables 1 and 2 of "Counterfactual QA: Eliminating Bias in Question Answering": BERT-base on all of '
    "SQuAD 1.1 dev. Its cfeqa averages over the test inputs, and its α was chosen on that set. "
    "No gain or gap on this page uses these figures."
)


def paper_section(*, is_reproduced: bool) -> Section:
    """Write the section. `is_reproduced` says whether some result has the paper's own preset."""
    by_training = groupby(_read_figures(), lambda row: (row["subset"], int(row["train_questions"])))
    sheets = [_sheet(subset, train_size, list(rows)) for (subset, train_size), rows in by_training]
    origin = "as published" if is_reproduced else "published, and not reproduced here"
    return Section(f"The paper's figures: {origin}", [_NOTE], sheets)


def paper_plugins() -> set[str]:
    """Return the names in the paper's lists of plugins."""
    return {name for row in _read_figures() for name in row["plugins"].split(",")}


def _read_figures() -> list[dict[str, str]]:
    with (suites_folder() / "published.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _sheet(subset: str, train_size: int, rows: Sequence[Mapping[str, str]]) -> Sheet:
    """Lay out the figures for one training set, with only the columns that the paper gives for it."""
    scores = [(part, metric) for part, metric in _SCORES if rows[0][f"{part}_{metric}"]]
    lines = []
    for row in rows:
        figures = [row[f"{part}_{metric}"] for part, metric in scores]
        name = published_name(row["plugins"])
        lines.append(Line(name, [Cell(name), *(Cell(figure, order=float(figure)) for figure in figures)]))

    training = training_title(subset, [train_size])
    return Sheet(
        key=f"paper-{subset}-{train_size}",
        title=f"The paper's BERT-base on SQuAD dev. {training}",
        headings=["Method", *(score_heading(part, metric) for part, metric in scores)],
        lines=lines,
        training=training,
    )
