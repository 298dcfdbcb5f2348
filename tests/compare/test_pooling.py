"""What `compare` takes for the seeds of one method, and which stored rows it believes."""

import json
import shutil

import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests.helpers import edit
from tests.suites import reseed


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda r: r["config"].update(lr=0.5), "`lr`"),
        (lambda r: r["config"].update(epochs=9), "`epochs`"),
        (lambda r: r["config"].update(max_length=32), "`max_length`"),
        (lambda r: r["model"].update(sha256="other"), "the model's files"),
        (lambda r: r["model"].update(name="maker/other", sha256=None), "the model"),
        (lambda r: r["data"]["train"].update(sha256="other"), "their train data"),
        (lambda r: r["plugins"][0].update(revision=99), "the revision of lm"),
    ],
)
def test_another_model_or_recipe_is_no_seed(results, change, reason):
    edit(results / "dev/k1/lm-seed1/result.json", change)
    with pytest.raises(DebiasQAError, match=f"not two seeds of one method: they differ in {reason}\\."):
        debiasqa.compare(results / "dev/k1/none-seed0", results / "dev/k1/lm-seed*")


def test_a_copy_is_no_seed(results):
    reseed(shutil.copytree(results / "dev/k1/lm-seed0", results / "dev/k1/lm-seed7"), 7)
    with pytest.raises(DebiasQAError, match="they have the same timings"):
        debiasqa.compare(results / "dev/k1/none-seed0", results / "dev/k1/lm-seed*")


def test_evaluations_are_seeds_only_if_their_runs_are(benched, recipe, tmp_path):
    for name in ("k1-none-seed0", "k1-none-seed1", "k2-none-seed0"):
        [model] = benched[0].glob(f"models/{name}-*/")
        debiasqa.evaluate(model, eval=recipe["eval"], out=tmp_path / name)
    debiasqa.evaluate(recipe["model"], eval=recipe["eval"], max_length=64, out=tmp_path / "foreign")
    assert debiasqa.compare(tmp_path / "foreign", tmp_path / "k1-*")["runs"] == {"a": 1, "b": 2}
    with pytest.raises(DebiasQAError, match="they differ in their train data"):
        debiasqa.compare(tmp_path / "foreign", [tmp_path / "k1-none-seed1", tmp_path / "k2-none-seed0"])
    with pytest.raises(DebiasQAError, match="no run folder of that name says how it was trained"):
        debiasqa.compare(tmp_path / "foreign", [tmp_path / "k1-none-seed1", tmp_path / "foreign"])

    files = tmp_path / "k1-*/predictions/test.json"
    assert debiasqa.compare(tmp_path / "foreign", files)["runs"] == {"a": 1, "b": 2}
    shutil.copytree(tmp_path / "k1-none-seed0", tmp_path / "k1-copy")
    for copied in (files, tmp_path / "k1-*"):
        with pytest.raises(DebiasQAError, match="not two seeds of one method: they have the same"):
            debiasqa.compare(tmp_path / "foreign", copied)


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda row: {"prediction": row["answers"][0]},
        lambda row: {"answers": [row["prediction"]]},
        lambda _: {"answer_sentence": "1"},
        lambda _: {"passage": 0},
    ],
)
def test_edited_rows_are_refused(finished, tmp_path, change, has_checksum):
    run = shutil.copytree(finished[0], tmp_path / "run")
    if not has_checksum:
        edit(run / "result.json", lambda result: result["data"]["eval/test"].pop("rows_sha256"))
    assert debiasqa.compare(run, finished[0])["sets"]["test"]["all"]["f1"]["difference"] == 0
    path = run / "questions/test.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(row | change(row)) + "\n" for row in rows))
    with pytest.raises(DebiasQAError, match=r"has changed since|not those that it was scored on"):
        debiasqa.compare(run, finished[0])
