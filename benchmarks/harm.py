"""`python -m benchmarks.harm TRAIN UNUSED --out DIR`: what skew costs, beside what `audit` measures.

It trains the models of `harm.toml`, and scores and audits them on questions from `benchmarks.unused`.
The same command continues after a stop.
"""

from __future__ import annotations

import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import click

import debiasqa
from debiasqa._audit import skew
from debiasqa._audit.audit import DEFAULT_MAX_EVAL
from debiasqa._audit.probe import probe
from debiasqa._cli.output import print_json
from debiasqa._data.corpus import load
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Request
from debiasqa._runner.inputs import Selection, draw_training, read_train
from debiasqa._shortcuts.placement import Placements, place
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import RunSettings, Settings
from debiasqa._store.stored import MODELS
from debiasqa._util.files import write_json

SUITE = Path(__file__).with_suffix(".toml")


def measure(suite: Path, train: str, unused: str, out: Path) -> list[dict[str, Any]]:
    """Run the suite, and return the means over the seeds of each of its subsets."""
    source = read_train(RunSettings.resolve(None, {"train": train}))
    placements = place(load(unused).examples, DEFAULT_MAX_EVAL)
    runs = defaultdict(list)
    for cell in debiasqa.bench(suite, out=out, data={"train": train, "unused": unused})["cells"]:
        if cell["state"] != "finished":
            raise debiasqa.DebiasQAError(f"{cell['path']} is not finished. {cell['error'] or ''}")
        runs[cell["subset"]].append(_measure_run(out, Path(cell["path"]), source, placements))
    control_f1 = fmean(run["f1"] for run in runs["control"])
    return [_summarize(subset, seeds, control_f1) for subset, seeds in runs.items()]


def _summarize(subset: str, runs: list[dict[str, float]], control_f1: float) -> dict[str, Any]:
    f1s = [run["f1"] for run in runs]
    summary: dict[str, Any] = {"subset": subset, "f1_by_seed": [round(f1, 1) for f1 in f1s]}
    for key in runs[0]:
        summary[key] = round(fmean(run[key] for run in runs), 1)
    summary["loss"] = round(control_f1 - fmean(f1s), 1)
    return summary


def _measure_run(out: Path, cell: Path, source: Selection, placements: Placements) -> dict[str, float]:
    """Return the skew of one run's training data, and its model's gap and F1."""
    result = RunFolder(out / cell).read_result()
    drawn = {key: result.config.get(key) for key in ("answer_sentence", "answer_share", "max_train")}
    trained_on = draw_training(source, RunSettings.resolve(None, drawn), 0).train
    assert trained_on is not None
    assert trained_on.sha256 == result.data["train"].sha256
    sentences = skew.by_sentence(trained_on.examples)
    fifths = skew.by_relative_position(trained_on.examples)
    assert sentences.skew is not None
    assert fifths.skew is not None

    kept = out / cell / "gap.json"
    if not kept.exists():
        (model,) = (out / MODELS).glob(f"{cell.parent.name}-{cell.name}-*/")
        write_json(kept, {"gap": _gap(model, placements)})
    return {
        "skew_by_sentence": sentences.skew.value,
        "skew_by_fifth": fifths.skew.value,
        "gap": json.loads(kept.read_text(encoding="utf-8"))["gap"],
        "f1": result.scores["unused"]["all"]["f1"],
    }


def _gap(model: Path, placements: Placements) -> float:
    """Measure the gap as the audit does, but without its verdict, which needs what this script prints."""
    opened = open_model(model)
    loaded = opened.load(opened.settings(Settings, {}))
    return probe(placements, partial(loaded.answer, request=Request(label="Answering"))).gap.value


@click.command()
@click.argument("train")
@click.argument("unused")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
def main(train: str, unused: str, out: Path) -> None:
    """Print the document that `debiasqa/_shortcuts/harm.json` holds."""
    try:
        print_json(measure(SUITE, train, unused, out))
    except debiasqa.DebiasQAError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
