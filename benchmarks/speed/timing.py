"""Timing rivals in alternation, so that a change in the machine's speed falls on all alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import click
import torch

from debiasqa._model.runtime import Runtime


@dataclass(frozen=True)
class Row:
    """One line of the report. Each list has a value for each round."""

    work: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]
    speedup: bool
    """Whether the ratio is their time over ours. Otherwise it is ours over theirs: a cost."""
    target: float
    note: str = ""

    @property
    def ratios(self) -> list[float]:
        rounds = zip(self.ours, self.theirs, strict=True)
        if self.speedup:
            return [theirs / ours for ours, theirs in rounds]
        return [ours / theirs for ours, theirs in rounds]

    @property
    def met(self) -> bool:
        ratio = statistics.median(self.ratios)
        return ratio >= self.target if self.speedup else ratio <= self.target


def alternate(
    rivals: Mapping[str, Callable[[], object]], rounds: int, runtime: Runtime
) -> dict[str, list[float]]:
    """Return each rival's seconds in each round. Every other round runs in reverse order."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for number in range(rounds):
        names = list(rivals)
        if number % 2:
            names.reverse()
        for name in names:
            seconds[name].append(timed(rivals[name], runtime))
        click.echo("  ".join(f"{name} {times[-1]:.2f} s" for name, times in seconds.items()), err=True)
    return seconds


def spread(values: Sequence[float], digits: int = 2) -> str:
    """Format the median, with the range in brackets."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def timed(work: Callable[[], object], runtime: Runtime) -> float:
    """Return the seconds that `work` takes, including all that it leaves the device to do."""
    wait = torch.get_device_module(runtime.device).synchronize
    wait()
    began = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - began
