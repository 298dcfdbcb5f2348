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
    """The longest batch sets the peak of a real run, so it joins the evenly spread ones."""
    network, size = setting.network()[0], setting.settings.batch_size
    windows = network.windower.cut(setting.examples)
    longest = windows.rows["example"][np.argsort(-windows.lengths, kind="stable")[:size]]
    numbers = {*longest, *grouped_batches(setting, network, steps).rows["example"]}
    examples = [setting.examples[number] for number in sorted(numbers)]
    peaks = []
    for ours in (True, False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peaks.append(process.submit(_peak, setting.settings, examples, ours).result())
    return [Row("Peak GB in training", "Trainer, grouped by length", peaks[:1], peaks[1:], False, 0.5)]


def _peak(settings: RunSettings, examples: Sequence[Example], ours: bool) -> float:
    """On a CPU that of the whole process, libraries included. Ours tunes the allocator, as a command does."""
    runtime = Runtime.start(settings.device, settings.precision, compiled=settings.compile, join=False)
    pretrained = load_model(settings.model, trained=False)
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(settings, runtime, pretrained, pretrained, examples, scratch)
        network, stack = setting.network(*["lm"] * ours)
        windows = network.windower.cut(examples)
        if ours:
            tune_memory()
            train_once(setting, network, stack, windows)
        else:
            features = sorted(setting.features(windows, labelled=True), key=lambda f: -len(f["input_ids"]))
            setting.trainer(features, padded=False).train()
    if runtime.is_cuda:
        return torch.cuda.max_memory_allocated() / 1e9
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
