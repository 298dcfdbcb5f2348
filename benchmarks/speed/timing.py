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
        return [b / a if self.speedup else a / b for a, b in zip(self.ours, self.theirs, strict=True)]

    @property
    def met(self) -> bool:
        ratio = statistics.median(self.ratios)
        return ratio >= self.target if self.speedup else ratio <= self.target


def alternate(
    rivals: Mapping[str, Callable[[], object]], rounds: int, runtime: Runtime
) -> dict[str, list[float]]:
    """Each rival's seconds in each round. Every other round runs in reverse order."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for number in range(rounds):
        for name in list(rivals)[:: -1 if number % 2 else 1]:
            seconds[name].append(timed(rivals[name], runtime))
        click.echo("  ".join(f"{name} {times[-1]:.2f} s" for name, times in seconds.items()), err=True)
    return seconds


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and in brackets the range."""
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def timed(work: Callable[[], object], runtime: Runtime) -> float:
    wait = torch.get_device_module(runtime.device).synchronize
    wait()
    began = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - began
