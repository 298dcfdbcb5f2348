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
@options.plugins
@options.set_options
@options.window_settings
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Write a trained model as ONNX, with its inference plugins inside.

    DIR then works as MODEL in predict, evaluate and audit.
    """
    document = debiasqa.export(model, **settings)
    if as_json:
        print_json(document)
        return
    console().print(f"Its logits differ from the model's by {document['logit_error']:.3%} of their spread.")
    console().print(f"Saved to {document['out']}", soft_wrap=True)
