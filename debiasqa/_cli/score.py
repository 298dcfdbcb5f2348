"""`debiasqa score`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import print_json, print_scores, title_and_unit
from debiasqa._cli.setting_flags import setting_flags


@click.command("score")
@click.argument("data")
@click.argument("predictions")
@setting_flags("language", "split", "fields", "scorer", "shortcut", "columns", "encoding", "skip_invalid")
@options.slices
@options.rows
@options.json_flag
def command(data: str, predictions: str, as_json: bool, **settings: Any) -> None:
    """Score any system's answers, overall and by answer position.

    DATA is a file, or a Hub data set with a split. PREDICTIONS is a JSON file of {"question id": "answer"},
    or what predict --json prints.
    """
    result = debiasqa.score(data, predictions, **settings)
    if as_json:
        print_json(result)
        return
    for name, scores in result["scores"].items():
        heading = f"{name} (scorer: {result['scorer']})"
        title, unit = title_and_unit(heading, result["shortcut"], result["documents"])
        print_scores(title, {"": scores}, unit)
