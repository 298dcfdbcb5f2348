"""Stored results as flat rows, one for each seed of each cell, for a table such as a DataFrame."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.slices import flat
from debiasqa._plugins.record import label
from debiasqa._store.identity import public_name
from debiasqa._store.private_paths import hide_paths
from debiasqa._store.result import Result
from debiasqa._store.settings import RunSettings, Use
from debiasqa._store.stored import StoredSet

_METRICS = ("em", "f1", "strict")


def run_rows(sets: Iterable[StoredSet]) -> list[dict[str, Any]]:
    """Return a row for each result and evaluation set. All rows have the same keys, and no nested value."""
    parts = [(_what_ran(stored), _settings(stored.result), _scores(stored)) for stored in sets]
    names = dict.fromkeys(name for _, settings, _ in parts for name in settings)
    rows = []
    for what_ran, settings, scores in parts:
        every_setting = {name: settings.get(name) for name in names if name not in what_ran}
        rows.append(what_ran | every_setting | scores)
    return rows


def varied_values(result: Result) -> dict[str, Any]:
    """Return the values that a grid's `vary` gave a cell, by setting or by "plugin.option"."""
    return result.cell.varied if result.cell else {}


def _what_ran(stored: StoredSet) -> dict[str, Any]:
    result = stored.result
    train = result.data.get("train") if result.command == "run" else None
    return {
        "method": result.cell.method if result.cell else label(result.plugins),
        "plugins": label(result.plugins),
        "seed": result.seed,
        "model": public_name(result.model.name),
        "train_source": public_name(train.source) if train else None,
        "train_size": train.questions if train else None,
        "eval_set": stored.name,
        "eval_questions": stored.data.questions,
        "path": str(stored.folder.path),
    }


def _settings(result: Result) -> dict[str, Any]:
    """Return the settings that decide the result, and the plugins' options as "plugin.option"."""
    left_out = RunSettings.named(Use.EXECUTION | Use.CONTENT)
    values = {name: value for name, value in result.config.items() if name not in left_out}
    values |= {"scorer": result.scorer, "device": result.device, "precision": result.precision}
    for plugin in result.plugins:
        values |= {f"{plugin.name}.{option}": value for option, value in plugin.options.items()}
    values |= varied_values(result)
    return {name: _as_cell(hide_paths(value)) for name, value in values.items()}


def _as_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, Mapping | list) else value


def _scores(stored: StoredSet) -> dict[str, Any]:
    result = stored.result
    slices = flat(result.scores[stored.name])
    scores: dict[str, Any] = {}
    for part in ("all", "first", "later"):
        scores |= {f"{part}_{metric}": slices[part].get(metric) for metric in _METRICS}
    for position in POSITIONS:
        scores[f"sentence_{position}_f1"] = slices[position]["f1"]
    plain = result.without_inference_plugins
    scores["all_f1_without_inference"] = plain.scores[stored.name]["all"]["f1"] if plain else None
    scores["train_seconds"] = result.timings.get("train_seconds")
    scores["saw_eval_inputs"] = result.saw_eval_inputs
    scores["all_seen"] = stored.data.all_seen
    return scores
