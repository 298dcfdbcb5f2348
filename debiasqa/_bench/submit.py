"""Making a submission: saying which package a method's cells come from, and where it can be had."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.metadata import distribution, metadata
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._store.submission import Submission, is_link
from debiasqa._util.errors import DebiasQAError

_LINK_LABELS = ("source", "source code", "repository", "homepage")
"""The labels of `[project.urls]` that lead to a package, the best first."""


def plan_submission(
    suite: str | os.PathLike[str], grids: Sequence[str], cell: Cell, link: str | None
) -> Submission:
    """Describe the submission of a cell's method. One that a leaderboard could not take is refused."""
    outside = {spec: plugin for spec, plugin in cell.plugins.items() if not plugin.is_bundled}
    if not outside:
        raise DebiasQAError("`submit` is for a plugin of your own, and `plugins` has only bundled ones.")
    for spec, plugin in outside.items():
        if ":" in spec or not plugin.package:
            raise DebiasQAError(
                f"Plugin '{plugin.name}' is in no package, so nobody else could install it. Make one with "
                "`debiasqa plugins new NAME`, and install it."
            )
    packages = sorted({(plugin.package, plugin.version) for plugin in outside.values()})
    if len(packages) > 1:
        listed = " and ".join(package for package, _ in packages)
        raise DebiasQAError(f"A submission names one package, and `plugins` come from {listed}. Keep one.")
    if sounds_bundled(cell.method):
        raise DebiasQAError(f"'{cell.method}' would pass for a bundled method. Choose another `name`.")

    [(package, version)] = packages
    link = _link_of(package) if link is None else link
    if link is None:
        raise DebiasQAError(
            f"The package {package} does not say where it can be had. Pass `link`, or add Source under "
            "[project.urls] in its pyproject.toml and install it again."
        )
    if not is_link(link):  # It is not quoted, as it may hold a password.
        raise DebiasQAError(
            f"The link to {package} must be an http or https address, without a user or a password. "
            "Pass one as `link`."
        )
    return Submission(suite=Path(suite).stem, grids=list(grids), package=package, version=version, link=link)


def sounds_bundled(name: str) -> bool:
    """Tell whether a method's name is blank, or starts with a list of bundled plugins and of no others."""
    bundled = distribution("debiasqa").entry_points.select(group="debiasqa.plugins").names
    words = name.casefold().replace("+", ",").replace(", ", ",").split()
    return not words or set(words[0].split(",")) <= {*bundled, "none"}


def _link_of(package: str) -> str | None:
    """Return the address that a package's metadata gives for its source or its home page."""
    fields = metadata(package)
    by_label = {}
    for item in fields.get_all("Project-URL") or ():
        label, _, address = item.partition(",")
        by_label[label.strip().lower()] = address.strip()
    links = [by_label[label] for label in _LINK_LABELS if label in by_label]
    links += fields.get_all("Home-page") or ()
    return links[0] if links else None
