"""`debiasqa predict`."""

from __future__ import annotations

from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json
from debiasqa._cli.setting_flags import all_setting_flags, setting_flags
from debiasqa._store.settings import AnswerSettings


@click.command("predict")
@options.model_argument
@click.option("--question", help="One question, to be answered from --context.")
@click.option("--context", help="The passage or the document itself, of any length.")
@click.option(
    "--input", metavar="SRC", help="A file or a Hub data set of questions, or of documents to find fields in."
)
@click.option("--table", metavar="FILE", help="Write each document's fields to a .csv, .xlsx or .jsonl file.")
@click.option("--replace", is_flag=True, help="Allow a --table that exists already.")
@click.option("--n-best", type=int, default=1, help="How many spans to give for each question. Default: 1.")
@click.option("--overlapping/--no-overlapping", default=True, help="Let those spans overlap. Default: on.")
@setting_flags("columns", "encoding", "skip_invalid")
@all_setting_flags(AnswerSettings, first=["fields", "min_confidence"], without=["model"])
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Answer questions or extract fields, with a run folder, an export, a QA checkpoint or openai:NAME."""
    document = debiasqa.predict(model, **settings)
    if as_json:
        print_json(document)
    elif "answers" in document:
        console().print(_answer_table(document["answers"], settings["n_best"]))
    elif document["table"]:
        console().print(_count_table(document))
        console().print(f"Saved to {document['table']}", soft_wrap=True)
    else:
        console().print(_value_table(document["documents"]))


def _count_table(document: dict[str, Any]) -> Table:
    """Make a table of how many documents have a value for each field."""
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Field", overflow="fold")
    table.add_column("Question", overflow="fold")
    table.add_column("Found", justify="right")
    table.add_column("Empty", justify="right")
    rows = document["documents"]
    for name, question in document["fields"].items():
        found = sum(bool(row["values"][name]["text"]) for row in rows)
        table.add_row(name, question, f"{found:,}", f"{len(rows) - found:,}")
    return table


def _value_table(documents: list[dict[str, Any]]) -> Table:
    """Make a table with a row for each field of each document."""
    values = [(row, name, value) for row in documents for name, value in row["values"].items()]
    shares = ["score"]
    if any(value["confidence"] is not None for _, _, value in values):
        shares.append("confidence")

    table = Table(box=box.SIMPLE_HEAD)
    for heading in ("Id", "Field", "Value"):
        table.add_column(heading, overflow="fold")
    for key in ("start", "end", *shares):
        table.add_column(key.capitalize(), justify="right", overflow="fold")
    for row, name, value in values:
        text = value["text"] or f"({row['fault'] or value['fault'] or 'absent'})"
        places = ["" if value[key] is None else str(value[key]) for key in ("start", "end")]
        table.add_row(row["id"], name, text, *places, *(f"{value[key] or 0:.3f}" for key in shares))
    return table


def _answer_table(answers: list[dict[str, Any]], n_best: int) -> Table:
    """Make a table with a row for each question's answer, and a dim row for each of its next best spans."""
    has_confidence = any(answer["confidence"] is not None for answer in answers)
    place_keys = ["start", "end"]
    if any("document" in answer for answer in answers):
        place_keys.insert(0, "document")

    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Id", overflow="fold")
    table.add_column("Answer", overflow="fold")
    for key in [*place_keys, "score"]:
        table.add_column(key.capitalize(), justify="right", overflow="fold")
    if has_confidence:
        table.add_column("Confidence", justify="right", overflow="fold")

    for answer in answers:
        for rank, span in enumerate(_spans_to_show(answer, n_best)):
            places = ["" if span[key] is None else str(span[key]) for key in place_keys]
            cells = [span["text"], *places, f"{span['score']:.3f}"]
            if rank > 0:
                table.add_row("", *cells, style="dim")
                continue
            if has_confidence:
                cells.append(f"{answer['confidence'] or 0:.3f}")
            table.add_row(answer["id"], *cells)
    return table


def _spans_to_show(answer: dict[str, Any], n_best: int) -> list[dict[str, Any]]:
    """Return an answer's best spans. If there is no answer, the first one says why."""
    spans: list[dict[str, Any]] = answer["n_best"]
    if answer["text"]:
        return spans
    reason = answer.get("fault") or "no answer"
    no_answer = answer | {"text": f"({reason})"}
    return [no_answer, *spans][:n_best]
