"""What the pages say, as plain text that each format escapes in its own way."""

from __future__ import annotations

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePath
from typing import Literal, NamedTuple

from debiasqa._leaderboard.boards import Board, Standing, Table
from debiasqa._leaderboard.methods import Difference, Spread, least_margin
from debiasqa._leaderboard.names import PAPER_FORM
from debiasqa._util.bundled import suites_folder

SCORES: list[tuple[str, Literal["em", "f1"]]] = [
    (part, metric) for part in ("first", "later", "all") for metric in ("em", "f1")
]
_SCORE_HEADINGS = [f"{part.capitalize()} {metric.upper()}" for part, metric in SCORES]

KEY = (
    "Scores are means over seeds ± one standard deviation. First and later are the answer's sentence.",
    "Gap closed is the share of the F1 between the baseline (none) and the control that a method makes up. "
    "The control has no plugin, and trains on as many unfiltered questions.",
    "ΔF1 is the gain over the baseline. Its 95% interval covers the choice of test passages and of seeds. "
    "≈ marks a gain whose interval includes zero. On n passages, an interval is at least ±300/n (the rule "
    "of three), unless the row scores as the baseline does on every question.",
    "Bold marks the best method and those within noise of it, if they clearly beat the baseline. "
    "† marks a method whose training or calibration read some of the test passages.",
    "A plain list of plugins is what --plugins runs, and other options follow in brackets. "
    f"A row marked{PAPER_FORM} has those of the CF-EQA paper.",
)


_ON_READERS = (
    "The scorer is {}, and none keeps the retriever's order. Calls and tokens are for one question, without "
    "any calibration. Faults are the share of calls that were refused, empty, cut short or too long."
)


class Text(NamedTuple):
    text: str
    order: float | None = None
    """What a column is sorted by, if not by its text."""
    bold: bool = False
    detail: str = ""
    """Said after the text, in smaller type."""


@dataclass(frozen=True)
class Sheet:
    key: str
    """Its name in a LaTeX label."""
    title: str
    headings: Sequence[str]
    lines: Sequence[Sequence[Text]]
    reference: Sequence[Text] = ()
    """A line below the others, and not ranked with them."""
    training: str = ""
    """The title of its training set, by which the page filters."""


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str]
    sheets: Sequence[Sheet]
    details: Sequence[str] = ()
    """Notes that a reader can skip."""
    is_summary: bool = False


def one_line(value: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(value))


def board_section(board: Board, number: int) -> Section:
    entry, model = board.sample, board.sample.result.model
    recipe = ", ".join(
        f"{key} {value}" for key, value in entry.recipe.items() if value is not None and value is not False
    )
    scored = f"Scored on {PurePath(entry.data.source).name} (hash {entry.data.sha256[:8]})."
    sheets = [
        _reader_sheet(table, f"board{number}-{count}") if table.reader else _sheet(table, f"board{number}")
        for count, table in enumerate(board.tables, 1)
    ]
    if entry.data.all_seen:  # A table may be shown without the notes of its section.
        sheets = [replace(sheet, title=f"{sheet.title}. No test scores") for sheet in sheets]
    if not entry.train:
        notes = [*_seen_notes(board), f"{scored} Settings: {recipe}.", *_floor_notes(board)]
        if entry.usage:
            notes.append(_ON_READERS.format(entry.result.scorer))
        return Section(f"{entry.name}: {entry.data.questions:,} questions", notes, sheets)
    notes = [
        f"Model: {entry.model}{f' at {model.revision[:8]}' if model.revision else ''}. Recipe: {recipe}.",
        f"Training data: {PurePath(entry.train.source).name} (hash {(entry.train.source_sha256 or '')[:8]}). "
        + scored,
        f"Trained on: {'; '.join(sorted({device for row in board.rows for device in row.devices}))}.",
    ]
    if options := _telling_options(board):
        notes.append(options)
    title = f"{entry.name}: {entry.data.questions:,} questions, {PurePath(entry.model).name}"
    title += f" trained on {PurePath(entry.train.source).name}"
    return Section(title, cautions(board), sheets, notes)


def cautions(board: Board) -> list[str]:
    """List what a reader must know before trusting the figures of a board of trained models."""
    notes = _seen_notes(board)
    if all(len(row.entries) == 1 for row in board.rows):
        notes.append("No method here has a second seed, so the intervals leave out the noise between seeds.")
    return notes + _floor_notes(board)


def _seen_notes(board: Board) -> list[str]:
    if board.sample.data.all_seen:
        return ["These are no test scores: the models were trained or calibrated on this set."]
    if count := max(entry.data.seen_left_out for row in board.rows for entry in row.entries):
        return [f"Not scored: {count:,} more questions, which training or calibration used."]
    return []


def _floor_notes(board: Board) -> list[str]:
    """Name the floor of the intervals, if it sets the width of any."""
    floor = least_margin(board.sample.spans.passages)
    gains = [standing.gain for table in board.tables for standing in table.standings]
    if not any(gain and gain.margin == floor for gain in gains):
        return []
    return [f"Some intervals here have the least width that this many passages allow, ±{floor:.1f}."]


def published_section() -> Section:
    with (suites_folder() / "published.csv").open(encoding="utf-8", newline="") as file:
        figures = list(csv.DictReader(file))
    sheets = []
    # A narrow screen shows the first three.
    columns = [(part, metric) for metric in ("f1", "em") for part in ("all", "first", "later")]
    names = [f"{part.capitalize()} {metric.upper()}" for part, metric in columns]
    for (subset, size), rows in groupby(figures, lambda row: (row["subset"], int(row["train_questions"]))):
        cells = [(row["plugins"], [row[f"{part}_{metric}"] for part, metric in columns]) for row in rows]
        headings = [heading for heading, value in zip(names, cells[0][1], strict=True) if value]
        lines = [[Text(name), *(Text(v, float(v)) for v in values if v)] for name, values in cells]
        table = Table(subset, size, [], None, None)
        title = f"The paper's BERT-base on SQuAD dev. {table.title}"
        sheets.append(Sheet(_key(table, "paper"), title, ["Method", *headings], lines, training=table.title))
    note = (
        'Tables 1 and 2 of "Counterfactual QA: Eliminating Bias in Question Answering": BERT-base on all of '
        "SQuAD 1.1 dev. Its cfeqa averages over the test inputs, and its α was chosen on that set."
    )
    return Section("The paper's figures: published, and not reproduced here", [note], sheets)


def _telling_options(board: Board) -> str:
    """The options in which rows differ: their usual values, and who departs from them."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for row in board.rows:
        for key, value in row.entries[0].method.items():
            values[key][value] += 1
    usual = {key: counts.most_common(1)[0][0] for key, counts in sorted(values.items()) if len(counts) > 1}
    lists = [("Options, unless said otherwise", usual)]
    for label, method in sorted({row.label: row.entries[0].method for row in board.rows}.items()):
        lists.append(
            (f"In {label}", {key: method[key] for key in usual if method.get(key, usual[key]) != usual[key]})
        )
    return " ".join(
        f"{label}: {', '.join(f'{key}={value}' for key, value in options.items())}."
        for label, options in lists
        if options
    )


def _key(table: Table, section: str) -> str:
    share = "" if table.share is None else f"-{table.share:g}"
    return f"{section}-{table.subset}{share}-{table.questions}"


def _sheet(table: Table, section: str) -> Sheet:
    """What it is ranked by comes first, as a narrow screen shows little else."""
    headings = ["Method", "All F1", "Gap closed", "ΔF1 (95%)", *_SCORE_HEADINGS[:-1], "Seeds", "Training"]
    lines = [_line(standing, standing.row.label) for standing in table.standings]
    control = _line(table.control, "control") if table.control else ()
    entry = table.standings[0].row.entries[0]
    title = f"{PurePath(entry.model).name} on {entry.name}. {table.title}" if entry.train else table.title
    headings += [f"{name} F1" for name in entry.own_slices]
    return Sheet(_key(table, section), title, headings, lines, control, table.title)


def _reader_sheet(table: Table, key: str) -> Sheet:
    lines = []
    for standing in table.standings:
        row, entry = standing.row, standing.row.entries[0]
        assert entry.usage is not None
        calls, tokens = (count / entry.data.questions for count in (entry.usage.calls, entry.usage.tokens))
        faults = 100 * sum(entry.usage.faults.values()) / max(entry.usage.calls, 1)
        name, score, _, change, *_ = _line(standing, row.label)
        costs = Text(f"{calls:.1f}", calls), Text(f"{tokens:,.0f}", tokens), Text(f"{faults:.0f}%", faults)
        lines.append([name, score, change, *costs, *map(spread_text, row.own_slices.values())])
    headings = [
        "Method",
        "Score",
        "Gain (95%)",
        "Calls",
        "Tokens",
        "Faults",
        *table.standings[0].row.own_slices,
    ]
    return Sheet(key, table.title, headings, lines, training=table.title)


def _line(standing: Standing, label: str) -> list[Text]:
    row, gain, closed = standing.row, standing.gain, standing.gap_closed
    scores = [spread_text(row.score(*score)) for score in SCORES]
    change = gain_text(gain)._replace(detail=interval(gain)) if gain else Text("–")
    return [
        Text(label + " †" * row.saw_eval_inputs),
        scores[-1]._replace(bold=standing.leads),
        Text("–") if closed is None else Text(f"{round(closed)}%".replace("-", "−"), closed),
        change,
        *scores[:-1],
        Text(str(len(row.entries)), len(row.entries)),
        Text(f"{row.train_seconds / 60:.1f} min", row.train_seconds) if row.entries[0].train else Text("–"),
        *map(spread_text, row.own_slices.values()),
    ]


def spread_text(score: Spread | None) -> Text:
    if score is None:
        return Text("–")
    return Text(f"{score.mean:.1f}" + ("" if score.sd is None else f" ± {score.sd:.1f}"), score.mean)


def gain_text(gain: Difference) -> Text:
    return Text("≈ " * gain.is_noise + _signed(gain.value), gain.value)


def interval(gain: Difference) -> str:
    return f"{_signed(gain.value - gain.noise)} to {_signed(gain.value + gain.noise)}"


def _signed(value: float) -> str:
    return f"{value:+z.1f}".replace("-", "−")
