"""Printing the result of `run` or `evaluate`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from debiasqa._cli.output import console, percent, print_json, print_scores, title_and_unit


def is_main_process() -> bool:
    """Tell whether this is the one process that prints, among those that a launcher started."""
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """Print the scores of each evaluation set, and then what training and calibration chose."""
    if not is_main_process():
        return
    if as_json:
        print_json(result)
        return
    for name in result["scores"]:
        _print_set(result, name)
    _print_choices(result)
    if result["saw_eval_inputs"]:
        console().print("Training or calibration saw evaluation passages.")
    if result["out"]:
        console().print(f"Saved to {result['out']}", soft_wrap=True)


def _print_set(result: Mapping[str, Any], name: str) -> None:
    """Print all that the result says about one evaluation set."""
    out = console()
    out.print()
    data = result["data"][f"eval/{name}"]
    title, unit = title_and_unit(name, result["config"].get("shortcut"), data.get("documents"))
    print_scores(title, _systems(result, name), unit)
    if data["all_seen"]:
        out.print("These are no test scores: the model was trained or calibrated on this set.")
    if data["seen_left_out"]:
        out.print(f"Not scored: {data['seen_left_out']:,} questions that training or calibration used.")
    if result["usage"].get(name):
        out.print(_usage_line(result["usage"][name]))
    if result["sweep"]:
        out.print(_sweep_table(name, result["sweep"]))
    if result["confidence"] and result["confidence"]["by_set"].get(name):
        out.print(_confidence_line(result["confidence"]["by_set"][name]))


def _systems(result: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return one set's scores by column heading: the model's, and those that it is compared with."""
    from debiasqa._plugins.record import PluginRecord, label  # At the top, it would slow --help down.

    plugins = [PluginRecord(**plugin) for plugin in result["plugins"]]
    systems = {label(plugins): result["scores"][name]}
    if result["without_inference_plugins"]:
        inference = ",".join(plugin.name for plugin in plugins if plugin.role.is_inference)
        systems[f"without {inference}"] = result["without_inference_plugins"]["scores"][name]
    if result["starting_model"]:
        systems["starting model"] = result["starting_model"]["scores"][name]
    return systems


def _print_choices(result: Mapping[str, Any]) -> None:
    """Print the step, the plugin options and the null threshold that were chosen."""
    out = console()
    training = result["training"]
    if training and training["best_step"] is not None:
        measure = " by the strict match" if "strict" in training["validation"][0] else ""
        out.print(
            f"Kept step {training['best_step']} of {training['steps']}, the best in validation{measure}."
        )
    for tuned in result["tuned"]:
        value = f"{tuned['option']}={tuned['chosen']}"
        if tuned["values"]:
            out.print(f"Chose {value} by F1 on rotated passages.")
        else:
            out.print(f"Measured {value}.")
    if result["null_threshold"] is not None:
        out.print(f"Null threshold: {result['null_threshold']:.3f}")


def _usage_line(usage: Mapping[str, Any]) -> str:
    """Sum up the calls to a language model, their tokens and their failed replies."""
    tokens = usage["prompt_tokens"] + usage["reply_tokens"]
    parts = [f"Calls: {usage['calls']:,}", f"Tokens: {tokens:,}"]
    for fault, count in usage["faults"].items():
        parts.append(f"{fault.capitalize()}: {count:,}")
    return "   ".join(parts)


def _confidence_line(confidence: Mapping[str, Any]) -> str:
    """Sum up how well the confidence fits one set, with the risk at each quarter of coverage."""
    quarters = [point for point in confidence["risk_coverage"] if point["coverage"] % 25 == 0]
    risks = ", ".join(f"{point['risk']:.1f}% at {point['coverage']}%" for point in quarters)
    return f"Confidence: calibration error {confidence['ece']:.3f}. Risk by coverage: {risks}."


def _sweep_table(name: str, points: list[dict[str, Any]]) -> Table:
    """Make a table of one set's F1 at each value of the swept option."""
    table = Table(box=box.SIMPLE_HEAD)
    for heading in (points[0]["option"], "first F1", "later F1", "all F1"):
        table.add_column(heading, justify="right")
    for point in points:
        scores = point["scores"][name]
        figures = [percent(scores[part]["f1"]) for part in ("first", "later", "all")]
        table.add_row(str(point["value"]), *figures)
    return table
