"""`python -m benchmarks.unused TRAIN OUT.jsonl`: questions on which to choose between methods.

They come from the training source, on passages that a run of the preset never reads, so the choice
leaves the dev set unseen.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from debiasqa import DebiasQAError, Example, Tuning
from debiasqa._data.sampling import sample
from debiasqa._runner.inputs import draw_training, read
from debiasqa._store.settings import RunSettings
from debiasqa._util.files import write_text


def unused(everything: Sequence[Example], used: Sequence[Example], size: int) -> list[Example]:
    """Choose about `size` questions on passages that `used` lacks, with answers spread as in `everything`."""
    taken = {example.context for example in used}
    spare = [example for example in everything if example.context not in taken]
    chosen: list[Example] = []
    for position, count in Counter(example.position for example in everything).items():
        at_position = [example for example in spare if example.position == position]
        chosen += sample(at_position, count * size // len(everything))
    return chosen


@click.command()
@click.argument("train")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--size", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--preset", default="small", show_default=True)
def main(train: str, out: Path, size: int, preset: str) -> None:
    """Write questions of TRAIN that neither the k=1 runs, their tuning, nor the control reads."""
    try:
        biased = RunSettings.resolve(None, {"preset": preset})
        source = read(train, biased)
        first = draw_training(source, biased, Tuning.size)
        control = draw_training(source, biased.model_copy(update={"answer_sentence": "all"}), 0)
        used: list[Example] = []
        for part in (first.train, first.tuning, control.train):
            if part:
                used += part.examples
        chosen = unused(source.examples, used, size)
        write_text(out, "".join(map(as_line, chosen)))
    except DebiasQAError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {len(chosen):,} questions to {out}.")


def as_line(example: Example) -> str:
    """Return a question as a row of JSON Lines."""
    answers = [{"text": example.context[start:end], "answer_start": start} for start, end in example.spans]
    row = {"id": example.id, "question": example.question, "context": example.context, "answers": answers}
    return json.dumps(row) + "\n"


if __name__ == "__main__":
    main()
