"""The columns of a board's tables. One that would be empty, or would say nothing new, is left out."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from debiasqa._leaderboard.rows import SCORES, Board, Gain, Row
from debiasqa._leaderboard.sheets import (
    EMPTY,
    Cell,
    gain_text,
    interval_text,
    score_cell,
    score_heading,
    signed,
    value_cell,
)

Column = tuple[str, Callable[[Row], Cell]]
"""A heading, and what makes a row's cell."""


def method_columns(board: Board, rows: Sequence[Row]) -> list[Column]:
    """List the columns for methods. The score that ranks them comes early, as a phone shows little else."""
    columns = [*_varied_columns(board), ("All F1", _f1_cell)]
    if any(row.gap_closed is not None for row in rows):
        columns.append(("Gap closed", _gap_closed_cell))
    if any(row.gain for row in rows):
        columns.append(("ΔF1 (95%)", lambda row: _gain_cell(row.gain)))
    if any(row.inference_change is not None and (row.needs_training or not row.gain) for row in rows):
        columns.append(("Inference ΔF1", _inference_cell))

    scores = [score for score in SCORES if score != ("all", "f1")]
    if board.asks_fields:
        scores = [("all", "em")]
    if any(row.needs_strict for row in rows):
        scores.append(("all", "strict"))
    columns += [(score_heading(*score), partial(_score_cell, score)) for score in scores]
    devices_differ = len({_device_kinds(row) for row in rows}) > 1
    columns += [
        ("Seeds", lambda row: Cell(str(row.seeds), order=row.seeds)),
        ("Training", partial(_training_time_cell, devices_differ)),
    ]
    return columns + [(f"{name} F1", partial(_own_slice_cell, name)) for name in rows[0].own_slices]


def order_columns(board: Board, rows: Sequence[Row]) -> list[Column]:
    """List the columns for the orders of documents that a language model read, with what each cost."""
    columns = [*_varied_columns(board), ("Score", _f1_cell), ("Gain (95%)", _order_gain_cell)]
    if any(row.needs_strict for row in rows):
        columns.append(("Strict", partial(_score_cell, ("all", "strict"))))
    columns += [
        ("Calls", partial(_calls_cell, board.eval_questions)),
        ("Tokens", partial(_tokens_cell, board.eval_questions)),
        ("Faults", _faults_cell),
    ]
    return columns + [(name, partial(_own_slice_cell, name)) for name in rows[0].own_slices]


def _varied_columns(board: Board) -> list[Column]:
    return [(name, partial(_varied_cell, name)) for name in board.varied]


def _varied_cell(name: str, row: Row) -> Cell:
    return value_cell(row.varied[name])


def _f1_cell(row: Row) -> Cell:
    return score_cell(row.scores["all", "f1"], bold=row.leads)


def _score_cell(score: tuple[str, str], row: Row) -> Cell:
    return score_cell(row.scores[score])


def _own_slice_cell(name: str, row: Row) -> Cell:
    return score_cell(row.own_slices[name])


def _gap_closed_cell(row: Row) -> Cell:
    if row.gap_closed is None:
        return EMPTY
    return Cell(f"{round(row.gap_closed)}%".replace("-", "−"), order=row.gap_closed)


def _gain_cell(gain: Gain | None) -> Cell:
    return Cell(gain_text(gain), order=gain.value, detail=interval_text(gain)) if gain else EMPTY


def _inference_cell(row: Row) -> Cell:
    if row.inference_gain or row.inference_change is None:
        return _gain_cell(row.inference_gain)
    return Cell(signed(row.inference_change), order=row.inference_change)


def _order_gain_cell(row: Row) -> Cell:
    return _gain_cell(row.gain) if row.gain else _inference_cell(row)


def _device_kinds(row: Row) -> str:
    """Name the kinds of device that a row's seeds ran on, such as "cpu" or "cpu and cuda"."""
    kinds = {re.split("[ ,:]", device)[0] for device in row.devices}
    return " and ".join(sorted(kinds))


def _training_time_cell(names_device: bool, row: Row) -> Cell:
    if row.train_size is None:
        return EMPTY
    text = f"{row.train_seconds / 60:.1f} min"
    if names_device:
        text += f" ({_device_kinds(row)})"
    return Cell(text, order=row.train_seconds)


def _calls_cell(questions: int, row: Row) -> Cell:
    assert row.calls is not None
    calls = row.calls.count / questions
    return Cell(f"{calls:.1f}", order=calls)


def _tokens_cell(questions: int, row: Row) -> Cell:
    assert row.calls is not None
    tokens = row.calls.tokens / questions
    return Cell(f"{tokens:,.0f}", order=tokens)


def _faults_cell(row: Row) -> Cell:
    assert row.calls is not None
    faults = 100 * row.calls.faults / max(row.calls.count, 1)
    return Cell(f"{faults:.0f}%", order=faults)
