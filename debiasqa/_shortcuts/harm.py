"""What skew cost in our training runs, and the audit's limits, which follow from that.

`python -m benchmarks.harm` makes those runs and prints `harm.json`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

Measure = Literal["skew_by_sentence", "skew_by_fifth", "gap"]

LOSS_THAT_MATTERS = 2.0
"""In F1. A smaller difference between two trained models can come from their seeds."""

_LIMIT_STEP = 5


@dataclass(frozen=True, slots=True)
class Harm:
    """The F1 lost against training on unfiltered data, as one of the audit's measures rises."""

    measured: tuple[float, ...]
    losses: tuple[float, ...]

    @classmethod
    def through(cls, points: Iterable[tuple[float, float]]) -> Harm:
        """From pairs of measure and loss. A gain, or a loss that falls again, is taken for noise."""
        measured, losses = zip(*sorted(points), strict=True)
        return cls(measured, tuple(accumulate((max(loss, 0.0) for loss in losses), max)))

    def within(self, ceiling: float) -> Harm:
        """The curve for data on which the measure cannot pass `ceiling`, shrunk so that it ends there."""
        scale = min(1.0, ceiling / self.measured[-1])
        return Harm(tuple(scale * value for value in self.measured), self.losses)

    def loss_at(self, value: float) -> float:
        """Read the loss off straight lines between the runs. `value` must lie within their range."""
        return float(np.interp(value, self.measured, self.losses))

    @property
    def limit(self) -> int:
        """Where the loss starts to matter. It is rounded down, as a few runs fix it only roughly."""
        crossing = float(np.interp(LOSS_THAT_MATTERS, self.losses, self.measured))
        return _LIMIT_STEP * int(crossing // _LIMIT_STEP)


class Limit(NamedTuple):
    """From where a measure counts as a bias."""

    value: float
    harm: Harm | None = None
    """The runs that it comes from. None for a rule of thumb, and for a limit that was scaled."""


@cache
def harm(measure: Measure) -> Harm:
    subsets = json.loads((files("debiasqa._shortcuts") / "harm.json").read_text(encoding="utf-8"))
    return Harm.through((subset[measure], subset["loss"]) for subset in subsets)
