"""The project's own results, and what is made from them."""

import os
import re
from pathlib import Path

import pytest

import debiasqa

ROOT = Path(__file__).parents[2]
RESULTS, BOARD = ROOT / "benchmarks/results", ROOT / "benchmarks/leaderboard"


def files(folder):
    """PDFs are not committed."""
    paths = (path for path in folder.rglob("*.*") if path.suffix != ".pdf")
    return {path.relative_to(folder): path.read_text(encoding="utf-8") for path in paths}


def test_the_leaderboard_is_what_the_results_give(tmp_path):
    assert debiasqa.leaderboard(RESULTS, out=tmp_path)["left_out"] == {}
    committed, fresh = files(BOARD), files(tmp_path)
    stale = [str(name) for name in committed | fresh if committed.get(name) != fresh.get(name)]
    assert stale == [], "Run `make leaderboard`."


@pytest.mark.skipif(not os.environ.get("DEBIASQA_TEST_DATA"), reason="DEBIASQA_TEST_DATA is not set")
def test_the_results_are_what_their_predictions_give():
    names = {
        "dev": "squad/dev-v1.1.json",
        "reddit": "other/squadshifts-reddit.json",
        "addsent": "other/addsent.json",
        "tydi": "tydiqa/english-dev.json.gz",
        "squad": "squad/dev-v1.1.json",
        "nq": "other/nq-open-oracle.jsonl.gz",
    }
    data = {name: Path(os.environ["DEBIASQA_TEST_DATA"], file) for name, file in names.items()}
    assert debiasqa.leaderboard(RESULTS, verify=True, data=data)["verified"] > 0


@pytest.mark.parametrize("suite", ["small", "small-shift", "small-skew", "small-natural"])
def test_the_results_are_those_of_the_bundled_suites(suite):
    assert {cell["state"] for cell in debiasqa.bench(suite, out=RESULTS, dry_run=True)["cells"]} == {
        "finished"
    }


def test_the_readme_repeats_the_leaderboard():
    def rows(path):
        lines = path.read_text(encoding="utf-8").splitlines()
        cells = (re.sub("[`*]", "", line) for line in lines if re.match(r"\|.*±", line))
        return [line.strip("| ").split(" | ") for line in cells]

    board = [[row[column] for column in (0, 5, 7, 1, 2)] for row in rows(BOARD / "leaderboard.md")]
    headline = rows(ROOT / "README.md")
    assert headline
    assert [row for row in headline if row not in board] == []
