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
"""The smallest loss of F1 that counts. A smaller one between two trained models can come from their seeds."""

_LIMIT_STEP = 5


@dataclass(frozen=True, slots=True)
class Harm:
    """The F1 lost against training on unfiltered data, as one of the audit's measures rises."""

    measured: tuple[float, ...]
    losses: tuple[float, ...]

    @classmethod
    def through(cls, points: Iterable[tuple[float, float]]) -> Harm:
        """Build the curve from pairs of measure and loss. A gain, or a loss that falls again, is noise."""
        measured, losses = zip(*sorted(points), strict=True)
        without_gains = [max(loss, 0.0) for loss in losses]
        return cls(measured, tuple(accumulate(without_gains, max)))

    def within(self, ceiling: float) -> Harm:
        """Shrink the curve so that it ends at `ceiling`, for data on which the measure cannot go higher."""
        scale = min(1.0, ceiling / self.measured[-1])
        return Harm(tuple(scale * value for value in self.measured), self.losses)

    def loss_at(self, value: float) -> float:
        """Read the loss off straight lines between the runs. `value` must lie within their range."""
        return float(np.interp(value, self.measured, self.losses))

    @property
    def limit(self) -> int:
        """Return the value from which the loss matters, rounded down, as a few runs fix it only roughly."""
        crossing = float(np.interp(LOSS_THAT_MATTERS, self.losses, self.measured))
        return _LIMIT_STEP * int(crossing // _LIMIT_STEP)


class Limit(NamedTuple):
    """The value from which a measure counts as a bias."""

    value: float
    harm: Harm | None = None
    """The runs that it comes from. None for a rule of thumb, and for a limit that was scaled."""


@cache
def harm(measure: Measure) -> Harm:
    """Load the curve of our runs for one measure."""
    subsets = json.loads((files("debiasqa._shortcuts") / "harm.json").read_text(encoding="utf-8"))
    return Harm.through((subset[measure], subset["loss"]) for subset in subsets)
