import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import debiasqa
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.intervals import p_value
from tests import tiny
from tests.helpers import example, unanswerable
from tests.tiny import write_rows

EXAMPLES = [example(n, answer_in=1 + n % 2, passage=n // 2) for n in range(40)]
RIGHT = {e.id: e.answers[0] for e in EXAMPLES}
FIRST_ONLY = dict.fromkeys(RIGHT, "item01")


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "dev.jsonl", EXAMPLES)


@pytest.mark.parametrize(
    ("differences", "passages", "exact"),
    [
        # Of the 2^4 ways to swap, only none and all reach a total of 4.
        ([1, 1, 1, 1], [0, 1, 2, 3], 2 / 16),
        # Questions on one passage are swapped together.
        ([1, 1, 1, 1], [0, 0, 1, 1], 2 / 4),
        # |±3 ±2 ±1| is 6, 4, 2 or 0, each in two ways.
        ([3, 2, -1], [0, 1, 2], 4 / 8),
        ([0, 0], [0, 1], 1),
    ],
)
def test_p_value(differences, passages, exact):
    assert p_value(np.array(differences, dtype=float), passages) == pytest.approx(exact, abs=0.015)


def test_the_difference_by_slice(data):
    found = debiasqa.compare(FIRST_ONLY, RIGHT | {"0": "Site"}, data=data, top=3)["sets"]["data"]
    differences = [found[part]["f1"]["difference"] for part in ("all", "first", "later")]
    assert differences == pytest.approx([100 * 19 / 40, -5, 100])
    overall = found["all"]["f1"]
    assert 0 < overall["low"] < overall["difference"] < overall["high"]
    assert overall["p_value"] < 0.001
    assert found["first"]["f1"]["p_value"] == 1
    assert (found["better"], found["worse"], found["by_sentence"]["3"]["f1"]) == (20, 1, None)
    assert [(row["id"], row["b"]["f1"]) for row in found["changed"]] == [("1", 100), ("3", 100), ("0", 0)]


def test_the_command_gives_a_verdict_and_keeps_text_as_text(invoke, data, tmp_path):
    for name, answers in {"a": FIRST_ONLY | {"1": "[bold]x[/red]"}, "b": RIGHT}.items():
        (tmp_path / name).write_text(json.dumps(answers))
    shown = invoke("compare", tmp_path / "a", tmp_path / "b", "--data", data).stdout
    assert "B is better" in shown
    assert "[bold]x[/red]" in shown
    assert "B is worse" in invoke("compare", tmp_path / "b", tmp_path / "a", "--data", data).stdout
    assert "within chance" in invoke("compare", tmp_path / "b", tmp_path / "b", "--data", data).stdout


def test_runs_evaluations_and_files_compare_with_each_other(finished, recipe, tmp_path):
    folder, result = finished
    bare = debiasqa.evaluate(folder, eval=recipe["eval"], plugins="none", out=tmp_path / "bare")
    # As the first release stored it, and as a bench cell is stored.
    shutil.copytree(tmp_path / "bare", tmp_path / "old", ignore=shutil.ignore_patterns("questions"))
    for other in ("bare", "bare/result.json", "bare/predictions/test.json", "old"):
        f1 = debiasqa.compare(tmp_path / other, folder)["sets"]["test"]["all"]["f1"]
        assert [f1["a"], f1["b"]] == pytest.approx([r["scores"]["test"]["all"]["f1"] for r in (bare, result)])


def test_different_questions_are_refused_by_name(finished, data, tmp_path):
    with pytest.raises(DebiasQAError, match=r"only A has 1 of them \(extra\)"):
        debiasqa.compare(RIGHT | {"extra": ""}, RIGHT, data=data)
    with pytest.raises(DebiasQAError, match="Pass their questions as `data`"):
        debiasqa.compare(RIGHT, RIGHT)
    with pytest.raises(DebiasQAError, match=r"has no result\.json"):
        debiasqa.compare(tmp_path, RIGHT)
    reworded = [replace(e, question="what?") for e in tiny.examples(13, seed=2)]
    debiasqa.evaluate(
        finished[0], eval=tiny.write_rows(tmp_path / "test.jsonl", reworded), out=tmp_path / "e"
    )
    with pytest.raises(DebiasQAError, match="the ids agree, but the questions"):
        debiasqa.compare(finished[0], tmp_path / "e")


def test_rows_for_error_analysis(tmp_path):
    data = write_rows(tmp_path / "dev.jsonl", [replace(EXAMPLES[1], question="=1+1, é"), unanswerable("u")])
    for name in ("rows.jsonl", "rows.csv", "rows.csv"):
        debiasqa.score(data, {"1": "@item02 here", "u": ""}, rows=tmp_path / name)
    first, second = map(json.loads, (tmp_path / "rows.jsonl").read_text("utf-8").splitlines())
    assert first == {
        "set": "dev",
        "id": "1",
        "question": "=1+1, é",
        "answers": ["item02"],
        "prediction": "@item02 here",
        "em": 0,
        "f1": pytest.approx(200 / 3),
        "answer_sentence": "2",
        "score": None,
        "passage": 0,
    }
    assert (second["answers"], second["em"], second["answer_sentence"]) == ([], 100, None)
    cells, _ = csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines())
    assert (cells["question"], cells["prediction"]) == ("'=1+1, é", "'@item02 here")
    for taken, message in ((data, "did not write it"), (tmp_path / "rows.xls", "ends in")):
        with pytest.raises(DebiasQAError, match=message):
            debiasqa.score(data, {"1": "x"}, rows=taken)


def test_a_runs_rows_add_up_to_its_scores(finished, recipe, tmp_path):
    folder, result = finished
    debiasqa.evaluate(folder, eval=recipe["eval"], rows=tmp_path / "rows.jsonl")
    for path in (tmp_path / "rows.jsonl", Path(folder, "questions", "test.jsonl")):
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        assert np.mean([row["f1"] for row in rows]) == pytest.approx(result["scores"]["test"]["all"]["f1"])
        assert all(0 < row["score"] <= 1 for row in rows)


def test_predictions_that_fit_two_sets_are_scored_against_the_one_chosen(finished, tmp_path):
    twins = [[replace(e, id=str(n)) for n, e in enumerate(tiny.examples(6, seed))] for seed in (3, 4)]
    sets = [tiny.write_rows(tmp_path / f"{name}.jsonl", rows) for name, rows in zip("ab", twins, strict=True)]
    debiasqa.evaluate(finished[0], eval=sets, out=tmp_path / "both")
    gold = {e.id: e.answers[0] for e in twins[1]}
    with pytest.raises(DebiasQAError, match="'a' and 'b' have the same ids"):
        debiasqa.compare(tmp_path / "both", gold)
    compared = debiasqa.compare(tmp_path / "both", gold, data=sets[1])["sets"]
    assert {name: one["all"]["f1"]["b"] for name, one in compared.items()} == {"b": 100}


def test_questions_that_neither_side_answers_get_a_warning(recipe, caplog):
    few = {f"2-{n}": "oak" for n in range(5)}
    assert debiasqa.compare(few, few, data=recipe["eval"])["sets"]["data"]["all"]["n"] == 5
    assert "Both answer only 5 of the 13 questions" in caplog.text


def test_two_cells_find_their_data_from_any_folder(benched, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = (benched[0] / f"dev/k1/{name}-seed0" for name in ("none", "lm"))
    assert debiasqa.compare(*cells)["sets"]["dev"]["all"]["n"] == 13
