"""`python -m benchmarks.repeated_values FOLDER`: which place of a repeated value to train on.

FOLDER is what `python -m benchmarks.receipts TRAIN FOLDER --hold-out 0.2` wrote. Only the amounts take part.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import debiasqa
from debiasqa import DebiasQAError, Example
from debiasqa._data.align import Span
from debiasqa._data.corpus import load
from debiasqa._data.occurrences import occurrences, target_first

RULES = ("left out", "first", "last", "nearest")


def chosen_place(example: Example, rule: str) -> Span | None:
    """Return the place that a rule trains on, or None if it leaves the question out."""
    places = occurrences(example.answers[0], example.context)
    if len(places) < 2:
        return example.spans[0]
    by_rule = {
        "left out": None,
        "first": places[0],
        "last": places[-1],
        "nearest": target_first(places, example.context, example.question)[0],
    }
    return by_rule[rule]


def _amounts(path: Path) -> list[Example]:
    return [example for example in load(path).examples if not example.id.endswith("menu.nm")]


def _rows(examples: Sequence[Example], rule: str | None = None) -> list[dict[str, Any]]:
    """Return the questions as rows, each with the place of a rule, or else with its labelled place."""
    rows = []
    for example in examples:
        place = chosen_place(example, rule) if rule else example.spans[0]
        if place:
            answer = {"answer": example.answers[0], "answer_start": place[0]}
            rows.append(
                {"id": example.id, "question": example.question, "context": example.context, **answer}
            )
    return rows


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--precision", default="auto", show_default=True)
def main(folder: Path, precision: Any) -> None:
    """Train once under each rule, and score on the held-out receipts."""
    try:
        train, held_out = _amounts(folder / "train.jsonl"), _amounts(folder / "receipts.jsonl")
    except DebiasQAError as error:
        raise click.ClickException(str(error)) from error
    repeated = [example for example in held_out if chosen_place(example, "left out") is None]
    click.echo(f"{len(repeated)} of the {len(held_out)} held-out values occur more than once.")
    for rule in RULES:
        with tempfile.TemporaryDirectory() as out:
            result = debiasqa.run(
                train=_rows(train, rule), eval=_rows(held_out), precision=precision, out=out
            )
        [scores] = result["scores"].values()
        strict = scores["all"]["strict"]
        labelled = sum(chosen_place(example, rule) in example.spans for example in repeated)
        click.echo(f"{rule}: the labelled place for {labelled} of them, strict match {strict:.1f}")


if __name__ == "__main__":
    main()
