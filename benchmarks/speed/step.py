"""Inside a training step: how much of the machine it uses, and what each plugin adds to it."""

from __future__ import annotations

import copy
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from benchmarks.speed.setting import Setting
from benchmarks.speed.timing import Row, alternate, spread
from benchmarks.speed.training import grouped_batches, train_once
from debiasqa import list_plugins
from debiasqa._model.backbone import Backbone
from debiasqa._model.runtime import Runtime
from debiasqa._windows.windows import Windows


def plugin_costs(setting: Setting, steps: int, rounds: int) -> list[Row]:
    """Measure what each plugin adds to a training step.

    A few percent would drown in the noise of a whole step. So plugins are timed on a copy of the model
    without its encoder layers, which no plugin changes, and what they add there is set against a whole step.
    """
    network, _ = setting.network()
    windows = grouped_batches(setting, network, steps)
    whole, note = _time_whole_step(setting, windows, rounds)

    hollow = replace(setting, pretrained=copy.deepcopy(setting.pretrained))
    del Backbone(hollow.pretrained.model).layers()[:]
    names = [plugin["name"] for plugin in list_plugins() if _acts_in_a_step(plugin)]
    rivals = {"none": _training(hollow, windows)}
    for name in names:
        rivals[name] = _training(hollow, windows, name)
    seconds = alternate(rivals, 2 * rounds + 1, setting.runtime)

    rows = []
    for name in names:
        with_it = [whole + taken - bare for taken, bare in zip(seconds[name], seconds["none"], strict=True)]
        without = [whole] * len(with_it)
        rows.append(Row(f"A step with {name}", "No plugin", with_it, without, speedup=False, target=1.03))
    rows[-1] = replace(rows[-1], note=note)
    return rows


def _training(setting: Setting, windows: Windows, *plugins: str) -> Callable[[], None]:
    """Return a function that trains once on the windows, with these plugins."""
    network, stack = setting.network(*plugins)
    return partial(train_once, setting, network, stack, windows)


def _acts_in_a_step(plugin: dict[str, Any]) -> bool:
    has_hook_in_step = any(hook in ("embed", "logits", "loss") for hook in plugin.get("hooks", []))
    return has_hook_in_step and plugin.get("acts_in") != "prediction"


def operations(setting: Setting, windows: Windows) -> float:
    """Count the arithmetic operations of training on the windows.

    Each weight takes two for each real token, once in the forward pass and twice in the backward one.
    """
    model, lengths = setting.pretrained.model, windows.lengths.astype(float)
    weights = sum(layer.weight.numel() for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    attention = 2 * model.config.num_hidden_layers * model.config.hidden_size
    return float(6 * (weights * lengths + attention * lengths**2).sum())


def large_products(runtime: Runtime, wanted: float) -> tuple[Callable[[], None], float]:
    """Return a function that does about `wanted` operations in matrix products, and their exact number.

    The matrix already has the precision in use. A cast in each product would understate the machine.
    """
    size = 8192 if runtime.is_cuda else 1536
    matrix = torch.randn(size, size, device=runtime.device, dtype=runtime.dtype)
    repeats = max(1, round(wanted / (2 * size**3)))

    def multiply() -> None:
        with runtime.computing(), runtime.encoder_mode():
            for _ in range(repeats):
                torch.nn.functional.linear(matrix, matrix)

    return multiply, repeats * 2 * size**3


def _time_whole_step(setting: Setting, windows: Windows, rounds: int) -> tuple[float, str]:
    """Return the median seconds, and a note on how the step's matrix products compare with large ones."""
    needed = operations(setting, windows)
    multiply, products = large_products(setting.runtime, needed / 2)
    seconds = alternate({"step": _training(setting, windows), "products": multiply}, rounds, setting.runtime)
    rates = [products / taken for taken in seconds["products"]]
    shares = [100 * needed / taken / rate for taken, rate in zip(seconds["step"], rates, strict=True)]
    note = (
        f"A training step reaches {spread(shares, 0)}% of this machine's matrix-product rate, "
        f"{spread([rate / 1e9 for rate in rates], 0)} GFLOP/s."
    )
    return statistics.median(seconds["step"]), note
