"""The project's own results, and what is made from them."""

import re
from pathlib import Path

import pytest

import debiasqa
from benchmarks.receipts import write_changed
from debiasqa._bench.suite import bundled
from debiasqa._data.corpus import load
from tests.benchmarks.committed import Benched, faults
from tests.leaderboard import svg

ROOT = Path(__file__).parents[2]
RESULTS, BOARD = ROOT / "benchmarks/results", ROOT / "benchmarks/leaderboard"
REMEDY = "Run `make leaderboard`."


def pages(folder):
    """Read the pages and tables, without the images that the HTML page embeds."""
    texts = {}
    for path in [*folder.glob("leaderboard.*"), *folder.glob("tables/*")]:
        text = path.read_text(encoding="utf-8")
        texts[str(path.relative_to(folder))] = re.sub(r'src="data:[^"]*"', "", text)
    return texts


def plots(folder):
    return {path.name: path for path in folder.glob("plots/*.svg")}


@pytest.mark.slow
def test_the_leaderboard_is_what_the_results_give(tmp_path):
    """A plot must show the same words and values. Its bytes differ between versions of matplotlib."""
    leads = [RESULTS / suite for suite in ("paper", "base", "small")]
    assert debiasqa.leaderboard(RESULTS, out=tmp_path, lead=leads)["left_out"] == {}
    committed, fresh = pages(BOARD), pages(tmp_path)
    stale = [name for name in committed | fresh if committed.get(name) != fresh.get(name)]
    assert stale == [], REMEDY

    committed, fresh = plots(BOARD), plots(tmp_path)
    assert committed.keys() == fresh.keys(), REMEDY
    for name, plot in fresh.items():
        assert svg.words(committed[name]) == svg.words(plot), f"{name}: {REMEDY}"
        values = pytest.approx(svg.plotted_values(plot), abs=0.01)
        assert svg.plotted_values(committed[name]) == values, f"{name}: {REMEDY}"


def test_the_results_are_what_their_predictions_give(public_data, tmp_path):
    names = {
        "dev": "squad/dev-v1.1.json",
        "reddit": "other/squadshifts-reddit.json",
        "addsent": "other/addsent.json",
        "tydi": "tydiqa/english-dev.json.gz",
        "squad": "squad/dev-v1.1.json",
        "nq": "other/nq-open-oracle.jsonl.gz",
        "receipts": "fields/cord-test.json.gz",
    }
    scored_on = {path.parents[2].name for path in RESULTS.rglob("spans.json")}
    data = {name: public_data(file) for name, file in names.items() if name in scored_on}
    if "receipts" in data:
        data |= write_changed(load(data["receipts"]).examples, tmp_path)
    # A language model's answers can quote the data, so they are not in the repository.
    folders = [folder for folder in RESULTS.iterdir() if folder.is_dir() and folder.name != "documents"]
    assert debiasqa.leaderboard(folders, verify=True, data=data)["verified"] > 0


@pytest.mark.slow
def test_the_results_are_those_of_the_bundled_suites_or_submissions():
    """A suite's results lie in the folder of its name, or at the top. Some may not have been run."""
    suites = [Benched(name, RESULTS) for name in ("small", "small-shift", "small-skew", "small-natural")]
    suites += [Benched("documents", out, f"openai:{out.name}") for out in (RESULTS / "documents").iterdir()]
    for name in bundled().keys() - {"documents"}:
        if (RESULTS / name).is_dir():
            suites.append(Benched(name, RESULTS / name))
    assert faults(RESULTS, suites) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "folder", "arguments"),
    [
        ("paper", "paper", {"grids": ["main", "control", "figure4"]}),
        ("small", "small", {"grids": ["main", "control"]}),
        ("small", ".", {"grids": ["qfree", "table1-lower", "table2", "embeddings", "soft"]}),
        ("small-skew", ".", {}),
        ("small-natural", ".", {}),
        ("receipts", "receipts", {}),
        ("documents", "documents/SmolLM2-135M-Instruct", {"model": "openai:SmolLM2-135M-Instruct"}),
    ],
)
def test_every_cell_that_the_docs_count_on_is_committed(suite, folder, arguments):
    cells = debiasqa.bench(suite, out=RESULTS / folder, dry_run=True, **arguments)["cells"]
    assert {cell["state"] for cell in cells} == {"finished"}


README_COLUMNS = {
    "Answer in sentence 1": "First F1",
    "Later": "Later F1",
    "All": "All F1",
    "Gain": "ΔF1 (95%)",
}
"""The leaderboard's heading for each column that the README calls otherwise."""


def tables(path, heading):
    """Read the tables with this heading, each as a dict for each row."""
    text = re.sub("[`*]", "", path.read_text(encoding="utf-8"))
    for table in re.findall(rf"^.*\| {heading} \|.*\n(?:\|.*\n)+", text, re.MULTILINE):
        headings, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        yield [dict(zip(headings, row, strict=True)) for row in rows]


def test_the_readme_repeats_the_leaderboards_first_tables():
    at_full_size, shorter = tables(ROOT / "README.md", "Method")
    for row in at_full_size:
        del row["All, in the paper"]
    for ours, theirs in zip(
        (at_full_size, shorter), tables(BOARD / "leaderboard.md", "Gap closed"), strict=False
    ):
        board = {row["Method"]: row for row in theirs}
        for row in ours:
            assert row == {name: board[row["Method"]][README_COLUMNS.get(name, name)] for name in row}
