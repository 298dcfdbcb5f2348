"""The script from which the audit's limits come must keep working."""

import json
from importlib.resources import files

import pytest

import debiasqa
from benchmarks.harm import SUITE, measure
from tests.helpers import example
from tests.tiny import write_rows

pytestmark = pytest.mark.slow

COMMITTED = json.loads((files("debiasqa._shortcuts") / "harm.json").read_text(encoding="utf-8"))


def test_each_subset_is_measured_against_the_control(tiny_model, tmp_path):
    train = [example(f"{i:02}", sentences=20, answer_in=1 + i % 2) for i in range(12)]
    unused = [example(f"u{i}", sentences=2) for i in range(3)]
    (suite := tmp_path / "suite.toml").write_text(
        f"[settings]\nmodel = {json.dumps(tiny_model)}\nmax_length = 64\nepochs = 1\n"
        '[data]\ntrain = ""\nunused = ""\n'
        '[grids.harm]\nmethods = ["none"]\nsubsets = ["control", 1]\neval = ["unused"]\n'
    )
    paths = [str(write_rows(tmp_path / f"{n}.jsonl", rows)) for n, rows in enumerate((train, unused))]
    control, first = measure(suite, *paths, tmp_path / "out")
    assert (control["subset"], control["loss"], first.keys()) == ("control", 0, COMMITTED[0].keys())
    # Every answer lies in the first of 20 equal sentences, and so in the first fifth.
    assert (first["skew_by_sentence"], first["skew_by_fifth"]) == (95, 80)
    assert first["loss"] == pytest.approx(control["f1"] - first["f1"], abs=0.11)


def test_the_committed_figures_are_those_of_the_suite(tmp_path):
    cells = debiasqa.bench(SUITE, out=tmp_path, data={"unused": "demo:test"}, dry_run=True)["cells"]
    measured = [subset["subset"] for subset in COMMITTED for _ in subset["f1_by_seed"]]
    assert sorted(measured) == sorted(cell["subset"] for cell in cells)
