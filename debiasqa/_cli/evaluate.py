"""`debiasqa evaluate`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.results import print_result


@click.command("evaluate")
@options.model_argument
@options.scoring_settings
@options.distractors
@options.plugins
@options.set_options
@click.option(
    "--calibrate", metavar="SRC", help="Questions on which to calibrate plugins and the null threshold."
)
@click.option(
    "--fit-confidence", metavar="SRC", help="Labelled questions on which to fit each answer's confidence."
)
@options.model_settings
@options.chat_settings
@click.option("--out", metavar="DIR", help="Save the result here, and the model too if it was calibrated.")
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Score a run folder, an export, a Hugging Face QA checkpoint or openai:NAME.

    An inference plugin with --calibrate debiases MODEL without training.
    """
    print_result(debiasqa.evaluate(model, **settings), as_json)
