"""`debiasqa compare`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import click
from rich import box
from rich.table import Column, Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import GATE_FAILED, console, labels, percent, print_json, slices
from debiasqa._util.errors import clipped
from debiasqa._util.terminal import printable


@click.command("compare")
@click.argument("a")
@click.argument("b")
@click.option("--data", metavar="SRC", help="The questions, where neither A nor B has them.")
@click.option("--top", type=int, default=10, help="How many of the most changed questions to list (10).")
@click.option(
    "--fail-if-worse",
    type=click.FloatRange(0, 100),
    metavar="N",
    help="Exit with status 3 if B is more than N F1 below A on any set.",
)
@options.slices
@options.language
@options.scorer
@options.columns
@options.encoding
@options.json_flag
def command(as_json: bool, fail_if_worse: float | None, **settings: Any) -> None:
    """Tell whether B is better than A on the same questions.

    Each is a run folder, the --out of evaluate, or a predictions file. For several seeds, give the folder
    that holds them, or a pattern in quotes, such as 'runs/lm-*'.
    """
    if fail_if_worse is not None and math.isnan(fail_if_worse):
        raise click.BadParameter("It must be a number.", param_hint="--fail-if-worse")
    document = debiasqa.compare(**settings)
    (print_json if as_json else _print)(document)
    for name, compared in document["sets"].items() if fail_if_worse is not None else ():
        if (loss := round(-compared["all"]["f1"]["difference"], 9)) > fail_if_worse:
            click.echo(
                printable(f"On {name}, B is {loss:.2f} F1 below A, more than {fail_if_worse:g}."), err=True
            )
            raise SystemExit(GATE_FAILED)


def _print(document: Mapping[str, Any]) -> None:
    out = console()
    out.print(f"A: {document['a']}\nB: {document['b']}", soft_wrap=True)
    for name, compared in document["sets"].items():
        title, unit = labels(name, document["shortcut"], compared["documents"])
        out.print(f"\n{title}", style="bold")
        out.print(_differences(compared, unit))
        subject = "It" if max(document["runs"].values()) == 1 else "Its first run"
        counts = f"{subject} gains on {compared['better']:,} questions and loses on {compared['worse']:,}."
        out.print(f"{_verdict(compared['all']['f1'])} {counts}")
        for note in _seen_notes(compared):
            out.print(note)
        for row in compared["changed"]:
            out.print(f"\n{clipped(row['id'])}: {clipped(row['question'], 200)}", style="bold")
            out.print(f"  Gold: {clipped(' | '.join(dict.fromkeys(row['answers'])), 200) or '(no answer)'}")
            for side in "ab":
                text = row[side]["text"]
                text = "(the reply failed)" if text is None else clipped(text, 200) or "(no answer)"
                out.print(f"  {side.upper()} (F1 {row[side]['f1']:.0f}): {text}")


def _seen_notes(compared: Mapping[str, Any]) -> list[str]:
    notes = []
    for side in "ab":
        if compared["all_seen"][side]:
            notes.append(f"These are no test scores: {side.upper()} was trained or calibrated on this set.")
        elif compared["saw_eval_inputs"][side]:
            notes.append(f"The training or calibration of {side.upper()} saw evaluation passages.")
    if count := max(compared["seen_left_out"].values()):
        notes.append(f"Not scored: {count:,} questions that training or calibration used.")
    return notes


def _differences(compared: Mapping[str, Any], unit: str) -> Table:
    headings = ("Questions", "F1 of A", "F1 of B", "B - A", "95% interval", "p")
    table = Table(
        "Answer in",
        *(Column(heading, justify="right") for heading in headings),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for name, part in slices(compared, unit).items():
        if f1 := part["f1"]:
            figures = (
                f"{f1['difference']:+.2f}",
                f"{f1['low']:+.1f} to {f1['high']:+.1f}",
                f"{f1['p_value']:.4f}" if f1["p_value"] >= 0.0001 else "<0.0001",
            )
            table.add_row(
                name,
                f"{part['n']:,}",
                percent(f1["a"]),
                percent(f1["b"]),
                *figures,
                style="bold" if name == "all" else None,
            )
    return table


def _verdict(f1: Mapping[str, float]) -> str:
    return (
        "B is better." if f1["low"] > 0 else "B is worse." if f1["high"] < 0 else "B is within chance of A."
    )
