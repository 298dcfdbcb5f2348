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
    """A few percent would drown in the noise of a whole step.

    So plugins are timed on a copy of the model without its encoder layers, which no plugin changes, and the
    time that they add there is set against the whole step.
    """
    windows = grouped_batches(setting, setting.network()[0], steps)
    whole, note = _whole_step(setting, windows, rounds)
    hollow = replace(setting, pretrained=copy.deepcopy(setting.pretrained))
    del Backbone(hollow.pretrained.model).layers()[:]
    names = [p["name"] for p in list_plugins() if _acts_in_a_step(p)]
    networks = {"none": hollow.network()} | {name: hollow.network(name) for name in names}
    rivals = {name: partial(train_once, hollow, *network, windows) for name, network in networks.items()}
    seconds = alternate(rivals, 2 * rounds + 1, setting.runtime)
    rows = []
    for name in names:
        with_it = [whole + added - bare for added, bare in zip(seconds[name], seconds["none"], strict=True)]
        rows.append(Row(f"A step with {name}", "No plugin", with_it, [whole] * len(with_it), False, 1.03))
    return [*rows[:-1], replace(rows[-1], note=note)]


def _acts_in_a_step(plugin: dict[str, Any]) -> bool:
    return plugin.get("acts_in") != "prediction" and not {"embed", "logits", "loss"}.isdisjoint(
        plugin.get("hooks", [])
    )


def operations(setting: Setting, windows: Windows) -> float:
    """In training on the windows: two for each weight and real token, once forward and twice backward."""
    model, lengths = setting.pretrained.model, windows.lengths.astype(float)
    weights = sum(layer.weight.numel() for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    attention = 2 * model.config.num_hidden_layers * model.config.hidden_size
    return float(6 * (weights * lengths + attention * lengths**2).sum())


def large_products(runtime: Runtime, wanted: float) -> tuple[Callable[[], None], float]:
    """Plain matrix products of about `wanted` operations, and how many they are.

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


def _whole_step(setting: Setting, windows: Windows, rounds: int) -> tuple[float, str]:
    """The median seconds, and how the step's matrix products compare with plain large ones."""
    runtime, needed = setting.runtime, operations(setting, windows)
    multiply, products = large_products(runtime, needed / 2)
    step = partial(train_once, setting, *setting.network(), windows)
    seconds = alternate({"step": step, "products": multiply}, rounds, runtime)
    rates = [products / taken for taken in seconds["products"]]
    shares = [100 * needed / taken / rate for taken, rate in zip(seconds["step"], rates, strict=True)]
    return statistics.median(seconds["step"]), (
        f"A training step reaches {spread(shares, 0)}% of this machine's matrix-product rate, "
        f"{spread([rate / 1e9 for rate in rates], 0)} GFLOP/s."
    )
