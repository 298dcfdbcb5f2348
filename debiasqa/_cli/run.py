"""`debiasqa run`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.results import is_main_process, print_result

_AFTER_THE_DEMO = """
That was the demo: a small model-written, model-labelled corpus whose training answers all lie in the
first sentence. Its scores show the effect, and are no benchmark. Next:
  on SQuAD:       debiasqa run --plugins {plugins} --preset small    (on a GPU: --preset paper)
  on your file:   debiasqa run --plugins {plugins} --train FILE [--eval FILE]"""


@click.command("run")
@options.plugins
@options.set_options
@click.option(
    "--preset",
    metavar="adapt|small|base|paper",
    help="adapt tunes a QA model on --train. The others are recipes on SQuAD.",
)
@click.option("--config", metavar="FILE.toml", help="Settings, named like these flags. Flags win.")
@click.option("--model", help="A Hugging Face model name, a model folder or a run folder to start from.")
@click.option("--train", metavar="SRC", help="A file or a Hub data set (name:split) to train on.")
@click.option("--answer-sentence", metavar="1|2|3|4|5+|all", help="Train only on answers in this sentence.")
@click.option(
    "--answer-share", type=float, help="Take only this share of the answers from that sentence (1)."
)
@click.option("--max-train", type=int, help="Train on a fixed sample of this many questions.")
@options.scoring_settings
@click.option("--epochs", type=int, help="Passes over the training set (2).")
@click.option("--batch-size", type=int, help="Windows in an optimizer step, over all devices (12).")
@click.option("--lr", type=float, help="Peak learning rate (1e-4).")
@click.option("--warmup", type=float, help="Share of the steps in which the learning rate rises (0.05).")
@click.option("--weight-decay", type=float, help="AdamW's weight decay (0).")
@click.option("--max-grad-norm", type=float, help="Clip gradients to this norm (1).")
@click.option("--seed", type=int, help="Seeds new weights, data order and dropout (0).")
@click.option(
    "--max-empty-windows",
    type=int,
    help="Train on at most this many of a question's windows without its answer.",
)
@click.option(
    "--validation", metavar="SRC", help="Questions to score during training. The best step is kept."
)
@click.option("--validation-steps", type=int, help="Steps between validations (a quarter of an epoch).")
@click.option("--patience", type=int, help="Stop after this many validations without a better F1.")
@click.option(
    "--track",
    metavar="NAME",
    multiple=True,
    callback=lambda _, __, names: list(names) or None,
    help="Log to one of accelerate's trackers, such as tensorboard. Repeatable.",
)
@options.model_settings
@click.option("--out", metavar="DIR", help="Where to save the run (a new folder in runs/).")
@click.option("--resume", is_flag=True, help="Continue the run in --out.")
@click.option("--checkpoint-minutes", type=float, help="Minutes between checkpoints (5).")
@click.option("--checkpoint-steps", type=int, help="Also checkpoint at every multiple of this step.")
@options.json_flag
def command(as_json: bool, **settings: Any) -> None:
    """Train, calibrate, evaluate and save a model.

    With no --train and no --preset, it uses the bundled demo corpus.
    """
    result = debiasqa.run(**settings)
    print_result(result, as_json)
    if result["config"]["train"] == "demo:train" and is_main_process():
        plugins = settings["plugins"] or ",".join(result["config"]["plugins"]) or "none"
        click.echo(_AFTER_THE_DEMO.format(plugins=plugins), err=as_json)
