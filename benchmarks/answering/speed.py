"""Seconds for one question and for a list, with all sides taking turns."""

from __future__ import annotations

import importlib
import os
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import torch

import debiasqa
from benchmarks.answering.agreement import arguments
from benchmarks.answering.old_pipeline import OldPipeline
from debiasqa import Example
from debiasqa._windows.batching import collate

_LISTS = 4
"""The list is asked in this many parts, so that a drift in the machine's speed falls on all sides alike."""


def race(
    old: OldPipeline | None,
    models: Mapping[str, Mapping[str, Any]],
    single: Sequence[Example],
    many: Sequence[Example],
    threads: int,
    openvino: str | None = None,
) -> dict[str, Any]:
    """`models` are arguments of `pipeline`. Leads are over the old one, or else over the first of them."""
    torch.set_num_threads(threads)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    rivals: dict[str, Callable[..., float]] = (
        {"old": lambda **given: old.call(threads, **given)[1]} if old else {}
    )
    rivals |= {
        name: partial(_timed, debiasqa.pipeline(device="cpu", **given)) for name, given in models.items()
    }
    if openvino:
        rivals["OpenVINO, the graph alone"] = _openvino(openvino, threads)
    first = next(iter(rivals))
    _alternate(rivals, [single[:1], single[:4]])
    one = _alternate(rivals, [[example] for example in single])
    parts = _alternate(rivals, [many[start::_LISTS] for start in range(_LISTS)])
    return {
        name: {
            "median ms": round(1000 * float(np.median(one[name]))),
            "95th percentile ms": round(1000 * float(np.percentile(one[name], 95))),
            "lead on one": round(float(np.median(np.divide(one[first], one[name]))), 2),
            "list seconds": round(sum(parts[name]), 1),
            "lead on the list": round(sum(parts[first]) / sum(parts[name]), 2),
        }
        for name in rivals
    }


def _openvino(export: str, threads: int) -> Callable[..., float]:
    """It chooses its own precision, which is bf16 on a processor that has it."""
    core = importlib.import_module("openvino").Core()
    graph = core.compile_model(f"{export}/model.onnx", "CPU", {"INFERENCE_NUM_THREADS": threads})
    windower = debiasqa.pipeline(model=export)._reader.network.windower

    def seconds(question: list[str], context: list[str]) -> float:
        windows = windower.cut([Example("0", *pair, (0,)) for pair in zip(question, context, strict=True)])
        batches = [collate(windows, np.array([row])) for row in range(len(windows))]
        inputs = [{port: getattr(batch, port.any_name) for port in graph.inputs} for batch in batches]
        return _timed(lambda: list(map(graph, inputs)))

    return seconds


def memory(model: str, examples: Sequence[Example], questions: int) -> dict[int, int]:
    """The peak in MB after each tenth of a generator's questions. No two passages are the same."""
    items = (
        {"question": e.question, "context": f"{e.context} {n}"}
        for n, e in zip(range(questions), cycle(examples))
    )
    answers = enumerate(debiasqa.pipeline(model=model, device="cpu")(items), 1)
    return {
        n: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        for n, _ in answers
        if n % (questions // 10) == 0
    }


def _alternate(
    rivals: Mapping[str, Callable[..., float]], calls: Sequence[Sequence[Example]]
) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for number, examples in enumerate(calls):
        for name in list(rivals)[:: -1 if number % 2 else 1]:
            time.sleep(0.1)  # The last side's threads spin for a moment.
            seconds[name].append(rivals[name](**arguments(examples)))
    return seconds


def _timed(pipeline: Callable[..., object], **given: Any) -> float:
    began = time.perf_counter()
    pipeline(**given)
    return time.perf_counter() - began
