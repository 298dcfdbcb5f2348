"""`debiasqa compare`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import (
    GATE_FAILED,
    console,
    number_errors_line,
    percent,
    print_json,
    print_unlisted_questions,
    slices_by_label,
    title_and_unit,
)
from debiasqa._cli.setting_flags import setting_flags
from debiasqa._evaluation.repeats import main_questions
from debiasqa._util.errors import clipped
from debiasqa._util.terminal import printable


@click.command("compare")
@click.argument("a")
@click.argument("b")
@click.option("--data", metavar="SRC", help="The questions, where neither A nor B has them.")
@click.option(
    "--top", type=int, default=10, help="How many of the most changed questions to list. Default: 10."
)
@click.option(
    "--fail-if-worse",
    type=click.FloatRange(0, 100),
    metavar="N",
    help="Exit with status 3 if B is more than N F1 below A on any set.",
)
@options.slices
@setting_flags("language", "split", "fields", "scorer", "columns", "encoding")
@options.json_flag
def command(as_json: bool, fail_if_worse: float | None, **settings: Any) -> None:
    """Tell whether B is better than A on the same questions.

    Each is a run folder, the --out of evaluate, or a predictions file. For several seeds, give the folder
    that holds them, or a pattern in quotes, such as 'runs/lm-*'.
    """
    if fail_if_worse is not None and math.isnan(fail_if_worse):
        raise click.BadParameter("It must be a number.", param_hint="--fail-if-worse")
    document = debiasqa.compare(**settings)
    if as_json:
        print_json(document)
    else:
        _print_comparison(document)
    if fail_if_worse is not None:
        _exit_if_worse(document, fail_if_worse)


def _exit_if_worse(document: Mapping[str, Any], most_loss: float) -> None:
    """Exit with the status of a failed gate if B loses more than `most_loss` F1 on any set."""
    for name, compared in document["sets"].items():
        loss = round(-compared["all"]["f1"]["difference"], 9)
        if loss > most_loss:
            message = f"On {name}, B is {loss:.2f} F1 below A, more than {most_loss:g}."
            click.echo(printable(message), err=True)
            raise SystemExit(GATE_FAILED)


def _print_comparison(document: Mapping[str, Any]) -> None:
    out = console()
    out.print(f"A: {document['a']}\nB: {document['b']}", soft_wrap=True)
    for name, compared in document["sets"].items():
        title, unit = title_and_unit(name, document["shortcut"], compared["documents"])
        out.print(f"\n{title}", style="bold")
        _print_tables(compared, unit)
        subject = "It" if max(document["runs"].values()) == 1 else "Its first run"
        counts = f"{subject} gains on {compared['better']:,} questions and loses on {compared['worse']:,}."
        out.print(f"{_verdict(compared['all']['f1'])} {counts}")
        for note in _seen_notes(compared):
            out.print(note)
        for row in compared["changed"]:
            _print_changed_question(row)


def _print_tables(compared: Mapping[str, Any], unit: str) -> None:
    """Print the difference in F1, and that in the strict match if EM hides a wrong number or sign."""
    out = console()
    errors = compared["number_errors"]
    questions = main_questions(compared)
    for metric in ("f1", "strict") if any(errors.values()) else ("f1",):
        out.print(_difference_table("Answer in", slices_by_label(compared, unit), metric))
        if questions:
            out.print(_difference_table("Question", questions, metric))
    if questions:
        print_unlisted_questions(compared)
    for system, count in errors.items():
        if count:
            out.print(number_errors_line(system.upper(), count))


def _print_changed_question(row: Mapping[str, Any]) -> None:
    """Print a question with its gold answers, and the answers of A and B."""
    out = console()
    out.print(f"\n{clipped(row['id'])}: {clipped(row['question'], 200)}", style="bold")
    gold = " | ".join(dict.fromkeys(row["answers"]))
    out.print(f"  Gold: {_shown_answer(gold)}")
    for side in ("a", "b"):
        out.print(f"  {side.upper()} (F1 {row[side]['f1']:.0f}): {_shown_answer(row[side]['text'])}")


def _shown_answer(text: str | None) -> str:
    if text is None:
        return "(the reply failed)"
    return clipped(text, 200) or "(no answer)"


def _seen_notes(compared: Mapping[str, Any]) -> list[str]:
    """Return notes on the questions and passages that A or B saw before they were scored."""
    notes = []
    for side in ("a", "b"):
        if compared["all_seen"][side]:
            notes.append(f"These are no test scores: {side.upper()} was trained or calibrated on this set.")
        elif compared["saw_eval_inputs"][side]:
            notes.append(f"The training or calibration of {side.upper()} saw evaluation passages.")
    left_out = max(compared["seen_left_out"].values())
    if left_out:
        notes.append(f"Not scored: {left_out:,} questions that training or calibration used.")
    return notes


def _difference_table(heading: str, rows: Mapping[str, Any], metric: str) -> Table:
    """Make a table of both systems' F1 or strict match and its difference. `rows` are by their labels."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(heading, overflow="fold")
    score = metric.capitalize()
    for column in ("Questions", f"{score} of A", f"{score} of B", "B - A", "95% interval", "p"):
        table.add_column(column, justify="right")
    for name, part in rows.items():
        test = part[metric]
        if not test:
            continue
        table.add_row(
            clipped(name),
            f"{part['n']:,}",
            percent(test["a"]),
            percent(test["b"]),
            f"{test['difference']:+.2f}",
            f"{test['low']:+.1f} to {test['high']:+.1f}",
            f"{test['p_value']:.4f}" if test["p_value"] >= 0.0001 else "<0.0001",
            style="bold" if name == "all" else None,
        )
    return table


def _verdict(f1: Mapping[str, float]) -> str:
    """Say whether the interval of the difference lies above zero, below it or around it."""
    if f1["low"] > 0:
        return "B is better."
    if f1["high"] < 0:
        return "B is worse."
    return "B is within chance of A."
