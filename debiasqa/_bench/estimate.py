"""How long a suite's jobs will take, from their arithmetic and a quick test of the device."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

import torch

from debiasqa._bench.plan import Cell
from debiasqa._data.corpus import load
from debiasqa._data.sources import is_local
from debiasqa._model.runtime import Runtime
from debiasqa._store.settings import RunSettings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.hub import model_file

_TOKENS = 180
"""The length of a question with its passage, as in SQuAD."""
_READINGS = 5
"""How often a question is read under a plugin with views."""
_TRAINING_PASSES = 3
"""A training step costs about three forward passes."""
_EFFICIENCY = {"cpu": 0.7, "cuda": 0.2, "mps": 0.2}
"""The share of the rate of large matrix products that training is taken to reach."""


def estimate(jobs: Sequence[Sequence[Cell]], device: str) -> float | None:
    """Estimate the seconds that the jobs take, one after another.

    Returns None for a language model, and if the size of the model or of the data cannot be found.
    """
    if not jobs:
        return 0.0
    if any(job[0].is_chat for job in jobs):
        return None
    settings = jobs[0][0].settings
    try:
        per_token = {model: _operations_per_token(model) for model in {job[0].settings.model for job in jobs}}
        counter = _QuestionCounter(settings)
        operations = sum(_passes(job, counter) * _TOKENS * per_token[job[0].settings.model] for job in jobs)
        runtime = Runtime.start(device, settings.precision, join=False)
    except (DebiasQAError, LookupError, OSError, ValueError):
        return None
    operations_per_second = _EFFICIENCY[runtime.device.type] * _rate(runtime)
    return operations / operations_per_second


class _QuestionCounter:
    """Counts the questions of sources. It reads each file once, and downloads nothing."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._positions: dict[str, list[str | None]] = {}

    def count(self, source: str, limit: int | None, sentence: str = "all") -> int:
        """Count the questions with their answer in `sentence`. A set on the Hub is taken to fill `limit`."""
        if not is_local(source):
            if not limit:
                raise LookupError(source)
            return limit
        if source not in self._positions:
            self._positions[source] = self._read_positions(source)
        positions = self._positions[source]
        found = len(positions) if sentence == "all" else positions.count(sentence)
        return min(found, limit) if limit else found

    def _read_positions(self, source: str) -> list[str | None]:
        corpus = load(source, on_invalid="skip", **self._settings.reading)
        return [example.training_position for example in corpus.examples]


def _passes(job: Sequence[Cell], counter: _QuestionCounter) -> int:
    """Count a job's work in forward passes over one question."""
    settings = job[0].settings
    sentence = settings.answer_sentence if settings.answer_share is None else "all"
    passes = _TRAINING_PASSES * settings.epochs * counter.count(settings.train, settings.max_train, sentence)
    # The cells of one set share a pass over it. Those with views share a longer one.
    evaluations = set()
    for cell in job:
        has_views = any("views" in plugin.hooks for plugin in cell.plugins.values())
        questions = counter.count(cell.settings.eval[0], cell.settings.max_eval)
        evaluations.add((cell.scoring, questions, _READINGS if has_views else 1))
    return passes + sum(questions * readings for _, questions, readings in evaluations)


def _operations_per_token(model: str) -> int:
    """Count the operations of a forward pass. A layer has 12 × width² weights, and each costs two."""
    file = model_file(model, "config.json", {})
    if file is None:
        raise LookupError(model)
    config = json.loads(file.read_bytes())
    width: int = config.get("hidden_size") or config["dim"]
    depth: int = config.get("num_hidden_layers") or config["n_layers"]
    return 24 * depth * width * width


def _rate(runtime: Runtime) -> float:
    """Measure the device's operations per second on a large matrix product."""
    size = 4096 if runtime.is_cuda else 768
    matrix = torch.ones(size, size, device=runtime.device, dtype=runtime.dtype)
    seconds = []
    with runtime.computing(), runtime.encoder_mode():
        for _ in range(4):
            began = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)[0, 0].item()  # Reading a value waits for a GPU.
            seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)
