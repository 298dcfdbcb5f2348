import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers, lists, sampled_from
from scipy.stats import t as student
from scipy.stats import ttest_rel

import debiasqa
from debiasqa._compare.significance import t_test
from debiasqa._util.errors import DebiasQAError
from tests import tiny
from tests.helpers import example, read, unanswerable
from tests.tiny import write_rows

EXAMPLES = [example(n, answer_in=1 + n % 2, passage=n // 2) for n in range(40)]
RIGHT = {e.id: e.answers[0] for e in EXAMPLES}
FIRST_ONLY = dict.fromkeys(RIGHT, "item01")


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "dev.jsonl", EXAMPLES)


def test_with_one_question_on_each_passage_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).uniform(0, 100, (2, 1, 12))
    found, expected = t_test(a, b, range(12), paired_seeds=True), ttest_rel(b[0], a[0])
    assert [found["p_value"], found["low"], found["high"]] == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )
    thrice = t_test(a.repeat(3, 1), b.repeat(3, 1), np.arange(12).repeat(3), paired_seeds=True)
    assert thrice == pytest.approx(found)


def test_seeds_add_their_variance():
    # The mean differences by passage are 10 and 30, and by seed 0 and 40: variances of 100 and 400.
    b = np.array([[0.0, 20], [40, 60]]) + 10
    found = t_test(np.full((2, 2), 20.0), b, [0, 1], paired_seeds=True)
    freedom = 500**2 / (100**2 + 400**2)
    assert (found["difference"], found["p_value"]) == pytest.approx(
        (20, 2 * student.sf(20 / 500**0.5, freedom))
    )


@given(
    arrays(float, (3, 6), elements=sampled_from([0, 50, 100])), lists(integers(0, 3), min_size=6, max_size=6)
)
def test_the_p_value_and_the_interval_agree(scores, passages):
    found = t_test(scores[:1], scores[1:], passages, paired_seeds=False)
    assert (found["p_value"] < 0.05) == (found["low"] > 1e-9 or found["high"] < -1e-9)
    same = t_test(scores[:1], scores[:1], passages, paired_seeds=True)
    assert (same["low"], same["high"], same["p_value"]) == (0, 0, 1)


@pytest.mark.parametrize(("passages", "changed", "seed_noise"), [(8, 0.5, 0), (100, 0.03, 0), (100, 1, 3)])
def test_a_placebo_is_rarely_significant(passages, changed, seed_noise):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(400):
        noise = rng.choice([-40.0, 40.0], passages) * (rng.random(passages) < changed)
        a, b = 50 + seed_noise * rng.normal(size=(2, 3, 1)) + np.zeros(2 * passages)
        hits += (
            t_test(a, b + noise.repeat(2), np.arange(passages).repeat(2), paired_seeds=False)["p_value"]
            < 0.05
        )
    assert hits <= 30


def test_a_methods_seeds_are_found_by_a_list_a_pattern_or_their_folder(benched, tmp_path):
    cells = benched[0] / "dev/k1"
    seeds = sorted(cells.glob("lm-seed*"))
    for seed in seeds:
        shutil.copytree(seed, tmp_path / seed.name)
    listed, *others = (
        debiasqa.compare(cells / "none-seed*", b) for b in (seeds[::-1], cells / "lm-seed*", tmp_path)
    )
    assert listed["runs"] == {"a": 2, "b": 2}
    assert [other["sets"] for other in others] == [listed["sets"]] * 2
    each = [read(seed)["scores"]["dev"]["all"]["f1"] for seed in seeds]
    assert listed["sets"]["dev"]["all"]["f1"]["b"] == pytest.approx(np.mean(each))
    for mixed in (cells, [seeds[0]] * 2):
        with pytest.raises(DebiasQAError, match="not two seeds of one method"):
            debiasqa.compare(seeds[0], mixed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_own_slices(invoke, data, tmp_path, encoding):
    (tmp_path / "ids.json").write_text('["0", 1, "3", "99"]', encoding=encoding)
    (tmp_path / "a.json").write_text(json.dumps(FIRST_ONLY))
    scored = invoke("score", data, tmp_path / "a.json", "--slice", f"[b]={tmp_path / 'ids.json'}")
    assert re.search(r"slice \[b\] +3 +33.33", scored.stdout)
    assert "1 of the 4 ids of slice '[b]'" in scored.stderr
    found = debiasqa.compare(FIRST_ONLY, RIGHT, data=data, slices={"odd": ["1", "3"], "none": []})["sets"][
        "data"
    ]
    assert (found["slices"]["odd"]["f1"]["difference"], found["slices"]["none"]["n"]) == (100, 0)
    with pytest.raises(DebiasQAError, match="must be a list of question ids"):
        debiasqa.score(data, RIGHT, slices={"wrong": tmp_path / "a.json"})


def test_the_difference_by_slice(data):
    found = debiasqa.compare(FIRST_ONLY, RIGHT | {"0": "Site"}, data=data, top=3)["sets"]["data"]
    differences = [found[part]["f1"]["difference"] for part in ("all", "first", "later")]
    assert differences == pytest.approx([100 * 19 / 40, -5, 100])
    overall = found["all"]["f1"]
    assert 0 < overall["low"] < overall["difference"] < overall["high"]
    assert overall["p_value"] < 0.001
    assert found["first"]["f1"]["p_value"] == pytest.approx(0.5)  # t is 1, with one degree of freedom.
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
        "strict": 0,
        "predicted_sentence": None,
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
