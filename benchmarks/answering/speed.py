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
    """Time each side on the `single` questions one by one, and on the `many` as a list.

    `models` holds arguments of `pipeline`. Leads are over the old pipeline, or else over the first model.
    """
    torch.set_num_threads(threads)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    rivals: dict[str, Callable[..., float]] = {}
    if old:
        rivals["old"] = lambda **given: old.call(threads, **given)[1]
    for name, given in models.items():
        rivals[name] = partial(_timed, debiasqa.pipeline(device="cpu", **given))
    if openvino:
        rivals["OpenVINO, the graph alone"] = _openvino(openvino, threads)

    _alternate(rivals, [single[:1], single[:4]])  # A warm-up.
    on_one = _alternate(rivals, [[example] for example in single])
    on_list = _alternate(rivals, [many[start::_LISTS] for start in range(_LISTS)])
    baseline = next(iter(rivals))
    return {
        name: {
            "median ms": round(1000 * float(np.median(on_one[name]))),
            "95th percentile ms": round(1000 * float(np.percentile(on_one[name], 95))),
            "lead on one": round(float(np.median(np.divide(on_one[baseline], on_one[name]))), 2),
            "list seconds": round(sum(on_list[name]), 1),
            "lead on the list": round(sum(on_list[baseline]) / sum(on_list[name]), 2),
        }
        for name in rivals
    }


def _openvino(export: str, threads: int) -> Callable[..., float]:
    """Return a function that times OpenVINO on an export's graph.

    OpenVINO chooses its own precision, which is bf16 on a processor that has it.
    """
    core = importlib.import_module("openvino").Core()
    graph = core.compile_model(f"{export}/model.onnx", "CPU", {"INFERENCE_NUM_THREADS": threads})
    windower = debiasqa.pipeline(model=export)._reader.network.windower

    def seconds(question: list[str], context: list[str]) -> float:
        pairs = zip(question, context, strict=True)
        windows = windower.cut([Example("0", asked, passage, (0,)) for asked, passage in pairs])
        batches = [collate(windows, np.array([row])) for row in range(len(windows))]
        inputs = [{port: getattr(batch, port.any_name) for port in graph.inputs} for batch in batches]
        return _timed(lambda: list(map(graph, inputs)))

    return seconds


def memory(model: str, examples: Sequence[Example], questions: int) -> dict[int, int]:
    """Return the peak in MB after each tenth of a generator's questions. No two passages are the same."""
    items = (
        {"question": example.question, "context": f"{example.context} {number}"}
        for number, example in zip(range(questions), cycle(examples))
    )
    pipeline = debiasqa.pipeline(model=model, device="cpu")
    peaks = {}
    for answered, _ in enumerate(pipeline(items), 1):
        if answered % (questions // 10) == 0:
            peaks[answered] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return peaks


def _alternate(
    rivals: Mapping[str, Callable[..., float]], calls: Sequence[Sequence[Example]]
) -> dict[str, list[float]]:
    """Return each rival's seconds for each call. Every other call goes to them in reverse order."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for number, examples in enumerate(calls):
        names = list(rivals)
        if number % 2:
            names.reverse()
        for name in names:
            time.sleep(0.1)  # The last side's threads spin for a moment.
            seconds[name].append(rivals[name](**arguments(examples)))
    return seconds


def _timed(pipeline: Callable[..., object], **given: Any) -> float:
    began = time.perf_counter()
    pipeline(**given)
    return time.perf_counter() - began
