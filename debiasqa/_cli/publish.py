"""`debiasqa publish`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json
from debiasqa._cli.setting_flags import setting_flags


@click.command("publish")
@click.argument("run")
@click.option("--out", metavar="DIR", required=True, help="A new folder for the model and its card.")
@click.option("--hub", metavar="NAME", help="Also upload it to this repository. A new one is private.")
@click.option("--public", is_flag=True, help="Make a new repository public, or allow one that is.")
@click.option("--replace", is_flag=True, help="Allow a repository that holds files, and replace them all.")
@click.option(
    "--audit", metavar="SRC", help="Questions for the card's audit, or none. Default: the run's own."
)
@click.option("--max-eval", type=int, help="How many of those to ask in each position. Default: 300.")
@setting_flags("device")
@options.json_flag
def command(run: str, as_json: bool, **settings: Any) -> None:
    """Write a run as one folder with its plugins and a model card, and none of your data."""
    document = debiasqa.publish(run, **settings)
    if as_json:
        print_json(document)
        return
    console().print(f"Saved to {document['out']}", soft_wrap=True)
    if document["url"]:
        console().print(f"Uploaded to {document['url']}", soft_wrap=True)
