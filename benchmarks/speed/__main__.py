"""`python -m benchmarks.speed`: measure, and print a Markdown table."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import click

from benchmarks.speed import evaluation, memory, preparing, step, training
from benchmarks.speed.setting import Setting
from benchmarks.speed.timing import Row, spread
from debiasqa import DebiasQAError
from debiasqa._cli.setting_flags import setting_flags
from debiasqa._model.pretrained import load_model
from debiasqa._model.runtime import Runtime
from debiasqa._runner.inputs import read
from debiasqa._store.settings import RunSettings

_PARTS = ("training", "memory", "step", "evaluation", "preparing")


@click.command()
@click.option("--data", default="rajpurkar/squad:train", show_default=True, help="Questions to work on.")
@click.option("--model", help="Unless given, the small preset's.")
@setting_flags("device", "precision")
@click.option("--compile", is_flag=True, help="Compile both sides.")
@click.option("--batch-size", type=click.IntRange(1), default=12, show_default=True)
@click.option("--steps", type=click.IntRange(1), help="Batches in a measurement: 4 on a CPU, 200 on CUDA.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--prepare", type=click.IntRange(1), default=19_000, help="Questions in the smaller file.")
@click.option("--only", type=click.Choice(_PARTS), multiple=True, help="Run this part. Repeatable.")
def main(data: str, steps: int | None, rounds: int, prepare: int, only: Sequence[str], **given: Any) -> None:
    """Time debiasqa beside the transformers Trainer, on an otherwise idle machine."""
    try:
        settings = RunSettings.layered(given, {"epochs": 1, "micro_batch_size": given["batch_size"]})
        runtime = Runtime.start(settings.device, settings.precision, compiled=settings.compile, join=False)
        examples = read(data, settings).examples
        ours = load_model(settings.model, trained=False)
        peer = load_model(settings.model, trained=False)
    except DebiasQAError as error:
        raise click.ClickException(str(error)) from error
    if steps is None:
        steps = 200 if runtime.is_cuda else 4
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(settings, runtime, ours, peer, examples, scratch)
        parts = {
            "training": lambda: training.against_the_trainer(setting, steps, rounds),
            "memory": lambda: memory.against_the_trainer(setting, steps),
            "step": lambda: step.plugin_costs(setting, max(1, steps // 4), 2 * rounds + 1),
            "evaluation": lambda: evaluation.against_two_passes(setting, steps * settings.batch_size, rounds),
            "preparing": lambda: preparing.growth(examples, settings.model, scratch, prepare, rounds),
        }
        for part in only or _PARTS:
            rows += parts[part]()

    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    click.echo(f"{settings.model} on {runtime.device_name}, {runtime.precision}; {libraries}\n")
    _print_table(rows)


def _print_table(rows: Sequence[Row]) -> None:
    click.echo("| Work | Peer | Ours | The peer's | Ratio | Target | |")
    click.echo("|---|---|---|---|---|---|---|")
    for row in rows:
        if row.speedup:
            ratio, target = f"{spread(row.ratios)} × as fast", f"≥ {row.target}"
        else:
            ratio, target = f"{spread(row.ratios)} × as much", f"≤ {row.target}"
        verdict = "met" if row.met else "missed"
        cells = (row.work, row.peer, spread(row.ours), spread(row.theirs), ratio, target, verdict)
        click.echo(f"| {' | '.join(cells)} |")
    click.echo("\n" + "\n".join(f"- {row.note}" for row in rows if row.note))


if __name__ == "__main__":
    main()
