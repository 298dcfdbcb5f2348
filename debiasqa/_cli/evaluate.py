"""`debiasqa evaluate`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.results import print_result
from debiasqa._cli.setting_flags import all_setting_flags
from debiasqa._store.settings import EvaluateSettings


@click.command("evaluate")
@options.model_argument
@all_setting_flags(
    EvaluateSettings, first=["eval", "max_eval", "plugins", "options", "calibrate"], without=["model"]
)
@click.option("--out", metavar="DIR", help="Save the result here, and the model too if it was calibrated.")
@options.rows
@options.json_flag
def command(model: str, as_json: bool, **settings: Any) -> None:
    """Score a run folder, an export, a Hugging Face QA checkpoint or openai:NAME.

    An inference plugin with --calibrate debiases MODEL without training.
    """
    print_result(debiasqa.evaluate(model, **settings), as_json)
