"""Watching the loss terms without making each step wait for the device."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from torch import Tensor

from debiasqa._model.runtime import Runtime
from debiasqa._training.trackers import Track
from debiasqa._util.errors import DebiasQAError


class LossLog:
    def __init__(self, sums: list[dict[str, float]], track: Track) -> None:
        """`sums` is kept up to date: for each epoch, each term's sum over the windows."""
        self._sums, self._track = sums, track
        self._unread: list[tuple[int, int, int, Mapping[str, Tensor], Tensor | None]] = []
        self._recent: dict[str, float] = {}

    def record(
        self, step: int, epoch: int, size: int, terms: Mapping[str, Tensor], norm: Tensor | None
    ) -> None:
        self._unread.append((step, epoch, size, terms, norm))

    def settle(self, runtime: Runtime) -> tuple[int, str]:
        """Read and check the steps recorded since last time. Returns their windows, and the recent loss."""
        unread, self._unread = self._unread, []
        parts = runtime.gather(
            [{name: float(term) for name, term in terms.items()} for *_, terms, _ in unread]
        )
        for (step, epoch, size, _, norm), *shares in zip(unread, *parts, strict=True):
            means: dict[str, float] = defaultdict(float)
            for share in shares:
                for name, value in share.items():
                    means[name] += value
            check_finite(step, {f"loss term '{name}'": value for name, value in means.items()})
            check_finite(step, {} if norm is None else {"gradient of the loss": float(norm)})
            self._track({f"loss/{name}": value for name, value in means.items()}, step)
            if epoch == len(self._sums):
                self._sums.append({})
            for name, value in means.items():
                self._sums[epoch][name] = self._sums[epoch].get(name, 0.0) + value * size
                self._recent[name] = 0.9 * self._recent.get(name, value) + 0.1 * value
        note = "  ".join(f"{name} {value:.3f}" for name, value in self._recent.items())
        return sum(size for _, _, size, *_ in unread), note


def check_finite(step: int, values: Mapping[str, float]) -> None:
    if faults := [f"the {name} is {value}" for name, value in values.items() if not math.isfinite(value)]:
        raise DebiasQAError(
            f"Training stopped at step {step}: {' and '.join(faults)}. "
            "Try a lower `lr`, `precision='fp32'`, or other plugin options."
        )
