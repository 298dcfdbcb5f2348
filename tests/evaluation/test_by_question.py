import json

import pytest

import debiasqa
from debiasqa._cli.output import print_scores
from debiasqa._cli.results import print_result
from debiasqa._evaluation.repeats import hide_question_texts, main_questions
from debiasqa._util.errors import DebiasQAError
from tests.helpers import edit, grid, read

TOTAL, SHOP = "What is the [red]total[/red]?", "Which shop?"


def receipts(count=4):
    """Ask each receipt for its total, and all but the first for its shop."""
    rows = []
    for n in range(count):
        context = f"The shop is Tarn{n}. It is open. The total is {n + 1}.50 today."
        rows.append({"id": f"t{n}", "question": TOTAL, "context": context, "answer": f"{n + 1}.50"})
        rows.append({"id": f"s{n}", "question": SHOP, "context": context, "answer": f"Tarn{n}"})
    rows[1]["question"] = "Who sold it?"
    return rows


GOLD = {row["id"]: row["answer"] for row in receipts()}


def write(path, document):
    path.write_text(json.dumps(document))
    return path


def lines(output):
    return [line.split() for line in output.splitlines()]


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "receipts.json", receipts())


@pytest.fixture
def evaluated(data, tmp_path):
    """The folder and the result of a function that always gives the total without its point."""

    def reader(question, context):
        return context.split()[-2].replace(".", "")

    return tmp_path / "out", debiasqa.evaluate(reader, eval=data, out=tmp_path / "out")


def test_each_repeated_question_has_its_scores_and_its_row(invoke, data, tmp_path):
    predictions = write(tmp_path / "p.json", GOLD | {"t0": "150", "t1": "2.50 today", "s1": "open"})
    scores = debiasqa.score(data, predictions)["scores"]["receipts"]
    two_thirds = pytest.approx(200 / 3)
    assert list(scores["by_question"].items()) == [
        (TOTAL, {"n": 4, "em": 75, "f1": pytest.approx(100 * (3 + 2 / 3) / 4), "strict": 50}),
        (SHOP, {"n": 3, "em": two_thirds, "f1": two_thirds, "strict": two_thirds}),
    ]
    output = invoke("score", data, predictions).stdout
    assert [*TOTAL.split(), "4", "75.00", "91.67", "50.00"] in lines(output)
    assert ["all", "8", "75.00", "83.33", "62.50"] in lines(output)
    assert "Wrong numbers or signs that EM accepts: 1." in output


def test_three_systems_keep_each_row_of_scores_on_one_line(data, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    scores = debiasqa.score(data, GOLD | {"t0": "150"})["scores"]["receipts"]
    print_scores("receipts", dict.fromkeys(("rotate,reread", "without reread", "start"), scores), "sentence")
    endings = [line[-3:] for line in lines(capsys.readouterr().out)]
    assert endings.count(["100.00", "100.00", "87.50"]) == 2  # The row "all", in two tables.
    assert not any(len(ending) == 1 and ending[0][0].isdigit() for ending in endings)


def test_an_article_and_an_accidental_repeat_change_no_table(invoke, tmp_path):
    rows = [row | {"question": f"Question {max(n, 1)}?"} for n, row in enumerate(receipts(10))]
    answers = {row["id"]: f"the {row['answer']}" for row in rows}
    data, predictions = write(tmp_path / "d.json", rows), write(tmp_path / "p.json", answers)
    scores = debiasqa.score(data, predictions)["scores"]["d"]
    assert (scores["all"]["strict"], list(scores["by_question"])) == (0, ["Question 1?"])
    output = invoke("score", data, predictions).stdout
    assert ["all", "20", "100.00", "100.00"] in lines(output)
    assert "Strict" not in output
    assert "Question 1?" not in output


@pytest.mark.parametrize(("questions", "listed"), [(50, 50), (200, 50), (201, 0)])
def test_a_table_lists_fifty_questions_if_they_are_a_quarter_of_the_set(questions, listed):
    scores = {"all": {"n": 3 * questions}, "by_question": {f"Q{n}": {"n": 3} for n in range(questions)}}
    assert len(main_questions(scores)) == listed


def test_compare_tests_the_strict_match_and_each_question(invoke, data, tmp_path):
    a = write(tmp_path / "a.json", GOLD | {"t0": "150", "t1": "-2.50"})
    b = write(tmp_path / "b.json", GOLD)
    compared = debiasqa.compare(a, b, data=data)["sets"]["data"]
    assert [compared["all"][metric]["difference"] for metric in ("em", "f1", "strict")] == [0, 0, 25]
    assert [part["strict"]["difference"] for part in compared["by_question"].values()] == [50, 0]
    assert compared["number_errors"] == {"a": 2, "b": 0}
    output = invoke("compare", a, b, "--data", data).stdout
    assert ["all", "8", "75.00", "100.00", "+25.00"] in [line[:5] for line in lines(output)]
    assert "shop?" in output
    assert "Strict" not in invoke("compare", b, b, "--data", data).stdout


def test_what_is_published_names_questions_by_rank(evaluated):
    _, result = evaluated
    figures = list(result["scores"]["receipts"]["by_question"].values())
    result["without_inference_plugins"] = {"scores": dict(result["scores"])}
    result["starting_model"] = {"scores": dict(result["scores"])}
    result["sweep"] = [{"scores": dict(result["scores"])}]
    hide_question_texts(result, public=[SHOP])
    assert result["scores"]["receipts"]["by_question"] == {"question 1": figures[0], SHOP: figures[1]}
    assert TOTAL not in json.dumps(result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scores: scores["all"].update(strict=50), "all.strict as 50"),
        (lambda scores: scores.update(number_errors=0), "number_errors as 0"),
        (lambda scores: scores["by_question"][SHOP].update(f1=9), r"by_question.Which shop\?.f1 as 9"),
        (lambda scores: scores["by_question"].pop(SHOP), r"Which shop\?.n as None"),
    ],
)
def test_verify_checks_the_strict_match_and_the_questions(evaluated, change, message):
    folder, _ = evaluated
    assert debiasqa.leaderboard(folder, verify=True)["verified"] == 1
    edit(folder / "result.json", lambda result: change(result["scores"]["receipts"]))
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.leaderboard(folder, verify=True)


def without_strict(scores):
    kept = {
        key: value for key, value in scores.items() if key not in ("strict", "by_question", "number_errors")
    }
    return {key: without_strict(value) if isinstance(value, dict) else value for key, value in kept.items()}


def test_a_result_without_the_strict_match_is_printed(evaluated, capsys):
    _, result = evaluated
    print_result(result, as_json=False)
    assert ["all", "8", "50.00", "50.00", "0.00"] in lines(capsys.readouterr().out)
    print_result(without_strict(result), as_json=False)
    assert ["all", "8", "50.00", "50.00"] in lines(capsys.readouterr().out)


def test_a_result_of_the_former_contains_is_checked_by_its_own_rules(tmp_path, caplog):
    rows = [{"id": "a", "question": "Class?", "context": "Class: A.", "answer": "A", "answer_start": 7}]
    data, folder = write(tmp_path / "d.json", rows), tmp_path / "out"
    debiasqa.evaluate(lambda question, context: "A", eval=data, scorer="contains", out=folder)

    # Version 0.4.0 scored this reply 0.
    edit(folder / "spans.json", lambda spans: spans["sets"]["d"].update(f1=[0.0]))
    path = folder / "result.json"
    path.write_text(path.read_text().replace('"em": 100.0', '"em": 0.0').replace('"f1": 100.0', '"f1": 0.0'))
    with pytest.raises(DebiasQAError, match=r"all\.em as 0"):
        debiasqa.leaderboard(folder, verify=True)

    edit(path, lambda result: result.update(scores=without_strict(result["scores"])))
    assert debiasqa.leaderboard(folder, verify=True)["verified"] == 1
    assert "right by the earlier rules of the scorer contains" in caplog.text
    assert debiasqa.compare(folder, {"a": "C"})["sets"]["d"]["all"]["f1"]["a"] == 100
    assert "judge 1 of its answers differently" in caplog.text


def test_a_cell_has_the_figures_by_question_and_not_the_questions(write_suite, data, tmp_path):
    debiasqa.bench(write_suite(grid("cfeqa")), out=tmp_path / "out", data={"dev": data}, device="cpu")
    [cell] = tmp_path.glob("out/dev/*/cfeqa-seed0")
    by_question = read(cell)["scores"]["dev"]["by_question"]
    assert {name: scores["n"] for name, scores in by_question.items()} == {"question 1": 4, "question 2": 3}
    assert not any(SHOP in file.read_text() for file in cell.glob("*.json"))
    assert debiasqa.leaderboard(cell, verify=True)["verified"] == 1
    edit(
        cell / "result.json", lambda result: result["scores"]["dev"]["by_question"]["question 2"].update(n=2)
    )
    with pytest.raises(DebiasQAError, match=r"question 2\.n as 2"):
        debiasqa.leaderboard(cell, verify=True)
