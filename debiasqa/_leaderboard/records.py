"""The rows as flat records, which the CSV file, `--json` and the terminal show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from debiasqa._data.example import POSITIONS
from debiasqa._leaderboard.rows import SCORES, Board, Row, Spread, Table, value_text
from debiasqa._store.runs import run_rows


def records(boards: Sequence[Board]) -> list[dict[str, Any]]:
    """Return one record for each row. Only records with the same `board` number can be compared."""
    varied = varied_columns(boards)
    return [
        _record(number, board, table, row, varied)
        for number, board in enumerate(boards, 1)
        for table in board.tables
        for row in table.rows
    ]


def run_records(boards: Sequence[Board]) -> list[dict[str, Any]]:
    """Return one record for each seed of each row, with the row's `board` number and `label`."""
    places = []
    runs = []
    for number, board in enumerate(boards, 1):
        for row in board.rows:
            for run in row.runs:
                places.append({"board": number, "label": row.label})
                runs.append(run)
    return [place | record for place, record in zip(places, run_rows(runs), strict=True)]


def varied_columns(boards: Sequence[Board]) -> list[str]:
    """Name the settings and options that were varied on any board."""
    return sorted({name for board in boards for name in board.varied})


def _record(number: int, board: Board, table: Table, row: Row, varied: Sequence[str]) -> dict[str, Any]:
    """Flatten a row. The order of the keys is that of the CSV file's columns."""
    gain, calls, credit = row.gain, row.calls, row.credit
    record: dict[str, Any] = {
        "board": number,
        "model": row.model,
        "eval_set": row.eval_set,
        "eval_questions": board.eval_questions,
        "answer_sentence": table.subset,
        "train_size": row.train_size,
        "method": row.name,
        "plugins": row.plugin_list,
        "seeds": row.seeds,
    }
    for part, metric in SCORES:
        score = row.scores[part, metric]
        record[f"{part}_{metric}"] = _mean(score)
        record[f"{part}_{metric}_sd"] = _rounded(score.sd) if score else None
    record |= {
        "gap_closed": _rounded(row.gap_closed),
        "delta_f1": _rounded(gain.value) if gain else None,
        "within_noise": gain.is_noise if gain else None,
        "saw_eval_inputs": row.saw_eval_inputs,
        "train_seconds": _rounded(row.train_seconds),
        "device": "; ".join(row.devices),
        "options": "; ".join(f"{key}={value}" for key, value in row.options.items()),
        "label": row.label,
        "delta_f1_noise": _rounded(gain.noise) if gain else None,
        "answer_share": table.share,
        "calls": calls.count if calls else None,
        "tokens": calls.tokens if calls else None,
        "interval_low": _rounded(gain.low) if gain else None,
        "interval_high": _rounded(gain.high) if gain else None,
    }
    for position in POSITIONS:
        record[f"sentence_{position}_f1"] = _mean(row.scores[position, "f1"])
    for name, score in row.own_slices.items():
        record[f"slice_{name}_f1"] = _mean(score)
    record |= {
        "all_seen": board.all_seen,
        "seen_left_out": row.seen_left_out,
        "table": table.title,
        "all_strict": _mean(row.scores["all", "strict"]),
        "strict_differs": row.needs_strict,
        "inference_delta_f1": _rounded(row.inference_change),
        "inference_delta_f1_noise": _rounded(row.inference_gain.noise) if row.inference_gain else None,
        "package": credit.package if credit else None,
        "version": credit.version if credit else None,
        "link": credit.link if credit else None,
    }
    for name in varied:
        value = row.varied.get(name)
        record.setdefault(name, value_text(value) if isinstance(value, dict | list) else value)
    return record


def _mean(score: Spread | None) -> float | None:
    return _rounded(score.mean) if score else None


def _rounded(value: float | None) -> float | None:
    if value is None:
        return None
    return round(value, 2) + 0.0  # Adding zero turns -0.0 into 0.0.
