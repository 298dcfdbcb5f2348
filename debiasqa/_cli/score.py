"""`debiasqa score`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import labels, print_json, print_scores


@click.command("score")
@click.argument("data")
@click.argument("predictions")
@options.language
@options.scorer
@options.shortcut
@options.slices
@options.rows
@options.columns
@options.encoding
@options.skip_invalid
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
        title, unit = labels(f"{name} (scorer: {result['scorer']})", result["shortcut"], result["documents"])
        print_scores(title, {"": scores}, unit)
