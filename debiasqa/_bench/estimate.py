"""How long a suite's jobs will take, from their arithmetic and a quick test of the device."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch

from debiasqa._bench.plan import Cell
from debiasqa._data.corpus import load
from debiasqa._data.sources import is_local
from debiasqa._model.runtime import Runtime
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.hub import model_file

_TOKENS = 180
"""For a question with its passage, as in SQuAD."""
_READINGS = 5
"""Under a plugin with views."""
_EFFICIENCY = {"cpu": 0.7, "cuda": 0.2, "mps": 0.2}
"""The share of the rate of large matrix products that training is taken to reach."""


def estimate(jobs: Sequence[Sequence[Cell]], device: str) -> float | None:
    """Seconds, for one job after another. None for a language model, or if a size cannot be found."""
    if not jobs or jobs[0][0].is_chat:
        return None if jobs else 0.0
    settings = jobs[0][0].settings

    @cache
    def positions(source: str) -> list[str | None]:
        if not is_local(source):
            raise LookupError(source)
        how: dict[str, Any] = {
            "language": settings.language,
            "columns": settings.columns,
            "encoding": settings.encoding,
        }
        return [example.training_position for example in load(source, on_invalid="skip", **how).examples]

    def count(source: str, most: int | None, sentence: str = "all") -> int:
        if most and not is_local(source):
            return most
        found = sum(sentence in ("all", position) for position in positions(source))
        return min(found, most or found)

    try:
        config = json.loads((model_file(settings.model, "config.json", {}) or Path()).read_bytes())
        width, depth = (
            config.get("hidden_size") or config["dim"],
            config.get("num_hidden_layers") or config["n_layers"],
        )
        passes = 0  # Over one question. Training takes three for each epoch.
        for job in jobs:
            first = job[0].settings
            sentence = first.answer_sentence if first.answer_share is None else "all"
            passes += 3 * first.epochs * count(first.train, first.max_train, sentence)
            rereads = {(c.settings.eval[0], any("views" in p.hooks for p in c.plugins.values())) for c in job}
            passes += sum(
                count(source, first.max_eval) * (_READINGS if views else 1) for source, views in rereads
            )
        runtime = Runtime.start(device, settings.precision, join=False)
    except (DebiasQAError, LookupError, OSError, ValueError):
        return None
    return float(
        passes * _TOKENS * 24 * depth * width**2 / (_EFFICIENCY[runtime.device.type] * _rate(runtime))
    )


def _rate(runtime: Runtime) -> float:
    """Operations a second."""
    size, seconds = 4096 if runtime.is_cuda else 768, []
    matrix = torch.ones(size, size, device=runtime.device, dtype=runtime.dtype)
    with runtime.computing(), runtime.encoder_mode():
        for _ in range(4):
            began = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)[0, 0].item()
            seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)
