"""The peak memory of training, with each side in a new process."""

from __future__ import annotations

import multiprocessing
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.setting import Setting
from benchmarks.speed.timing import Row
from benchmarks.speed.training import grouped_batches, train_once
from debiasqa._cli.allocator import tune_memory
from debiasqa._data.example import Example
from debiasqa._model.pretrained import load_model
from debiasqa._model.runtime import Runtime
from debiasqa._store.settings import RunSettings


def against_the_trainer(setting: Setting, steps: int) -> list[Row]:
    """Measure both peaks on evenly spread batches and the longest, which sets a real run's peak."""
    network, _ = setting.network()
    windows = network.windower.cut(setting.examples)
    longest = np.argsort(-windows.lengths, kind="stable")[: setting.settings.batch_size]
    numbers = set(windows.rows["example"][longest])
    numbers.update(grouped_batches(setting, network, steps).rows["example"])
    examples = [setting.examples[number] for number in sorted(numbers)]
    ours = _peak_in_new_process(setting.settings, examples, ours=True)
    theirs = _peak_in_new_process(setting.settings, examples, ours=False)
    return [
        Row("Peak GB in training", "Trainer, grouped by length", [ours], [theirs], speedup=False, target=0.5)
    ]


def _peak_in_new_process(settings: RunSettings, examples: Sequence[Example], *, ours: bool) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_peak, settings, examples, ours).result()


def _peak(settings: RunSettings, examples: Sequence[Example], ours: bool) -> float:
    """Train, and return the peak in GB. On a CPU it is that of the whole process, libraries included."""
    runtime = Runtime.start(settings.device, settings.precision, compiled=settings.compile, join=False)
    pretrained = load_model(settings.model, trained=False)
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(settings, runtime, pretrained, pretrained, examples, scratch)
        network, stack = setting.network("lm") if ours else setting.network()
        windows = network.windower.cut(examples)
        if ours:
            tune_memory()  # As a command does.
            train_once(setting, network, stack, windows)
        else:
            features = setting.features(windows, labelled=True)
            features.sort(key=lambda feature: -len(feature["input_ids"]))
            setting.trainer(features, padded=False).train()
    if runtime.is_cuda:
        return torch.cuda.max_memory_allocated() / 1e9
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9
