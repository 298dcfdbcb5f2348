"""Runs, an export and a `bench` folder as the release 0dd9d0d wrote them."""

import json
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa._training.losses import LossLog
from tests import tiny
from tests.helpers import with_keys_of


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    source = Path(__file__).parents[1] / "stored/release-0dd9d0d"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "stored"))


def read(path):
    return json.loads(Path(path).read_text())


def test_a_finished_run_answers_as_it_did():
    result = debiasqa.evaluate("finished", eval="test.jsonl", out="again", device="cpu")
    stored = read("finished/result.json")
    assert tiny.predictions(Path("again")) == tiny.predictions(Path("finished"))
    assert with_keys_of(stored["scores"], result["scores"]) == stored["scores"]
    assert result["config"]["options"] == stored["config"]["options"]
    assert debiasqa.compare("finished", "again")["sets"]["test"]["changed"] == []


@pytest.mark.parametrize("model", ["confident", "export"])
def test_plugins_threshold_and_confidence_come_back(model):
    answers = debiasqa.predict(model, input="test.jsonl", device="cpu")["answers"]
    for answer, stored in zip(answers, read(f"{model}-answers.json")["answers"], strict=True):
        del answer["n_best"], stored["n_best"]
        assert {key: answer[key] for key in stored} == pytest.approx(stored, abs=1e-4)


@pytest.mark.parametrize("bare", [True, False])
def test_a_stopped_run_goes_on_with_its_options_and_its_teacher(bare, monkeypatch):
    steps, record = [], LossLog.record
    monkeypatch.setattr(LossLog, "record", lambda *args: steps.append(args[1]) or record(*args))
    monkeypatch.setattr("debiasqa._training.teacher.load_teacher", None)
    result = debiasqa.run(out="stopped", resume=True, **{} if bare else read("stopped/run.json")["config"])
    assert steps == [7, 8, 9, 10]
    assert result["config"]["options"] == read("taught/result.json")["config"]["options"]


def test_its_results_verify():
    assert debiasqa.leaderboard(["finished", "taught", "confident"], verify=True)["verified"] == 3
    assert debiasqa.leaderboard("results", verify=True)["verified"] == 3


def test_its_cells_are_finished_and_new_seeds_join_them():
    cells = debiasqa.bench("suite.toml", out="results", dry_run=True)["cells"]
    assert [cell["state"] for cell in cells] == ["finished"] * 3
    suite = Path("suite.toml")
    suite.write_text(suite.read_text() + "seeds = [0, 1]\n")
    debiasqa.bench(suite, out="results", device="cpu")
    assert [row["seeds"] for row in debiasqa.leaderboard("results")["rows"]] == [2, 2, 2]


def test_its_model_serves_a_new_cell():
    debiasqa.bench("suite.toml", out="results", plugins="lm,reread", device="cpu")
    assert len(list(Path("results/models").glob("*/result.json"))) == 1


def test_a_name_that_now_means_another_method_is_run_beside_its_old_result():
    """As when a bundled suite is run again: "lm,cfeqa" was the authors' form, and is now the default."""
    suite, old = Path("suite.toml"), Path("results/dev/all/lm+cfeqa-seed0/result.json")
    before, tables = old.read_text(), suite.read_text().partition("[methods]")[0]
    suite.write_text(f"""{tables}
        [methods]
        "lm,cfeqa authors" = {{ plugins = "lm,cfeqa", options = {{ cfeqa.form = "authors" }} }}
        [grids.main]
        methods = ["lm,cfeqa authors", "lm,cfeqa"]
        subsets = ["all"]
        eval = ["dev"]
    """)
    for dry_run, states in (
        (True, ["finished", "left"]),
        (False, ["finished"] * 2),
        (True, ["finished"] * 2),
    ):
        cells = debiasqa.bench(suite, out="results", dry_run=dry_run)["cells"]
        assert [cell["state"] for cell in cells] == states
    assert old.read_text() == before
    labels = {row["label"] for row in debiasqa.leaderboard("results")["rows"]}
    assert labels == {"lm", "lm,cfeqa", "lm,cfeqa (cfeqa.form=authors)", "lm,cfeqa (cfeqa.form=rotated)"}
