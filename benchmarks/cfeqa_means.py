"""`python -m benchmarks.cfeqa_means RUN TRAIN UNUSED`: F1 for candidate means and strengths of `cfeqa`.

RUN is a run folder that was trained on TRAIN, and UNUSED comes from `benchmarks.unused`. The model reads each
set once, and its logits are kept in RUN, so the same command continues after a stop.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from torch import Tensor

from debiasqa import Example, random_rotation
from debiasqa._cli.output import print_json
from debiasqa._data.sampling import fingerprint, sample
from debiasqa._evaluation.metrics import score_examples
from debiasqa._model.network import TorchNetwork
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.reader import Request
from debiasqa._runner.inputs import draw_training, read
from debiasqa._store.result import Result
from debiasqa._store.settings import RunSettings, Settings
from debiasqa._windows.batching import Array, can_bound, collate
from debiasqa._windows.decoding import span_scores
from debiasqa._windows.logits import Reading
from debiasqa_plugins.cfeqa import _ALPHAS, _SENTENCES, _mean_in_sentence, _sentences, _smoothed_mean

_SAMPLES = 500
_SPARE_POSITIONS = 512
"""Rows added to the totals, so that their means also cover windows longer than any that they saw."""


class Logits:
    """A model's logits for some questions, which are read once and then kept in `folder`."""

    def __init__(self, network: TorchNetwork, examples: Sequence[Example], folder: Path) -> None:
        self.windows = network.windower.cut(examples, cache=False)
        self.batch = collate(self.windows, np.arange(len(self.windows)))
        self._max_answer = network.windower.shape.max_answer
        self.sentences: Array = _sentences(torch.from_numpy(self.batch.sentence_index)).numpy()
        """[windows, tokens]: each token's sentence, as the plugin counts them."""
        path = folder / f"logits-{fingerprint(examples)[:12]}.npy"
        if not path.exists():
            np.save(path, self._read(network))
        self.values: Array = np.load(path)
        """[windows, 2, tokens]"""

    def _read(self, network: TorchNetwork) -> Array:
        windows, tokens = self.batch.mask.shape
        values = np.full((windows, 2, tokens), -np.inf, np.float32)
        for reading in network.read(self.windows, [], "Reading"):
            for row, [logits] in zip(reading.rows, reading.logits, strict=True):
                values[row, :, : logits.shape[-1]] = logits
        return values

    def scores(self, correction: Array | float) -> dict[str, Any]:
        """Score the answers that the logits give once `correction` is taken away."""
        logits = self.values - correction
        texts = {}
        for number, rows in enumerate(self.windows.by_example()):
            spans = span_scores(self.windows, Reading(number, rows, list(logits[rows])), self._max_answer)
            texts[spans.example.id] = best_answer(spans, Request()).text
        return score_examples(self.windows.examples, texts)


def _totals(seen: Logits) -> tuple[Tensor, Tensor]:
    """Return the logits' sums, [positions, sentences, 2], and their counts, [positions, sentences, 1]."""
    in_sentence = seen.sentences[..., None] == np.arange(_SENTENCES)
    counted = in_sentence & can_bound(seen.batch)[..., None]  # [windows, positions, sentences]
    values = seen.values.swapaxes(1, 2)[:, :, None]  # [windows, positions, 1, 2]
    total = np.where(counted[..., None], values, 0).sum(0)
    count = counted[..., None].sum(0)
    return _with_spare_positions(total), _with_spare_positions(count)


def _with_spare_positions(sums: Array) -> Tensor:
    padded = np.pad(sums, ((0, _SPARE_POSITIONS), (0, 0), (0, 0)))
    return torch.from_numpy(padded).double()


def _correction(mean: Tensor, logits: Logits) -> Array:
    """Look up each token's mean, as [windows, 2, tokens]. `mean` is [positions or 1, sentences or 1, 2]."""
    length = logits.values.shape[-1]
    table: Array = mean[:length].expand(length, _SENTENCES, 2).float().numpy()
    return table[np.arange(length), logits.sentences].swapaxes(1, 2)


def _by_token(total: Tensor, count: Tensor, min_count: int) -> Tensor:
    """Return the mean at each position, whatever the sentence."""
    return _smoothed_mean(total.sum(1), count.sum(1), min_count)[:, None]


def _candidate_means(written: Logits, rotated: Logits) -> dict[str, Tensor]:
    total, count = _totals(rotated)
    written_total, written_count = _totals(written)
    return {
        "rotated, by token": _by_token(total, count, 10),
        "rotated, by token, smoothed": _by_token(total, count, 2000),
        "rotated, by sentence": (total.sum(0) / count.sum(0).clamp(min=1))[None],
        "rotated, by sentence and token": _mean_in_sentence(total, count, 2000),
        "as written, by token, smoothed": _by_token(written_total, written_count, 2000),
    }


def _best_alpha(mean: Tensor, logits: Logits) -> float:
    """Return the α under which these logits get the highest F1."""
    correction = _correction(mean, logits)
    return max(_ALPHAS["logits"], key=lambda alpha: logits.scores(alpha * correction)["all"]["f1"])


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("train")
@click.argument("unused")
def main(run: Path, train: str, unused: str) -> None:
    """Print each candidate's α, and its change in F1 on all questions and on those of sentence 1."""
    model = TorchModel(run)
    assert isinstance(model.result, Result)
    settings = RunSettings.layered(
        {key: model.result.config[key] for key in ("answer_sentence", "max_train")}
    )
    trained_on = draw_training(read(train, settings), settings, 0).train
    assert trained_on is not None
    assert trained_on.sha256 == model.result.data["train"].sha256

    _, network = model.ready(model.settings(Settings, {"plugins": "none"}))
    examples = sample(trained_on.examples, _SAMPLES)
    moved = [random_rotation(example, random.Random(example.id)) for example in examples]
    written = Logits(network, examples, run)
    rotated = Logits(network, moved, run)
    scored = Logits(network, read(unused, settings).examples, run)

    plain = scored.scores(0.0)
    parts = [part for part in ("all", "first") if plain[part]["n"]]
    figures = {"none": {part: round(plain[part]["f1"], 1) for part in parts}}
    for name, mean in _candidate_means(written, rotated).items():
        for label, alpha in (("fixed", 2.0), ("fit", _best_alpha(mean, rotated))):
            scores = scored.scores(alpha * _correction(mean, scored))
            changes = {part: round(scores[part]["f1"] - plain[part]["f1"], 1) for part in parts}
            figures[f"{name}, {label}"] = {"alpha": alpha} | changes
    print_json(figures)


if __name__ == "__main__":
    main()
