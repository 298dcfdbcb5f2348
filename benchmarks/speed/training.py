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
from debiasqa._training.loop import Trainer, recipe_of
from debiasqa._training.resume import ResumeState
from debiasqa._windows.windows import Windows


class _NoCheckpoints(ResumeState):
    def save(self, *_: object) -> None:
        """The Trainer saves nothing either."""


def against_the_trainer(setting: Setting, steps: int, rounds: int) -> list[Row]:
    network, stack = setting.network("lm")
    windows = grouped_batches(setting, network, steps)
    features = setting.features(windows, labelled=True)
    stock, tuned = setting.trainer(features, padded=True), setting.trainer(features, padded=False)
    ours = partial(train_once, setting, network, stack, windows)
    ours()
    tuned.train()
    if setting.runtime.is_cuda:  # Where kernels are chosen, or compiled, for each new shape.
        stock.train()
    seconds = alternate({"stock": stock.train, "ours": ours, "tuned": tuned.train}, rounds, setting.runtime)
    return [
        Row("Training with lm", "Trainer, padded to 384", seconds["ours"], seconds["stock"], True, 3),
        Row("Training with lm", "Trainer, grouped by length", seconds["ours"], seconds["tuned"], True, 2),
    ]


def train_once(setting: Setting, network: TorchNetwork, stack: PluginStack, windows: Windows) -> None:
    trainer = Trainer(TrainingForward(network.backbone, stack), recipe_of(setting.settings), setting.runtime)
    trainer.train([windows], _NoCheckpoints(Path(setting.scratch, "unused")))


def grouped_batches(setting: Setting, network: TorchNetwork, steps: int) -> Windows:
    """Batches that the Trainer's `group_by_length` forms on all the data, evenly spread from short to long.

    On a small sample it would group far more loosely than in a real run, which would flatter us.
    """
    windows, size = network.windower.cut(setting.examples), setting.settings.batch_size
    order = get_length_grouped_indices(
        windows.lengths.tolist(), size, generator=torch.Generator().manual_seed(0)
    )
    batches = np.array(order[: len(order) // size * size]).reshape(-1, size)
    batches = batches[np.argsort(windows.lengths[batches].max(axis=1), kind="stable")]
    chosen = batches[((np.arange(steps) + 0.5) * len(batches) / steps).astype(int)].ravel()
    return windows.only(chosen)
