"""Fixtures for the tests of `bench` and `leaderboard`."""

import json
import shutil
import sys
from contextlib import contextmanager
from statistics import fmean

import pytest

import debiasqa
from tests import tiny
from tests.helpers import edit, grid

GRIDS = """
[grids.main]
methods = ["none", "lm", "lm,cfeqa"]
seeds = [0, 1]
eval = ["dev"]

[grids.others]
methods = ["none"]
subsets = [2, "control"]
eval = ["dev"]

[grids.alpha]
methods = ["lm,cfeqa"]
eval = ["dev"]
sweep = "cfeqa.alpha=0,1,2"
"""


@pytest.fixture(scope="session")
def write_suite(tmp_path_factory, recipe):
    """Write a suite on tiny data: `write_suite(grids, **changed_settings)`."""
    train = tiny.write_rows(tmp_path_factory.mktemp("suite") / "train.jsonl", tiny.examples(40, seed=1))

    def write(grids=GRIDS, draw=None, **changes):
        settings = {key: recipe[key] for key in ("model", "batch_size", "lr", "max_length")} | {"epochs": 1}
        tables = {"settings": settings | changes, "data": {"train": train, "dev": recipe["eval"]}}
        text = "".join(
            f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in tables.items()
        )
        path = tmp_path_factory.mktemp("suite") / "suite.toml"
        path.write_text((f'draw = "{draw}"\n' if draw else "") + text + grids)
        return path

    write.train = train
    return write


@pytest.fixture(scope="session")
def benched(tmp_path_factory, write_suite):
    """The folder and the report of the whole suite. Tests must not change the folder."""
    out = tmp_path_factory.mktemp("bench")
    return out, debiasqa.bench(write_suite(), out=out, device="cpu")


@pytest.fixture
def results(benched, tmp_path):
    return shutil.copytree(benched[0], tmp_path / "results", ignore=shutil.ignore_patterns("models"))


@pytest.fixture
def made_up(benched, tmp_path):
    """Add a result with a given F1 for each question: `made_up(cell to copy, f1, seed)`."""
    (folder := tmp_path / "made-up").mkdir()

    def add(cell, f1, seed=0, per_passage=1):
        copy = shutil.copytree(benched[0] / "dev" / f"{cell}-seed0", folder / f"{cell}-{seed}")
        spans = {
            "ids": list(map(str, range(len(f1)))),
            "passages": [i // per_passage for i in range(len(f1))],
        }
        spans |= {"starts": [0] * len(f1), "ends": [1] * len(f1), "f1": f1}
        edit(copy / "spans.json", lambda document: document["sets"].update(dev=spans))
        edit(copy / "result.json", lambda result: result.update(seed=seed))
        edit(copy / "result.json", lambda result: result["data"]["eval/dev"].update(questions=len(f1)))
        edit(copy / "result.json", lambda result: result["scores"]["dev"]["all"].update(f1=fmean(f1)))

    add.row = lambda method: next(r for r in debiasqa.leaderboard(folder)["rows"] if r["method"] == method)
    add.folder = folder
    return add


def reseed(cell, seed):
    """Give a stored result another seed, wherever it names one."""

    def change(result):
        result["seed"] = result["config"]["seed"] = result["cell"]["asked"]["settings"]["seed"] = seed

    edit(cell / "result.json", change)


LINK = "https://example.org/headstart"


@contextmanager
def headstart_installed(folder, metadata=f"Project-URL: Source, {LINK}\n"):
    """Write the tutorial's plugin, and make it an installed package for as long as the block runs."""
    package = debiasqa.new_plugin("headstart", parent=folder)
    (info := package / "debiasqa_headstart-0.1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: debiasqa-headstart\nVersion: 0.1.0\n{metadata}")
    (info / "entry_points.txt").write_text(
        "[debiasqa.plugins]\nheadstart = debiasqa_headstart:HeadstartMethod\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(package)
        try:
            yield
        finally:
            sys.modules.pop("debiasqa_headstart", None)


@pytest.fixture(scope="session")
def submitted(tmp_path_factory, write_suite, invoke):
    """A suite, its folder with a submission, and what that printed. The plugin is not installed any more."""
    suite = write_suite(grid("none", "rotate", more="seeds = [0, 1]"), draw="text")
    out = tmp_path_factory.mktemp("submitted")
    debiasqa.bench(suite, out=out, device="cpu")
    with headstart_installed(tmp_path_factory.mktemp("package")):
        done = invoke("bench", suite, "--plugins", "headstart", "--submit", "--out", out, "--device", "cpu")
    assert done.exit_code == 0, done.output
    return suite, out, done.stdout
