import gzip
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from debiasqa._api.score import score
from debiasqa._data.corpus import load
from debiasqa._evaluation.metrics import score_examples
from debiasqa._evaluation.predictions import read_predictions
from debiasqa._util.errors import DebiasQAError
from tests.helpers import example
from tests.tiny import write_rows

RANKED = [{"id": "a", "answer": ["oak", "an oak", ""]}, {"id": 7, "answer": ["", "elm"]}]


@pytest.fixture
def data(tmp_path):
    return write_rows(tmp_path / "dev.jsonl", [example("a"), example("b", answer_in=3)])


def test_published_systems_get_the_official_scores(public_data):
    dev, folder = public_data("squad/dev-v1.1.json"), public_data("squad/published-predictions")
    examples = load(dev).examples
    for system, expected in json.loads((folder / "expected-scores.json").read_text()).items():
        found = score_examples(examples, read_predictions(folder / f"{system}.json"))["all"]
        assert {"exact_match": round(found["em"], 4), "f1": round(found["f1"], 4)} == expected["all"]


def test_missing_and_unknown_ids_are_counted_and_warned_of(invoke, data, tmp_path):
    (tmp_path / "p.json").write_text('{"a": "item01", "z": "x"}')
    result = invoke("score", data, tmp_path / "p.json", "--json")
    document = json.loads(result.stdout)
    assert document == score(data, {"a": "item01", "z": "x"})
    assert (document["scorer"], document["missing"], document["unknown"]) == ("squad", 1, 1)
    assert document["scores"]["dev"]["all"] == {"n": 2, "em": 50, "f1": 50, "strict": 50}
    assert "score 0, such as 'b'" in result.stderr
    assert "ignored, such as 'z'" in result.stderr
    assert "50.00" in invoke("score", data, tmp_path / "p.json").stdout


def test_no_id_in_common_is_an_error(data):
    with pytest.raises(DebiasQAError, match=r"ids look like 'a', 'b'.*like 'x'"):
        score(data, {"x": "item01"})


def test_a_skipped_row_is_recorded_and_its_prediction_is_not_unknown(data):
    with Path(data).open("a") as stream:
        stream.write(json.dumps({"id": "c", "question": "?", "context": "Here.", "answer": "absent"}))
    with pytest.raises(DebiasQAError, match="`skip_invalid=True`"):
        score(data, {"a": "x"})
    result = score(data, {"a": "x", "b": "x", "c": "x"}, skip_invalid=True)
    assert (result["invalid"], result["invalid_rows"][0]["id"], result["unknown"]) == (1, "c", 0)


def test_the_language_selects_the_scorer(tmp_path):
    path = tmp_path / "zh.csv"
    path.write_text("id,context,question,answer\n7,他在北京大学读书。,哪里？,北京大学\n", encoding="utf-8")
    result = score(path, {7: "北京"}, language="zh")
    assert (result["scorer"], round(result["scores"]["zh"]["all"]["f1"], 1)) == ("mlqa-zh", 66.7)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tmp_path, encoding, pack):
    (tmp_path / "p").write_bytes(pack('{"a": "café",\r\n"b": 1.50, "a": "café"}'.encode(encoding)))
    assert read_predictions(tmp_path / "p") == {"a": "café", "b": "1.50"}


@pytest.mark.parametrize(
    "document",
    [
        [
            {"id": "a", "prediction_text": "oak", "no_answer_probability": 0.0},
            {"id": 7, "prediction_text": ""},
        ],
        {"a": [{"text": "oak", "probability": 0.8}, {"text": "elm"}], "7": [{"text": ""}]},
        {"answers": [{"id": "a", "text": "oak", "start": 0}, {"id": "7", "text": ""}], "skipped": {}},
        {"predictions": {"a": "oak", "7": ""}},
        [{"answer": "oak", "score": 0.5}, {"answer": ""}],
        ["oak", ""],
        RANKED,
        (RANKED, [{"id": "a", "probability": [0.7, 0.2, 0.1]}, {"id": 7, "probability": [0.9, 0.1]}]),
        {"a": {"Answer": ["oak", "elm"]}, "7": {"answer": []}},
        [{"id": "a", "prediction": [{"text": "oak"}, {"text": "elm"}]}, {"id": 7, "prediction": ""}],
    ],
    ids=[
        "evaluate",
        "n best",
        "predict --json",
        "wrapped",
        "pipeline",
        "texts",
        "ranked",
        "ranked with probabilities",
        "ranked by id",
        "ranked rows",
    ],
)
def test_predictions_of_other_tools(tmp_path, document):
    (tmp_path / "p").write_text(json.dumps(document))
    for given in (document, tmp_path / "p"):
        assert read_predictions(given, ["a", "7"]) == {"a": "oak", "7": ""}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "no answer in it"),
        (b'{"a": "x"', "not valid JSON"),
        (b'{"a": "x"}\n{"b": "y"}', "2 JSON objects in a row"),
        pytest.param(b"[" * 100_000, "nested deeper", id="deep"),
        (b"[]", "no answer in it"),
        (b'"x"', "neither an object nor a list"),
        (b'["x"]', "1 answers without ids"),
        (b"{}", "no answer in it"),
        (b'{"a": null}', "'a' is not text"),
        (b'{"a": ["x"]}', "'a' is not text"),
        (b'[{"id": "a", "prediction_text": ["x", "y"]}]', "several spans"),
        (b'[{"id": "a", "answer": [null, "y"]}]', "'a' is not text"),
        (b'{"version": "1.1", "data": []}', "data comes first"),
        (b'{"a": "x", "a": "y"}', "two different answers"),
        (gzip.compress(b'{"a": "x"}', mtime=0)[:-6], "gzip file is damaged"),
    ],
)
def test_bad_files_get_one_clear_message(invoke, data, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "p.json").write_bytes(content)
    result = invoke("score", data, tmp_path / "p.json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


@pytest.mark.processes
def test_score_and_audit_do_not_import_torch(data, tmp_path):
    (tmp_path / "p.json").write_text('{"a": "x"}')
    script = """if True:
        import sys
        from debiasqa._cli import main
        main(["score", "dev.jsonl", "p.json"], standalone_mode=False)
        main(["audit", "dev.jsonl"], standalone_mode=False)
        assert not {"torch", "transformers", "datasets", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


GOLD = [
    {"id": f"q-{n}", "question": "Which?", "context": f"It is w{n}.", "answer": f"w{n}"} for n in range(9)
]


@pytest.mark.parametrize(
    "ids", [[row["id"] for row in GOLD], list(range(100, 109))], ids=["texts", "numbers"]
)
@pytest.mark.parametrize("name", [None, "id", "uid"])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_pandas_index_of_ids_pairs_the_answers(ids, name, as_frame):
    data = pd.DataFrame(GOLD).assign(id=ids)
    answers = pd.Series(list(data.answer), pd.Index(ids, name=name), name="prediction").iloc[::-1]
    for source in (data, data.to_dict("records")):
        [scores] = score(source, answers.to_frame() if as_frame else answers)["scores"].values()
        assert scores["all"]["f1"] == 100


def test_a_pandas_index_of_rows_pairs_the_answers_or_is_refused():
    data = pd.DataFrame(GOLD).iloc[1:]
    rows = data.to_dict("records")
    for source, answers in (
        (data, data.answer.iloc[::-1]),
        (rows, data.answer),
        (data, pd.Series(list(data.answer))),
    ):
        [scores] = score(source, answers)["scores"].values()
        assert scores["all"]["f1"] == 100
    with pytest.raises(DebiasQAError, match="no question ids, and is not in order"):
        score(rows, data.answer.iloc[::-1])
    backwards = pd.DataFrame(GOLD).assign(id=range(8, -1, -1))
    with pytest.raises(DebiasQAError, match="question ids or row numbers"):
        score(backwards, backwards.answer)
