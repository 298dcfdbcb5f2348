"""The leaderboard as flat records, which is what the CSV file and `--json` hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from debiasqa._data.example import POSITIONS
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
    costs = {"calls": entry.usage and entry.usage.calls, "tokens": entry.usage and entry.usage.tokens}
    parts = {f"sentence_{position}": row.score(position, "f1") for position in POSITIONS}
    parts |= {f"slice_{name}": f1 for name, f1 in row.own_slices.items()}
    later = {
        "interval_low": gain and gain.value - gain.noise,
        "interval_high": gain and gain.value + gain.noise,
        **{f"{name}_f1": f1 and f1.mean for name, f1 in parts.items()},
    }
    seen = {"all_seen": entry.data.all_seen, "seen_left_out": entry.data.seen_left_out}
    return _rounded(record) | {"answer_share": table.share} | costs | _rounded(later) | seen


def _rounded(record: dict[str, Any]) -> dict[str, Any]:
    return {
        key: round(value, 2) + 0.0 if isinstance(value, float) else value for key, value in record.items()
    }
