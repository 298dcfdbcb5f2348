"""`debiasqa export`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json


@click.command("export")
@click.argument("model")
@click.option("--out", metavar="DIR", required=True, help="A new folder for the export.")
@click.option("--int8", is_flag=True, help="Store and compute the encoder's weights in 8 bits.")
@click.option(
    "--check",
    metavar="SRC",
    help="Judge the export by its answers to these labelled questions of your field.",
)
@click.option("--max-eval", type=int, help="How many of them to ask (1,000).")
@options.plugins
@options.set_options
@options.window_settings
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Write a trained model as ONNX, with its inference plugins inside.

    DIR then works as MODEL in predict, evaluate, audit and serve.
    """
    document = debiasqa.export(model, **settings)
    if as_json:
        print_json(document)
        return
    console().print(f"Its logits differ from the model's by {document['logit_error']:.3%} of their spread.")
    if found := document["agreement"]:
        console().print(
            f"Of its answers to {found['questions']:,} questions of {found['data']}, {found['same']:.1f}% "
            f"are the model's. F1 is {found['export_f1']:.2f}, and the model's {found['model_f1']:.2f}."
        )
    console().print(f"Saved to {document['out']}", soft_wrap=True)
