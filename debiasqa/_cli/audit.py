"""`debiasqa audit`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import GATE_FAILED, console, print_json, title_and_unit
from debiasqa._cli.setting_flags import setting_flags
from debiasqa._shortcuts.registry import load_shortcut
from debiasqa._store.settings import Settings
from debiasqa._util.errors import choices, clipped

_STYLES = {"biased": "bold red", "inconclusive": "bold yellow"}
_LEVELS = ("biased", "inconclusive", "fine", "not_applicable")
_IDS_SHOWN = 5
_GROUPS_SHOWN = 10


def _parse_levels(text: str | None) -> list[str]:
    if text is None:
        return []
    levels = [level.strip() for level in text.split(",")]
    for level in levels:
        if level not in _LEVELS:
            raise click.BadParameter(f"There is no verdict '{level}'. {choices(level, _LEVELS)}")
    return levels


@click.command("audit")
@click.argument("data")
@click.option("--model", metavar="MODEL", help="Also test this run folder, QA checkpoint or openai:NAME.")
@click.option("--report", metavar="FILE.html", help="Write one self-contained page with plots and examples.")
@click.option(
    "--max-eval",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many questions the model answers in each position. Default: 300, or fewer on long documents.",
)
@click.option(
    "--fail-on",
    metavar="LEVEL,...",
    callback=options.callback(_parse_levels),
    help="Exit with status 3 on such a verdict, as in biased,inconclusive.",
)
@click.option("--max-gap", type=float, metavar="N", help="The gap or fall in F1 that counts as a bias.")
@setting_flags("distractors", "language", "split", "fields", "shortcut", "scorer", "columns", "encoding")
@setting_flags("plugins", "options", "device", "precision", "max_answer", *Settings.for_chat_only())
@options.json_flag
def command(data: str, as_json: bool, fail_on: list[str], **settings: Any) -> None:
    """Tell whether data is skewed, and whether a model leans on position or another shortcut.

    DATA is a file, or a Hub data set with a split. With --model, the same questions are asked with each
    passage rotated so that the answer falls in every position. Where questions have documents, the gold one
    is moved through the list.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    findings = debiasqa.audit(data, **given)
    if as_json:
        print_json(findings)
    else:
        _print_findings(findings)
    level = findings["conclusion"]["level"]
    if level in fail_on:
        click.echo(f"The verdict is {level}.", err=True)
        raise SystemExit(GATE_FAILED)


def _print_findings(findings: dict[str, Any]) -> None:
    _print_data(findings)
    if findings["model"]:
        _print_model(findings["model"], findings["shortcut"])
        _print_falls(findings["by_question"])
        _print_reason(findings["model"]["verdict"], findings["conclusion"])
    _print_verdict(findings["conclusion"])


def _print_data(findings: dict[str, Any]) -> None:
    """Print what the audit found in the data alone: counts, repairs, and where the answers lie."""
    from debiasqa._audit.findings import notes  # Importing it at the top would slow --help down.

    out = console()
    title, unit = title_and_unit(findings["data"], findings["shortcut"], None)
    out.print(title, style="bold")
    counts = ("questions", "passages", "repaired", "invalid")
    out.print("   ".join(f"{key.capitalize()}: {findings[key]:,}" for key in counts))
    for cause, count in findings["repairs"].items():
        out.print(f"Repaired, {cause}: {count:,}")
    _print_invalid(findings["invalid_rows"])
    for note in notes(findings):
        out.print(note)
    _print_positions(findings, unit)
    _print_places(findings["by_question"])
    _print_reason(findings["verdict"], findings["conclusion"])


def _print_positions(findings: dict[str, Any], unit: str) -> None:
    """Print where the answers lie: by document, by sentence and by fifth of the passage."""
    if "documents" in findings:
        places = {**findings["gold_document"], "none": findings["no_gold_document"]}
        rows = [[place, f"{count:,}"] for place, count in places.items()]
        _print_table(("First gold document", "Questions"), rows)
    sentences = findings["by_sentence"]
    if sentences:
        rows = [
            [f"{unit} {position}", f"{count:,}", *_shares(sentences, position)]
            for position, count in findings["answer_sentence"].items()
        ]
        _print_table(("Answer in", "Questions", "Share", "By length alone"), rows)
    fifths = findings["by_relative_position"]
    if fifths:
        rows = [[part, *_shares(fifths, part)] for part in fifths["observed"]]
        _print_table(("Part of passage", "Share", "By length alone"), rows)


def _print_places(groups: Sequence[dict[str, Any]]) -> None:
    """Print the usual place and the skew of each group of questions."""
    rows = []
    for group in _most_telling([group for group in groups if group["skew"]], "skew"):
        place = group["usual_place"].removeprefix("the ")
        rows.append([clipped(group["text"]), f"{group['count']:,}", place, _rounded(group["skew"])])
    _print_groups(("Question", "Count", "Usual place", "Skew (95%)"), rows, len(groups))


def _print_falls(groups: Sequence[dict[str, Any]]) -> None:
    """Print each group's F1 as written and with its answers moved."""
    rows = []
    for group in _most_telling([group for group in groups if group["asked"]], "fall"):
        scores = f"{group['f1_as_written']:.1f}", f"{group['f1_moved']:.1f}"
        rows.append([clipped(group["text"]), f"{group['asked']:,}", *scores, _rounded(group["fall"])])
    _print_groups(("Question", "Asked", "F1 as written", "Moved", "Fall (95%)"), rows, len(groups))


def _most_telling(groups: Sequence[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    from debiasqa._audit.by_question import most_telling  # Importing it at the top would slow --help down.

    return most_telling(groups, key, _GROUPS_SHOWN)


def _print_groups(header: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> None:
    """Print a table with some of `total` groups of questions, if it has any."""
    if rows:
        _print_table(header, rows)
    if 0 < len(rows) < total:
        console().print(f"These are {len(rows)} of {total:,} groups of questions (--json lists all).")


def _print_invalid(rows: Iterable[Mapping[str, str]]) -> None:
    """Print the ids of the first few invalid rows of each cause."""
    by_cause = defaultdict(list)
    for row in rows:
        by_cause[row["cause"]].append(row["id"])
    for cause, ids in by_cause.items():
        more = f" and {len(ids) - _IDS_SHOWN:,} more (--json lists all)" if len(ids) > _IDS_SHOWN else ""
        console().print(f"Invalid, {cause}: {', '.join(ids[:_IDS_SHOWN])}{more}")


def _print_model(model: Mapping[str, Any], shortcut: str) -> None:
    """Print the model's F1 with the answer in each position, and on the real lists in each order."""
    out, say = console(), load_shortcut(shortcut).say
    out.print(f"\n{model['name']}", style="bold")
    out.print(f"Questions: {model['questions']:,}   Passages: {model['passages']:,}")
    for cause, count in model["left_out"].items():
        out.print(f"Left out, {cause}: {count:,}")
    rows = []
    for position, f1 in model["f1"].items():
        asked, em = model["asked"][position], model["em"][position]
        rows.append([say("label", position), f"{asked:,}", f"{em:.1f}", *_bounds(f1)])
    references = {"as written": model["f1_as_written"], **model["references"]}
    for name, f1 in references.items():
        rows.append([name, f"{model['questions']:,}", "", *_bounds(f1)])
    _print_table((say("heading"), "Questions", "EM", "F1", "95% interval"), rows)
    if model["orders"]:
        rows = [
            [name, f"{order['f1']['value']:.1f}", *_bounds(order["gain"])]
            for name, order in model["orders"].items()
        ]
        _print_table(("Real lists", "F1", "Gain", "95% interval"), rows)


def _print_reason(verdict: Mapping[str, Any], conclusion: Mapping[str, Any]) -> None:
    """Print a verdict's reason, unless the conclusion repeats it."""
    if verdict["reason"] not in conclusion["reason"]:
        console().print(verdict["reason"])


def _print_verdict(verdict: Mapping[str, Any]) -> None:
    out = console()
    out.print(verdict["headline"], style=_STYLES.get(verdict["level"], "bold green"))
    out.print(verdict["reason"])
    for line in (verdict["advice"] or "").splitlines():
        if line.startswith("`"):  # A command, to be copied as one line.
            out.print("  " + line.strip("`"), soft_wrap=True)
        else:
            out.print(line)


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(header[0], overflow="fold")  # A question without spaces must not be cut.
    for label in header[1:]:
        table.add_column(label, justify="right")
    for row in rows:
        table.add_row(*row)
    console().print(table)


def _shares(spread: Mapping[str, Any], part: str) -> tuple[str, str]:
    """Format the share of the answers in one part, and the share that its length alone would give."""
    return f"{spread['observed'][part]:.1f}%", f"{spread['expected'][part]:.1f}%"


def _rounded(interval: Mapping[str, float]) -> str:
    """Format a value with its interval in whole points, for a table that needs its room for the questions."""
    value, low, high = (round(interval[key]) for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def _bounds(interval: Mapping[str, float]) -> tuple[str, str]:
    """Format a value, and its interval."""
    return f"{interval['value']:.1f}", f"{interval['low']:.1f} to {interval['high']:.1f}"
