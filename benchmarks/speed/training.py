"""Training beside the Trainer."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.speed.setting import Setting
from benchmarks.speed.timing import Row, alternate
from debiasqa._model.forward import TrainingForward
from debiasqa._model.network import TorchNetwork
from debiasqa._plugins.stack import PluginStack
from debiasqa._training.loop import Trainer
from debiasqa._training.resume import ResumeState
from debiasqa._windows.windows import Windows


class _NoCheckpoints(ResumeState):
    def save(self, *_: object) -> None:
        """Save nothing, as the Trainer saves nothing either."""


def against_the_trainer(setting: Setting, steps: int, rounds: int) -> list[Row]:
    """Time training with `lm` against the Trainer, both padded and grouped by length."""
    network, stack = setting.network("lm")
    windows = grouped_batches(setting, network, steps)
    features = setting.features(windows, labelled=True)
    stock = setting.trainer(features, padded=True)
    tuned = setting.trainer(features, padded=False)
    ours = partial(train_once, setting, network, stack, windows)
    ours()  # A warm-up of each side.
    tuned.train()
    if setting.runtime.is_cuda:  # Where kernels are chosen, or compiled, for each new shape.
        stock.train()
    seconds = alternate({"stock": stock.train, "ours": ours, "tuned": tuned.train}, rounds, setting.runtime)
    return [
        Row(
            "Training with lm",
            "Trainer, padded to 384",
            seconds["ours"],
            seconds["stock"],
            speedup=True,
            target=3,
        ),
        Row(
            "Training with lm",
            "Trainer, grouped by length",
            seconds["ours"],
            seconds["tuned"],
            speedup=True,
            target=2,
        ),
    ]


def train_once(setting: Setting, network: TorchNetwork, stack: PluginStack, windows: Windows) -> None:
    trainer = Trainer(TrainingForward(network.backbone, stack), setting.settings, setting.runtime)
    trainer.train([windows], _NoCheckpoints(Path(setting.scratch, "unused")))


def grouped_batches(setting: Setting, network: TorchNetwork, steps: int) -> Windows:
    """Choose `steps` of the batches that the Trainer's `group_by_length` forms, evenly from short to long.

    They are formed on all the data. On a small sample the Trainer would group far more loosely than in a real
    run, which would flatter us.
    """
    windows = network.windower.cut(setting.examples)
    size = setting.settings.batch_size
    generator = torch.Generator().manual_seed(0)
    order = get_length_grouped_indices(windows.lengths.tolist(), size, generator=generator)
    full_batches = len(order) // size
    batches = np.array(order[: full_batches * size]).reshape(-1, size)
    short_to_long = batches[np.argsort(windows.lengths[batches].max(axis=1), kind="stable")]
    evenly_spread = ((np.arange(steps) + 0.5) * len(batches) / steps).astype(int)
    return windows.only(short_to_long[evenly_spread].ravel())
