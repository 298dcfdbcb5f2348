"""`debiasqa predict`."""

from __future__ import annotations

from typing import Any

import click
from rich import box
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json


@click.command("predict")
@options.model_argument
@click.option("--question", help="One question, to be answered from --context.")
@click.option("--context", help="The passage itself, of any length.")
@click.option(
    "--input", metavar="SRC", help="A file or a Hub data set of questions with passages or documents."
)
@click.option("--n-best", type=int, default=1, help="How many spans to give for each question (1).")
@click.option(
    "--overlapping/--no-overlapping", default=True, help="Whether those spans may overlap (they may)."
)
@options.min_confidence
@options.columns
@options.encoding
@options.skip_invalid
@options.plugins
@options.set_options
@options.model_settings
@options.chat_settings
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Answer questions with a run folder, an export, a Hugging Face QA checkpoint or openai:NAME."""
    document = debiasqa.predict(model, **settings)
    if as_json:
        print_json(document)
        return
    table = Table(box=box.SIMPLE_HEAD)
    confident = any(answer["confidence"] is not None for answer in document["answers"])
    places = (
        ("document", "start", "end")
        if any("document" in a for a in document["answers"])
        else ("start", "end")
    )
    headings = ["Id", "Answer", *map(str.capitalize, places), "Score"]
    if confident:
        headings.append("Confidence")
    for heading in headings:
        table.add_column(heading, justify="left" if heading in ("Id", "Answer") else "right", overflow="fold")
    for answer in document["answers"]:
        spans = answer["n_best"]
        if not answer["text"]:
            spans = [answer | {"text": f"({answer.get('fault') or 'no answer'})"}, *spans][
                : settings["n_best"]
            ]
        for rank, span in enumerate(spans):
            offsets = ("" if span[key] is None else str(span[key]) for key in places)
            cells = [span["text"], *offsets, f"{span['score']:.3f}"]
            cells += [f"{answer['confidence'] or 0:.3f}"] if confident and not rank else []
            table.add_row("" if rank else answer["id"], *cells, style="dim" if rank else None)
    console().print(table)
