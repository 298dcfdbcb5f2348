"""Writing a leaderboard, and reading its tables and plots back."""

import re

import debiasqa
from tests.helpers import edit


def page(folder, suffix="md", **settings):
    debiasqa.leaderboard(folder, out=folder / "board", **settings)
    return (folder / f"board/leaderboard.{suffix}").read_text(encoding="utf-8")


def plot(folder, name):
    """Return the one SVG file of the leaderboard in `folder`/board whose name ends so."""
    [path] = (folder / "board/plots").glob(f"*-{name}.svg")
    return path


def table(markdown, title):
    """Return the lines of the first table whose title holds this text, each by its headings."""
    text = re.search(rf"### .*{re.escape(title)}.*\n\n((?:\|.*\n)+)", markdown)[1]
    headings, _, *lines = (line.strip("| ").split(" | ") for line in text.replace("*", "").splitlines())
    return [dict(zip(headings, line, strict=True)) for line in lines]


def add(made_up, cell, f1, name, change=None, seed=0):
    """Make up a result as the fixture does, in a folder called `name`, and change its result.json."""
    made_up(cell, f1, seed)
    folder = (made_up.folder / f"{cell}-{seed}").rename(made_up.folder / name)
    if change:
        edit(folder / "result.json", change)
    return folder
