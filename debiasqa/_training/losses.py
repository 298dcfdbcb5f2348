"""Watching the loss terms without making each step wait for the device."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torch import Tensor

from debiasqa._model.runtime import Runtime
from debiasqa._training.trackers import Track
from debiasqa._util.errors import DebiasQAError


class _Unread(NamedTuple):
    """A step whose figures are still on the device."""

    step: int
    epoch: int
    windows: int
    terms: Mapping[str, Tensor]
    gradient_norm: Tensor | None


class LossLog:
    """The loss terms of the steps so far."""

    def __init__(self, sums: list[dict[str, float]], track: Track) -> None:
        """Keep `sums` up to date. It holds, for each epoch, each term's sum over the windows."""
        self._sums = sums
        self._track = track
        self._unread: list[_Unread] = []
        self._moving_means: dict[str, float] = {}

    def record(
        self, step: int, epoch: int, size: int, terms: Mapping[str, Tensor], norm: Tensor | None
    ) -> None:
        """Keep a step's figures without reading them."""
        self._unread.append(_Unread(step, epoch, size, terms, norm))

    def settle(self, runtime: Runtime) -> tuple[int, str]:
        """Read and check the unread steps. Return their number of windows, and the recent loss as text."""
        unread, self._unread = self._unread, []
        own_parts = [{name: float(term) for name, term in one.terms.items()} for one in unread]
        by_process = runtime.gather(own_parts)
        for number, one in enumerate(unread):
            self._add(one, _summed(parts[number] for parts in by_process))
        recent = "  ".join(f"{name} {value:.3f}" for name, value in self._moving_means.items())
        return sum(one.windows for one in unread), recent

    def _add(self, one: _Unread, means: Mapping[str, float]) -> None:
        """Check a step's mean terms, send them to the trackers, and add them to its epoch's sums."""
        check_finite(one.step, {f"loss term '{name}'": value for name, value in means.items()})
        if one.gradient_norm is not None:
            check_finite(one.step, {"gradient of the loss": float(one.gradient_norm)})
        self._track({f"loss/{name}": value for name, value in means.items()}, one.step)
        if one.epoch == len(self._sums):
            self._sums.append({})
        sums = self._sums[one.epoch]
        for name, value in means.items():
            sums[name] = sums.get(name, 0.0) + value * one.windows
            self._moving_means[name] = 0.9 * self._moving_means.get(name, value) + 0.1 * value


def _summed(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add up the processes' parts of each term."""
    totals: dict[str, float] = defaultdict(float)
    for part in parts:
        for name, value in part.items():
            totals[name] += value
    return totals


def check_finite(step: int, values: Mapping[str, float]) -> None:
    """Stop the training if any of the named values is infinite or not a number."""
    faults = [f"the {name} is {value}" for name, value in values.items() if not math.isfinite(value)]
    if faults:
        raise DebiasQAError(
            f"Training stopped at step {step}: {' and '.join(faults)}. "
            "Try a lower `lr`, `precision='fp32'`, or other plugin options."
        )
