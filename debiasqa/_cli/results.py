"""Printing the result of `run` or `evaluate`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from debiasqa._cli.output import console, labels, percent, print_json, print_scores


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    if not is_main_process():
        return
    if as_json:
        print_json(result)
        return
    from debiasqa._plugins.record import PluginRecord, label  # pydantic would slow --help down.

    out = console()
    plugins = [PluginRecord(**plugin) for plugin in result["plugins"]]
    inference = ",".join(plugin.name for plugin in plugins if plugin.role.is_inference)
    for name, scores in result["scores"].items():
        columns = {label(plugins): scores}
        if bare := result["without_inference_plugins"]:
            columns[f"without {inference}"] = bare["scores"][name]
        if start := result["starting_model"]:
            columns["starting model"] = start["scores"][name]
        out.print()
        data = result["data"][f"eval/{name}"]
        title, unit = labels(name, result["config"].get("shortcut"), data.get("documents"))
        print_scores(title, columns, unit)
        if data["all_seen"]:
            out.print("These are no test scores: the model was trained or calibrated on this set.")
        if count := data["seen_left_out"]:
            out.print(f"Not scored: {count:,} questions that training or calibration used.")
        if usage := result["usage"].get(name):
            faults = "".join(
                f"   {fault.capitalize()}: {count:,}" for fault, count in usage["faults"].items()
            )
            tokens = usage["prompt_tokens"] + usage["reply_tokens"]
            out.print(f"Calls: {usage['calls']:,}   Tokens: {tokens:,}{faults}")
        if result["sweep"]:
            out.print(_sweep_table(name, result["sweep"]))
        if judged := result["confidence"] and result["confidence"]["by_set"].get(name):
            risks = (
                f"{p['risk']:.1f}% at {p['coverage']}%"
                for p in judged["risk_coverage"]
                if p["coverage"] % 25 == 0
            )
            out.print(
                f"Confidence: calibration error {judged['ece']:.3f}. Risk by coverage: {', '.join(risks)}."
            )
    if (training := result["training"]) and training["best_step"] is not None:
        out.print(f"Kept step {training['best_step']} of {training['steps']}, the best in validation.")
    for tuned in result["tuned"]:
        value = f"{tuned['option']}={tuned['chosen']}"
        out.print(f"Chose {value} by F1 on rotated passages." if tuned["values"] else f"Measured {value}.")
    if result["null_threshold"] is not None:
        out.print(f"Null threshold: {result['null_threshold']:.3f}")
    if result["saw_eval_inputs"]:
        out.print("Training or calibration saw evaluation passages.")
    if result["out"]:
        out.print(f"Saved to {result['out']}", soft_wrap=True)


def _sweep_table(name: str, points: list[dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in (points[0]["option"], "first F1", "later F1", "all F1"):
        table.add_column(heading, justify="right")
    for point in points:
        scores = point["scores"][name]
        table.add_row(
            str(point["value"]), *(percent(scores[part]["f1"]) for part in ("first", "later", "all"))
        )
    return table
