"""A `bench` folder as the first release wrote it, with its trained model."""

import shutil
from pathlib import Path

import pytest

import debiasqa
from tests.helpers import edit, read

CELL = Path("results/dev/all/lm+cfeqa-seed0")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parents[1] / "stored/format-1-bench", tmp_path / "stored")
    )


def states():
    return {cell["state"] for cell in debiasqa.bench("suite.toml", out="results", device="cpu")["cells"]}


def test_its_cells_count_as_finished():
    assert states() == {"finished"}
    assert [row["seeds"] for row in debiasqa.leaderboard("results", verify=True)["rows"]] == [1, 1]


def test_its_model_serves_a_new_cell():
    spans = read(CELL, "spans")["sets"]
    shutil.rmtree(CELL)
    suite = Path("suite.toml")  # The cell had that release's default.
    suite.write_text(suite.read_text() + '\n[methods]\n"lm,cfeqa".options = { cfeqa.form = "rotated" }\n')
    assert states() == {"finished"}
    again = read(CELL, "spans")["sets"]
    del again["dev"]["text_ids"]
    assert again == spans
    assert len(list(Path("results/models").glob("*/result.json"))) == 1


def test_only_a_third_partys_code_cannot_be_checked(install, caplog):
    states()
    assert "cannot be checked" not in caplog.text

    # As if `lm` had come from another package.
    points = install()
    [ours] = [point for point in points if point.name == "lm"]
    points.remove(ours)
    install(lm=ours.value)

    def disown(result):
        [lm] = [plugin for plugin in result["plugins"] if plugin["name"] == "lm"]
        lm["package"] = "theirs"

    for cell in CELL.parent.iterdir():
        edit(cell / "result.json", disown)
    assert states() == {"finished"}
    assert "2 finished cells have no record of their plugins' code" in caplog.text


def test_new_seeds_join_its_rows_and_a_later_option_gets_its_own_model():
    suite = Path("suite.toml")
    suite.write_text(suite.read_text() + "\nseeds = [0, 1]\n")
    assert states() == {"finished"}
    assert [row["seeds"] for row in debiasqa.leaderboard("results")["rows"]] == [2, 2]
    debiasqa.bench(suite, out="results", plugins="lm", options={"lm.shortcut": "overlap"}, name="overlap")
    assert len(list(Path("results/models").glob("*/result.json"))) == 4
