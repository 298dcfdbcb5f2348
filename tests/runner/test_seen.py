"""A model is not tested on the questions that it was trained or calibrated on."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests import tiny
from tests.helpers import grid, read

TRAINED, FRESH = tiny.examples(25, seed=1), tiny.examples(13, seed=2)
NO_TEST = "no test scores"


@pytest.fixture
def mixed(tmp_path):
    """Five training questions under other ids and in other letters, and the 13 test questions."""
    renamed = [replace(e, id=f"new{e.id}", question=f" {e.question.upper()}") for e in TRAINED[:5]]
    return tiny.write_rows(tmp_path / "mixed.jsonl", renamed + FRESH)


def counts(result, name):
    data = result["data"][f"eval/{name}"]
    return result["scores"][name]["all"]["n"], data["seen_left_out"], data["all_seen"]


@pytest.mark.parametrize("more", [{}, {"distractors": 1}])
def test_training_questions_are_left_out_and_counted(finished, mixed, tmp_path, more):
    result = debiasqa.evaluate(finished[0], eval=mixed, out=tmp_path / "out", **more)
    assert counts(result, "mixed") == (13, 5, False)
    assert not result["saw_eval_inputs"]
    assert debiasqa.leaderboard(tmp_path / "out", verify=True)["rows"][0]["seen_left_out"] == 5
    if not more:
        assert result["scores"]["mixed"] == finished[1]["scores"]["test"]


def test_a_training_id_or_passage_does_not_make_a_question_seen(finished, tmp_path):
    rows = [replace(FRESH[0], id=TRAINED[0].id), replace(TRAINED[1], question="what cafe?")]
    result = debiasqa.evaluate(finished[0], eval=tiny.write_rows(tmp_path / "new.jsonl", rows))
    assert counts(result, "new") == (2, 0, False)
    assert result["saw_eval_inputs"]


def test_a_run_leaves_its_own_training_questions_out(finished, recipe, mixed, tmp_path):
    settings = recipe | {"eval": mixed, "plugins": "lm,cfeqa", "options": {"cfeqa.form": "rotated"}}
    result = debiasqa.run(out=tmp_path / "run", **settings)
    assert counts(result, "mixed") == (13, 5, False)
    assert result["scores"]["mixed"] == finished[1]["scores"]["test"]
    assert debiasqa.run(out=tmp_path / "run", resume=True) == result


def test_the_memory_passes_through_calibration_and_further_training(finished, recipe, tmp_path):
    parts = [tiny.examples(12, seed) for seed in (5, 6)]
    calibrate, train = (tiny.write_rows(tmp_path / f"{n}.jsonl", part) for n, part in enumerate(parts))
    debiasqa.evaluate(finished[0], calibrate=calibrate, eval=recipe["eval"], out=tmp_path / "calibrated")
    settings = recipe | {"model": tmp_path / "calibrated", "train": train, "epochs": 1}
    debiasqa.run(out=tmp_path / "further", **settings)
    everything = tiny.write_rows(tmp_path / "all.jsonl", [*TRAINED, *parts[0], *parts[1], *FRESH])
    for model in (tmp_path / "further", tmp_path / "further/model"):
        result = debiasqa.evaluate(model, eval=everything, plugins="none", max_length=64)
        assert counts(result, "all") == (13, 25 + 12 + 12, False)


def test_a_set_of_nothing_else_is_marked_wherever_it_is_shown(recipe, invoke, tmp_path):
    run, train = tmp_path / "results/run", recipe["train"]
    assert counts(debiasqa.run(out=run, **recipe | {"eval": train}), "train") == (25, 0, True)
    shown = invoke("evaluate", run, "--eval", train, "--out", tmp_path / "results/again").stdout
    assert NO_TEST in shown
    assert read(tmp_path / "results/again")["saw_eval_inputs"]
    debiasqa.evaluate(recipe["model"], eval=train, max_length=64, out=tmp_path / "results/fair")

    assert f"{NO_TEST}: B was" in invoke("compare", tmp_path / "results/fair", run).stdout
    assert NO_TEST in invoke("leaderboard", tmp_path / "results", "--out", tmp_path / "board").stdout
    assert all(NO_TEST in (tmp_path / f"board/leaderboard.{kind}").read_text() for kind in ("md", "html"))
    rows = debiasqa.leaderboard(tmp_path / "results")["rows"]
    assert [(row["board"], row["all_seen"]) for row in rows] == [(1, False), (2, True), (3, True)]

    files = debiasqa.publish(run, out=tmp_path / "published", audit="none")["files"]
    assert NO_TEST in (tmp_path / "published/README.md").read_text()
    hashes = read(run, "seen")["questions"]
    assert len(hashes) == 25
    assert not any(hashes[0].encode() in (tmp_path / "published" / file).read_bytes() for file in files)


def test_a_lost_memory_is_an_error(finished, recipe, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    (run / "seen.json").write_text(json.dumps(read(run, "seen") | {"questions": []}))
    with pytest.raises(DebiasQAError, match=r"seen\.json is missing or damaged"):
        debiasqa.evaluate(run, eval=recipe["train"])


def test_a_run_without_hashes_still_knows_its_training_file():
    stored = Path(__file__).parents[1] / "stored/release-0dd9d0d"
    result = debiasqa.evaluate(stored / "finished", eval=[stored / "train.jsonl", stored / "test.jsonl"])
    assert (counts(result, "train"), counts(result, "test")) == ((25, 0, True), (13, 0, False))


def test_all_cells_of_a_suite_leave_out_the_same_questions(write_suite, mixed, tmp_path):
    suite, out = write_suite(grid("none", more='subsets = [1, "control"]')), tmp_path / "out"
    for trainings in (2, 0):
        report = debiasqa.bench(suite, out=out, data={"dev": mixed}, device="cpu")
        assert [cell["state"] for cell in report["cells"]] == ["finished"] * 2
        assert report["trainings"] == trainings
    for cell in out.glob("dev/*/*"):
        assert counts(read(cell), "dev") == (13, 5, False)
        assert {file.name for file in cell.iterdir()} == {"result.json", "spans.json"}
    assert {row["board"] for row in debiasqa.leaderboard(out, verify=True)["rows"]} == {1}
