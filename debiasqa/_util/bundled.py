"""Files that name plugins. They ship beside the plugins, so that the core names none."""

from __future__ import annotations

from importlib.metadata import distribution
from pathlib import Path


def suites_folder() -> Path:
    """Return the folder that holds the bundled suites and the paper's figures."""
    [point] = distribution("debiasqa").entry_points.select(group="debiasqa.suites")
    return Path(point.load().__file__).parent
