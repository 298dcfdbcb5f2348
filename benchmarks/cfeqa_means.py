"""`python -m benchmarks.cfeqa_means RUN TRAIN UNUSED`: F1 for candidate means and strengths of `cfeqa`.

RUN is a run folder that was trained on TRAIN, and UNUSED comes from `benchmarks.unused`. The model reads each
set once, and its logits are kept in RUN, so the same command continues after a stop.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from debiasqa import Example, random_rotation
from debiasqa._cli.output import print_json
from debiasqa._data.sampling import fingerprint, sample
from debiasqa._evaluation.metrics import score_examples
from debiasqa._readers.reader import Request
from debiasqa._readers.span.answers import best_answer
from debiasqa._readers.span.batching import Array, can_bound, collate
from debiasqa._readers.span.decoding import span_scores
from debiasqa._readers.span.logits import Reading
from debiasqa._readers.span.network import Network
from debiasqa._readers.span.pytorch.checkpoint import Checkpoint
from debiasqa._runs.inputs import draw_training, read
from debiasqa._store.result import Result
from debiasqa._store.settings import RunSettings, Settings
from debiasqa_plugins.cfeqa import _ALPHAS, _smoothed_mean

_SAMPLES = 500
_SENTENCES = 8
"""Later sentences share the mean of the last of these."""


class Logits:
    """A model's logits for some questions, as [windows, 2, tokens]."""

    def __init__(self, network: Network, examples: Sequence[Example], folder: Path) -> None:
        self.windows = windows = network.windower.cut(examples, cache=False)
        self.batch, self._max_answer = (
            collate(windows, np.arange(len(windows))),
            network.windower.shape.max_answer,
        )
        path = folder / f"logits-{fingerprint(examples)[:12]}.npy"
        if not path.exists():
            values = np.full((len(windows), 2, self.batch.mask.shape[1]), -np.inf, np.float32)
            for reading in network.read(windows, [], "Reading"):
                for row, [logits] in zip(reading.rows, reading.logits, strict=True):
                    values[row, :, : logits.shape[-1]] = logits
            np.save(path, values)
        self.values: Array = np.load(path)

    def scores(self, correction: Array | float) -> dict[str, Any]:
        logits, texts = self.values - correction, {}
        for number, rows in enumerate(self.windows.by_example()):
            spans = span_scores(self.windows, Reading(number, rows, list(logits[rows])), self._max_answer)
            texts[spans.example.id] = best_answer(spans, Request()).text
        return score_examples(self.windows.examples, texts)


def by_token(seen: Logits, min_count: int) -> Callable[[Logits], Array]:
    counted = can_bound(seen.batch)[:, None]
    sums = (np.where(counted, seen.values, 0).sum(0).T, counted.sum(0).T)
    total, count = (torch.from_numpy(np.pad(part, ((0, 512), (0, 0)))).double() for part in sums)
    mean: Array = _smoothed_mean(total, count, min_count).T.float().numpy()
    return lambda logits: mean[:, : logits.values.shape[-1]]


def by_sentence(seen: Logits) -> Callable[[Logits], Array]:
    def sentences(logits: Logits) -> Array:
        return logits.batch.sentence_index.clip(0, _SENTENCES - 1)

    inside = [can_bound(seen.batch) & (sentences(seen) == number) for number in range(_SENTENCES)]
    mean = np.stack([seen.values.swapaxes(1, 2)[tokens].mean(0) for tokens in inside])
    return lambda logits: mean[sentences(logits)].swapaxes(1, 2)


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("train")
@click.argument("unused")
def main(run: Path, train: str, unused: str) -> None:
    """Print each candidate's α, and its change in F1 on all questions and on those of sentence 1."""
    model = Checkpoint(run)
    assert isinstance(model.result, Result)
    settings = RunSettings.layered(
        {key: model.result.config[key] for key in ("answer_sentence", "max_train")}
    )
    trained_on = draw_training(read(train, settings), settings, 0).train
    assert trained_on is not None
    assert trained_on.sha256 == model.result.data["train"].sha256
    network = model.ready(model.settings(Settings, {"plugins": "none"}))[1]
    examples = sample(trained_on.examples, _SAMPLES)
    moved = [random_rotation(example, random.Random(example.id)) for example in examples]
    written, rotated, scored = (
        Logits(network, some, run) for some in (examples, moved, read(unused, settings).examples)
    )
    means = {
        "rotated, by token": by_token(rotated, 10),
        "rotated, by token, smoothed": by_token(rotated, 2000),
        "rotated, by sentence": by_sentence(rotated),
        "as written, by token, smoothed": by_token(written, 2000),
    }
    plain = scored.scores(0.0)
    figures = {"none": {part: round(plain[part]["f1"], 1) for part in ("all", "first")}}
    for name, mean in means.items():
        fitted = max(_ALPHAS["logits"], key=lambda alpha: rotated.scores(alpha * mean(rotated))["all"]["f1"])
        for label, alpha in (("fixed", 2.0), ("fit", fitted)):
            scores = scored.scores(alpha * mean(scored))
            changes = {part: round(scores[part]["f1"] - plain[part]["f1"], 1) for part in ("all", "first")}
            figures[f"{name}, {label}"] = {"alpha": alpha} | changes
    print_json(figures)


if __name__ == "__main__":
    main()
