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
@click.argument("model")
@click.option("--question", help="One question, to be answered from --context.")
@click.option("--context", help="The passage, of any length.")
@click.option("--input", metavar="SRC", help="A file or a Hub data set of questions and passages.")
@click.option("--n-best", type=int, default=1, help="How many spans to give for each question (1).")
@click.option(
    "--overlapping/--no-overlapping", default=True, help="Whether those spans may overlap (they may)."
)
@click.option("--min-confidence", type=float, metavar="P", help='Say "no answer" below this confidence.')
@options.columns
@options.encoding
@options.skip_invalid
@options.plugins
@options.set_options
@options.model_settings
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Answer questions with a run folder, an export or a Hugging Face QA checkpoint."""
    document = debiasqa.predict(model, **settings)
    if as_json:
        print_json(document)
        return
    table = Table(box=box.SIMPLE_HEAD)
    confident = any(answer["confidence"] is not None for answer in document["answers"])
    for heading in ("Id", "Answer", "Start", "End", "Score", *["Confidence"] * confident):
        table.add_column(heading, justify="left" if heading in ("Id", "Answer") else "right", overflow="fold")
    for answer in document["answers"]:
        spans = answer["n_best"]
        if answer["start"] is None:
            spans = [answer | {"text": "(no answer)", "start": "", "end": ""}, *spans][: settings["n_best"]]
        for rank, span in enumerate(spans):
            cells = [span["text"], str(span["start"]), str(span["end"]), f"{span['score']:.3f}"]
            cells += [f"{answer['confidence']:.3f}"] if confident and not rank else []
            table.add_row("" if rank else answer["id"], *cells, style="dim" if rank else None)
    console().print(table)
