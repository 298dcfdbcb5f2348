"""The leaderboard as flat records, which is what the CSV file and `--json` hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from debiasqa._leaderboard.boards import Board, Standing, Table
from debiasqa._leaderboard.page_text import SCORES


def records(boards: Sequence[Board]) -> list[dict[str, Any]]:
    """One for each method, subset and evaluation set. Only those of one `board` compare."""
    return [
        {"board": number} | _record(table, standing)
        for number, board in enumerate(boards, 1)
        for table in board.tables
        for standing in table.standings
    ]


def _record(table: Table, standing: Standing) -> dict[str, Any]:
    row, gain, entry = standing.row, standing.gain, standing.row.entries[0]
    record: dict[str, Any] = {
        "model": entry.model,
        "eval_set": entry.name,
        "eval_questions": entry.data.questions,
        "answer_sentence": table.subset,
        "train_size": entry.train and entry.train.questions,
        "method": row.name,
        "plugins": row.plugins,
        "seeds": len(row.entries),
    }
    for part, metric in SCORES:
        mean, sd = row.score(part, metric) or (None, None)
        record |= {f"{part}_{metric}": mean, f"{part}_{metric}_sd": sd}
    record |= {
        "gap_closed": standing.gap_closed,
        "delta_f1": gain and gain.value,
        "delta_f1_low": gain and gain.value - gain.margin,
        "delta_f1_high": gain and gain.value + gain.margin,
        "within_noise": gain and gain.is_noise,
        "saw_eval_inputs": row.saw_eval_inputs,
        "train_seconds": row.train_seconds,
        "device": "; ".join(row.devices),
        "options": "; ".join(f"{key}={value}" for key, value in entry.method.items()),
        "label": row.label,
        "delta_f1_noise": gain and gain.noise,
    }
    rounded = {key: round(value, 2) + 0.0 for key, value in record.items() if isinstance(value, float)}
    costs = {"calls": entry.usage and entry.usage.calls, "tokens": entry.usage and entry.usage.tokens}
    return record | rounded | {"answer_share": table.share} | costs
