"""`python -m benchmarks.answering PART DATA`: measure, and print JSON."""

from __future__ import annotations

from contextlib import closing, nullcontext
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
@click.option("--bf16", is_flag=True, help="Also time the model in bf16.")
@click.option("--openvino", metavar="DIR", help="Also time OpenVINO on this float32 export's graph.")
@click.option("--threads", type=click.IntRange(1), default=2, show_default=True)
def main(
    part: str,
    data: str,
    model: str,
    questions: int,
    old: str | None,
    exports: tuple[str, ...],
    bf16: bool,
    openvino: str | None,
    threads: int,
) -> None:
    """Measure answering on a fixed sample of DATA."""
    examples = sample(load(data).examples, questions)
    figures: Any
    with closing(OldPipeline(old, model)) if old else nullcontext() as peer:
        if part == "memory":
            figures = speed.memory(model, examples, questions)
        elif part == "serving":
            figures = serving.under_load(model, examples)
        elif part == "speed":
            models = {"ours": {"model": model}}
            for export in exports:
                models[Path(export).name] = {"model": export}
            if bf16:
                models["bf16"] = {"model": model, "dtype": "bfloat16"}
            figures = speed.race(peer, models, sample(examples, 40), examples, threads, openvino)
        elif peer:
            given = agreement.arguments(examples)
            ours = debiasqa.pipeline(model=model, device="cpu")(**given)
            theirs, _ = peer.call(threads, **given)
            figures = agreement.compare(examples, theirs, ours)
        else:
            raise click.UsageError(f"The part {part} needs --old.")
    print_json(figures)


if __name__ == "__main__":
    main()
