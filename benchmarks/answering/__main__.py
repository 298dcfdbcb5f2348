"""`python -m benchmarks.answering PART DATA`: measure, and print JSON."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import click

import debiasqa
from benchmarks.answering import agreement, serving, speed
from benchmarks.answering.old_pipeline import OldPipeline
from debiasqa._cli.output import print_json
from debiasqa._data.corpus import load
from debiasqa._data.sampling import sample


@click.command()
@click.argument("part", type=click.Choice(["agreement", "speed", "memory", "serving"]))
@click.argument("data")
@click.option("--model", default="distilbert/distilbert-base-cased-distilled-squad", show_default=True)
@click.option("--questions", type=click.IntRange(10), default=200, show_default=True)
@click.option("--old", metavar="PYTHON", help="The Python of an environment with transformers 4.57.")
@click.option("--export", "exports", metavar="DIR", multiple=True, help="Also time this export. Repeatable.")
@click.option("--threads", type=click.IntRange(1), default=2, show_default=True)
def main(
    part: str, data: str, model: str, questions: int, old: str | None, exports: tuple[str, ...], threads: int
) -> None:
    """Measure answering on a fixed sample of DATA."""
    examples = sample(load(data).examples, questions)
    figures: Any
    if part == "memory":
        figures = speed.memory(model, examples, questions)
    elif part == "serving":
        figures = serving.under_load(model, examples)
    elif old is None:
        raise click.UsageError(f"The part {part} needs --old.")
    else:
        with closing(OldPipeline(old, model)) as peer:
            if part == "speed":
                models = {"ours": model} | {Path(export).name: export for export in exports}
                figures = speed.race(peer, models, sample(examples, 40), examples, threads)
            else:
                given = agreement.arguments(examples)
                ours = debiasqa.pipeline(model=model, device="cpu")(**given)
                figures = agreement.compare(examples, peer.call(threads, **given)[0], ours)
    print_json(figures)


if __name__ == "__main__":
    main()
