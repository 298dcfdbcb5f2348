"""`debiasqa export`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json
from debiasqa._cli.setting_flags import setting_flags


@click.command("export")
@click.argument("model")
@click.option("--out", metavar="DIR", required=True, help="A new folder for the export.")
@click.option("--int8", is_flag=True, help="Store and compute the encoder's weights in 8 bits.")
@click.option(
    "--check",
    metavar="SRC",
    help="Judge the export by its answers to these labelled questions of your field.",
)
@click.option("--max-eval", type=int, help="How many of those questions to ask. Default: 1,000.")
@setting_flags("plugins", "options", "language", "split", "fields")
@setting_flags("max_length", "advance", "max_question", "max_answer", "null_threshold")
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
    agreement = document["agreement"]
    if agreement:
        console().print(
            f"Of its answers to {agreement['questions']:,} questions of {agreement['data']}, "
            f"{agreement['same']:.1f}% are the model's. "
            f"F1 is {agreement['export_f1']:.2f}, and the model's {agreement['model_f1']:.2f}."
        )
    console().print(f"Saved to {document['out']}", soft_wrap=True)
