"""The plugins that come with debiasqa, found from its entry points."""

from importlib.metadata import entry_points

BUNDLED = sorted(
    point.name for point in entry_points(group="debiasqa.plugins") if point.dist.name == "debiasqa"
)
