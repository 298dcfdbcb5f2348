"""`debiasqa run`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.results import is_main_process, print_result
from debiasqa._cli.setting_flags import all_setting_flags
from debiasqa._store.settings import RunSettings

_AFTER_THE_DEMO = """
That was the demo: a small model-written, model-labelled corpus whose training answers all lie in the
first sentence. Its scores show the effect, and are no benchmark. Next:
  on SQuAD:       debiasqa run --plugins {plugins} --preset small    (on a GPU: --preset paper)
  on your file:   debiasqa run --plugins {plugins} --train FILE [--eval FILE]"""
_MOST_USED = (
    "plugins",
    "options",
    "preset",
    "model",
    "train",
    "fields",
    "answer_sentence",
    "answer_share",
    "max_train",
    "eval",
    "max_eval",
)


@click.command("run")
@all_setting_flags(RunSettings, first=_MOST_USED, without=RunSettings.for_chat_only())
@click.option(
    "--config", metavar="FILE.toml", help="Read settings from this file, named like these flags. Flags win."
)
@click.option("--out", metavar="DIR", help="Where to save the run. Default: a new folder in runs/.")
@click.option("--resume", is_flag=True, help="Continue the run in --out.")
@options.rows
@options.json_flag
def command(as_json: bool, **settings: Any) -> None:
    """Train, calibrate, evaluate and save a model.

    With no --train and no --preset, it uses the bundled demo corpus. A preset changes some of the
    defaults below.
    """
    result = debiasqa.run(**settings)
    print_result(result, as_json)
    if result["config"]["train"] == "demo:train" and is_main_process():
        plugins = settings["plugins"] or ",".join(result["config"]["plugins"]) or "none"
        click.echo(_AFTER_THE_DEMO.format(plugins=plugins), err=as_json)
