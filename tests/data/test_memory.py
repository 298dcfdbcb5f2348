import copy
import json

import datasets
import numpy as np
import pandas as pd
import pytest

import debiasqa
from debiasqa._data.corpus import Invalid, load
from debiasqa._util.errors import DebiasQAError
from tests.data.samples import CELLS, EXAMPLES, FLAT, HEADER, row

TABLES = {
    "list": lambda: FLAT,
    "generator": lambda: iter(FLAT),
    "dict of columns": lambda: pd.DataFrame(CELLS, columns=HEADER).to_dict("list"),
    "frame": lambda: pd.DataFrame(CELLS, columns=HEADER),
    "frame with the id as its index": lambda: pd.DataFrame(CELLS, columns=HEADER).set_index("id"),
    "frame of nullable types": lambda: pd.DataFrame(CELLS, columns=HEADER).convert_dtypes(),
    "frame of arrays": lambda: datasets.Dataset.from_list(FLAT).to_pandas(),
    "dataset": lambda: datasets.Dataset.from_list(FLAT),
    "reordered dataset": lambda: datasets.Dataset.from_list(FLAT[::-1]).select([3, 2, 1, 0]),
    "formatted dataset": lambda: datasets.Dataset.from_list(FLAT).with_format("numpy"),
    "streamed dataset": lambda: datasets.Dataset.from_list(FLAT).to_iterable_dataset(),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_a_table_reads_as_its_file(make):
    assert load(make()).examples == EXAMPLES


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_cells(missing):
    frame = pd.DataFrame([row(id="a", answer_start=missing), row(id="b", question=missing)], dtype=object)
    corpus = load(frame, on_invalid="skip")
    assert [(e.id, e.spans) for e in corpus.examples] == [("a", ((23, 27),))]
    assert corpus.invalid == [Invalid("b", "blank question")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (datasets.DatasetDict(), "several splits"),
        (7, "is no source"),
        ([], "no questions"),
        (pd.DataFrame({"body": ["x"], "question": ["y"]}), "found: 'body'"),
        (["text"], "row 1.: not an object"),
    ],
    ids=["splits", "number", "empty", "columns", "texts"],
)
def test_refusals(source, message):
    with pytest.raises(DebiasQAError, match=message):
        load(source)


def test_every_function_gives_the_same_for_a_table(recipe, finished, tmp_path):
    folder, from_files = finished
    train, test = (pd.read_json(recipe[key], lines=True, dtype=False) for key in ("train", "eval"))
    rows = test.to_dict("records")
    before = copy.deepcopy(rows)
    scores = from_files["scores"]["test"]

    result = debiasqa.run(
        plugins="lm,cfeqa",
        options={"cfeqa.form": "rotated"},
        out=tmp_path,
        **recipe | {"train": train, "eval": rows},
    )
    assert result["scores"] == {"list": scores}
    assert result["data"]["train"]["sha256"] == from_files["data"]["train"]["sha256"]
    assert list(debiasqa.evaluate(folder, eval=[test, test])["scores"].values()) == [scores] * 2
    answers = debiasqa.predict(folder, input=test, whole_words=False)
    assert answers == debiasqa.predict(folder, input=recipe["eval"], whole_words=False)
    assert debiasqa.score(test, answers)["scores"] == {"dataframe": scores}
    assert debiasqa.audit(test)["answer_sentence"] == debiasqa.audit(recipe["eval"])["answer_sentence"]
    assert rows == before
    assert json.loads((tmp_path / "run.json").read_text())["config"]["train"] == "<DataFrame in memory>"
    with pytest.raises(DebiasQAError, match="Pass the data again"):
        debiasqa.run(out=tmp_path, resume=True)
