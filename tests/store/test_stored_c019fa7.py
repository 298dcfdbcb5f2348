"""Every kind of folder that the release c019fa7 (version 0.4.0) writes."""

import json
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa._training.losses import LossLog
from tests import tiny
from tests.helpers import sees_last, with_keys_of


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    source = Path(__file__).parents[1] / "stored/release-c019fa7"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "stored"))


def read(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("run", ["finished", "confident"])
def test_a_run_answers_as_it_did(run):
    result = debiasqa.evaluate(run, eval="test.jsonl", out="again", device="cpu")
    stored = read(f"{run}/result.json")
    assert tiny.predictions(Path("again")) == tiny.predictions(Path(run))
    assert with_keys_of(stored["scores"], result["scores"]) == stored["scores"]
    assert result["null_threshold"] == stored["null_threshold"]


@pytest.mark.parametrize("model", ["published", "export"])
def test_plugins_threshold_and_confidence_come_back(model):
    answers = debiasqa.predict(model, input="test.jsonl", device="cpu")["answers"]
    for answer, stored in zip(answers, read(f"{model}-answers.json")["answers"], strict=True):
        [span], [stored_span] = answer.pop("n_best"), stored.pop("n_best")
        assert {key: answer[key] for key in stored} == pytest.approx(stored, abs=1e-4)
        assert {key: span[key] for key in stored_span} == pytest.approx(stored_span, abs=1e-4)


@pytest.mark.parametrize("bare", [True, False])
def test_a_stopped_run_ends_as_the_finished_one_did(bare, monkeypatch):
    steps, record = [], LossLog.record
    monkeypatch.setattr(LossLog, "record", lambda *args: steps.append(args[1]) or record(*args))
    settings = {} if bare else read("stopped/run.json")["config"]
    result = debiasqa.run(out="stopped", resume=True, **settings)
    assert steps == [8, 9, 10, 11, 12]
    stored = read("finished/result.json")
    assert result["training"]["loss"][-1] == pytest.approx(stored["training"]["loss"][-1], rel=1e-4)


def test_a_language_models_folder_keeps_what_its_plugin_measured(chat):
    chat.reply = lambda prompt: f"It is {sees_last(prompt)}"
    result = debiasqa.evaluate("language-model", eval="lists-test.json")
    assert result["scores"]["lists-test"]["all"]["f1"] == 100
    assert result["without_inference_plugins"]["scores"]["lists-test"]["all"]["f1"] == 0


def test_its_results_verify():
    assert debiasqa.leaderboard(["finished", "confident", "language-model"], verify=True)["verified"] == 3
    assert debiasqa.leaderboard("results", verify=True)["verified"] == 3


def test_its_cells_are_finished_and_new_seeds_join_them():
    cells = debiasqa.bench("suite.toml", out="results", dry_run=True)["cells"]
    assert [cell["state"] for cell in cells] == ["finished"] * 3
    suite = Path("suite.toml")
    suite.write_text(suite.read_text() + "seeds = [0, 1]\n")
    debiasqa.bench(suite, out="results", device="cpu")
    assert [row["seeds"] for row in debiasqa.leaderboard("results")["rows"]] == [2, 2, 2]


def test_its_model_serves_a_new_cell():
    debiasqa.bench("suite.toml", out="results", plugins="rotate,cfeqa,reread", device="cpu")
    assert len(list(Path("results/models").glob("*/result.json"))) == 1
