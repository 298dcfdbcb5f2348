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
@click.option("--context", help="The passage itself, of any length.")
@click.option(
    "--input", metavar="SRC", help="A file or a Hub data set of questions with passages or documents."
)
@click.option("--n-best", type=int, default=1, help="How many spans to give for each question. Default: 1.")
@click.option("--overlapping/--no-overlapping", default=True, help="Let those spans overlap. Default: on.")
@setting_flags("columns", "encoding", "skip_invalid")
@all_setting_flags(AnswerSettings, first=["min_confidence"], without=["model"])
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Answer questions with a run folder, an export, a Hugging Face QA checkpoint or openai:NAME."""
    document = debiasqa.predict(model, **settings)
    if as_json:
        print_json(document)
    else:
        console().print(_answer_table(document["answers"], settings["n_best"]))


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
