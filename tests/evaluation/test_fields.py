import json

import pytest

import debiasqa
from debiasqa._runner import evaluate
from debiasqa._util.errors import DebiasQAError

FIELDS = {"total": "How much?", "tax": "Which tax?"}
FLAGS = ["--field", "total=How much?", "--field", "tax=Which tax?"]
RIGHT = {f"d{n}:total": f"{n}.50" for n in range(1, 5)} | {"d1:tax": "", "d2:tax": "0.25"}
RIGHT |= {"d3:tax": "", "d4:tax": "0.25"}


@pytest.fixture
def table(tmp_path):
    rows = []
    for n in range(1, 5):
        tax = "" if n % 2 else "0.25"
        text = f"Shop: Tarn\nTotal: {n}.50\nTax: {tax or 'none'}"
        rows.append({"text": text, "total": f"{n}.50", "tax": tax})
    (tmp_path / "docs.json").write_text(json.dumps(rows))
    return tmp_path / "docs.json"


def test_score_and_compare_read_a_table_of_documents(invoke, table, tmp_path):
    right, wrong = tmp_path / "right.json", tmp_path / "wrong.json"
    right.write_text(json.dumps(RIGHT))
    wrong.write_text(json.dumps(RIGHT | {"d1:total": "150"}))
    for split, position in (("lines", "2"), ("sentences", "1")):
        flags = [*FLAGS, "--split", split, "--json"]
        scores = json.loads(invoke("score", table, wrong, *flags).stdout)["scores"]["docs"]
        assert scores["by_question"]["How much?"] == {"n": 4, "em": 100, "f1": 100, "strict": 75}
        assert scores["by_sentence"][position]["strict"] < 100
        compared = json.loads(invoke("compare", wrong, right, "--data", table, *flags).stdout)["sets"]["data"]
        assert compared["by_question"]["How much?"]["strict"]["difference"] == 25
        assert compared["by_sentence"][position]["strict"]["difference"] > 0


def test_a_result_is_read_back_with_its_own_fields_and_split(table, tmp_path):
    for split in ("lines", "sentences"):
        debiasqa.evaluate(lambda *_: "1.50", eval=table, fields=FIELDS, split=split, out=tmp_path / split)
        assert debiasqa.leaderboard(tmp_path / split, verify=True)["verified"] == 1
        compared = debiasqa.compare(tmp_path / split, RIGHT, data=table)["sets"]["docs"]
        assert compared["all"]["strict"]["difference"] == 87.5
    with pytest.raises(DebiasQAError, match="with the same `split`"):
        debiasqa.compare(tmp_path / "lines", tmp_path / "sentences")


def test_on_fields_the_strict_match_chooses_the_threshold_and_the_step(
    table, tiny_model, tmp_path, monkeypatch
):
    scorers, best_threshold = [], evaluate.best_threshold

    def recording(examples, answers, scorer):
        scorers.append(scorer)
        return best_threshold(examples, answers, scorer)

    monkeypatch.setattr(evaluate, "best_threshold", recording)
    held_out = tmp_path / "held-out.json"
    held_out.write_text(table.read_text().replace("Tarn", "Holm"))
    settings = {"train": table, "validation": held_out, "eval": held_out, "max_length": 64, "device": "cpu"}
    result = debiasqa.run(model=tiny_model, fields=FIELDS, out=tmp_path / "run", **settings)
    assert (result["scorer"], set(scorers)) == ("squad", {"strict"})
    assert all("strict" in scores for scores in result["training"]["validation"])
