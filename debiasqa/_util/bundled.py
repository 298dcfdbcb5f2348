"""Files that name plugins. They ship beside the plugins, so that the core names none."""

from __future__ import annotations

from importlib.metadata import distribution
from pathlib import Path


def suites_folder() -> Path:
    """The suites, the paper's figures, and what the leaderboard says of each bundled method."""
    [point] = distribution("debiasqa").entry_points.select(group="debiasqa.suites")
    return Path(point.load().__file__).parent
