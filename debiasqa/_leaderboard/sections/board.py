"""The section of one board: its tables, and the notes on its model, data and options."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from debiasqa._leaderboard.rows import SCORES, Board, Row, Table, TrainingData, short_name
from debiasqa._leaderboard.sheets import (
    EMPTY,
    Cell,
    Section,
    Sheet,
    gain_text,
    interval_text,
    marked,
    score_cell,
    score_heading,
)

_OTHER_SCORES = [score for score in SCORES if score != ("all", "f1")]
"""The scores besides the one that rows are ranked by."""


def board_section(board: Board, number: int) -> Section:
    if board.ranks_orders:
        sheets = [
            _orders_sheet(board, table, key=f"board{number}-{count}")
            for count, table in enumerate(board.tables, 1)
        ]
    else:
        sheets = [_methods_sheet(board, table, number) for table in board.tables]

    title = f"{board.eval_set}: {board.eval_questions:,} questions"
    if board.training is None:
        return Section(title, _evaluation_notes(board), sheets)
    title += f", {short_name(board.model)} trained on {board.training.name}"
    return Section(title, cautions(board), sheets, details=_training_notes(board, board.training))


def cautions(board: Board) -> list[str]:
    """List what a reader must know before trusting the figures of a board of trained models."""
    notes = _seen_notes(board)
    if all(row.seeds == 1 for row in board.rows):
        notes.append("No method here has a second seed, so the intervals leave out the noise between seeds.")
    return notes + _floor_notes(board)


def _evaluation_notes(board: Board) -> list[str]:
    notes = _seen_notes(board)
    notes.append(f"{_scored_on(board)} Settings: {_recipe(board)}.")
    notes += _floor_notes(board)
    if board.ranks_orders:
        notes.append(
            f"The scorer is {board.scorer}, and none keeps the retriever's order. Calls and tokens are for "
            "one question, without any calibration. Faults are the share of calls that were refused, empty, "
            "cut short or too long."
        )
    return notes


def _training_notes(board: Board, training: TrainingData) -> list[str]:
    model = f"{board.model} at {board.revision[:8]}" if board.revision else board.model
    devices = sorted({device for row in board.rows for device in row.devices})
    notes = [
        f"Model: {model}. Recipe: {_recipe(board)}.",
        f"Training data: {training.name} (hash {training.sha256[:8]}). {_scored_on(board)}",
        f"Trained on: {'; '.join(devices)}.",
    ]
    return notes + _option_notes(board)


def _recipe(board: Board) -> str:
    """List the recipe's settings, but for those that are off."""
    return ", ".join(
        f"{key} {value}" for key, value in board.recipe.items() if value is not None and value is not False
    )


def _scored_on(board: Board) -> str:
    return f"Scored on {board.eval_source} (hash {board.eval_sha256[:8]})."


def _seen_notes(board: Board) -> list[str]:
    """Say so if training or calibration used questions of the evaluation set."""
    if board.all_seen:
        return ["These are no test scores: the models were trained or calibrated on this set."]
    left_out = max(row.seen_left_out for row in board.rows)
    if left_out:
        return [f"Not scored: {left_out:,} more questions, which training or calibration used."]
    return []


def _floor_notes(board: Board) -> list[str]:
    """Name the floor of the intervals, if it sets the width of any."""
    floor = board.least_margin
    if any(row.gain and row.gain.passage_margin == floor for row in board.rows):
        return [f"Some intervals here have the least width that this many passages allow, ±{floor:.1f}."]
    return []


def _option_notes(board: Board) -> list[str]:
    """Give the usual value of each option in which rows differ, and the rows that have another value."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in board.rows:
        for key, value in row.options.items():
            counts[key][value] += 1
    usual = {key: counts[key].most_common(1)[0][0] for key in sorted(counts) if len(counts[key]) > 1}
    if not usual:
        return []

    sentences = [f"Options, unless said otherwise: {_assignments(usual)}."]
    options_by_label = {row.label: row.options for row in board.rows}
    for label, options in sorted(options_by_label.items()):
        unusual = {key: options[key] for key in usual if key in options and options[key] != usual[key]}
        if unusual:
            sentences.append(f"In {label}: {_assignments(unusual)}.")
    return [" ".join(sentences)]


def _assignments(options: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


def _methods_sheet(board: Board, table: Table, number: int) -> Sheet:
    """Lay out a table of methods. The score that ranks them comes first, as a phone shows little else."""
    best = table.rows[0]
    headings = ["Method", "All F1", "Gap closed", "ΔF1 (95%)"]
    headings += [score_heading(part, metric) for part, metric in _OTHER_SCORES]
    headings += ["Seeds", "Training"]
    headings += [f"{name} F1" for name in best.own_slices]

    title = table.title
    if board.training:
        title = f"{short_name(best.model)} on {best.eval_set}. {title}"
    subset = table.subset if table.share is None else f"{table.subset}-{table.share:g}"
    return Sheet(
        key=f"board{number}-{subset}-{table.train_size}",
        title=_with_caution(board, title),
        headings=headings,
        lines=[_method_line(row, row.label) for row in table.rows],
        reference=_method_line(table.control, "control") if table.control else (),
        training=table.title,
    )


def _method_line(row: Row, label: str) -> list[Cell]:
    line = [
        Cell(marked(label, row.saw_eval_inputs)),
        score_cell(row.scores["all", "f1"], bold=row.leads),
        _gap_closed_cell(row),
        _gain_cell(row),
    ]
    line += [score_cell(row.scores[score]) for score in _OTHER_SCORES]
    line += [Cell(str(row.seeds), order=row.seeds), _training_time_cell(row)]
    line += [score_cell(score) for score in row.own_slices.values()]
    return line


def _orders_sheet(board: Board, table: Table, key: str) -> Sheet:
    """Lay out the orders of documents that one language model read, with what each cost."""
    headings = ["Method", "Score", "Gain (95%)", "Calls", "Tokens", "Faults", *table.rows[0].own_slices]
    lines = [_order_line(row, board.eval_questions) for row in table.rows]
    return Sheet(key, _with_caution(board, table.title), headings, lines, training=table.title)


def _order_line(row: Row, questions: int) -> list[Cell]:
    assert row.calls is not None
    calls = row.calls.count / questions
    tokens = row.calls.tokens / questions
    faults = 100 * row.calls.faults / max(row.calls.count, 1)
    line = [
        Cell(marked(row.label, row.saw_eval_inputs)),
        score_cell(row.scores["all", "f1"], bold=row.leads),
        _gain_cell(row),
        Cell(f"{calls:.1f}", order=calls),
        Cell(f"{tokens:,.0f}", order=tokens),
        Cell(f"{faults:.0f}%", order=faults),
    ]
    return line + [score_cell(score) for score in row.own_slices.values()]


def _with_caution(board: Board, title: str) -> str:
    """Mark the title of a table that has no test scores, as it may be shown without its section's notes."""
    return f"{title}. No test scores" if board.all_seen else title


def _gap_closed_cell(row: Row) -> Cell:
    if row.gap_closed is None:
        return EMPTY
    return Cell(f"{round(row.gap_closed)}%".replace("-", "−"), order=row.gap_closed)


def _gain_cell(row: Row) -> Cell:
    if row.gain is None:
        return EMPTY
    return Cell(gain_text(row.gain), order=row.gain.value, detail=interval_text(row.gain))


def _training_time_cell(row: Row) -> Cell:
    if row.train_size is None:
        return EMPTY
    return Cell(f"{row.train_seconds / 60:.1f} min", order=row.train_seconds)
