import json
from bisect import bisect_right

import pytest

import debiasqa
from debiasqa._data.corpus import load
from tests.helpers import example, lists, read
from tests.tiny import write_rows


def column(path, name="predicted_sentence"):
    return [json.loads(line)[name] for line in path.read_text().splitlines()]


def test_a_runs_rows_give_the_sentence_of_its_span(finished, recipe):
    folder, _ = finished
    starts = read(folder, "spans")["sets"]["test"]["starts"]
    expected = []
    for question, start in zip(load(recipe["eval"]).examples, starts, strict=True):
        sentence = None if start is None else bisect_right(question.sentence_starts, start)
        expected.append(sentence and ("5+" if sentence >= 5 else str(sentence)))
    assert len(set(expected)) > 1
    assert column(folder / "questions/test.jsonl") == expected


def test_a_reply_is_placed_where_it_stands_in_the_text(tmp_path):
    replies = {"0": "item03", "1": "item06 here", "2": "", "3": "not there", "4": "stores"}
    data = write_rows(tmp_path / "d.jsonl", [example(id_) for id_ in replies])
    rows = tmp_path / "rows.jsonl"
    debiasqa.evaluate(lambda question, context: replies[context.split()[1]], eval=data, rows=rows)
    assert column(rows) == ["3", "5+", None, None, "1"]
    debiasqa.score(data, replies, rows=rows)
    assert column(rows) == ["3", "5+", None, None, None]


@pytest.mark.parametrize(
    ("data", "reply", "shortcut", "position"),
    [
        (lists(1, gold_at=2), "code0", "position", "3"),
        (
            [{"context": "It is old. Ann owns the mill.", "question": "Who owns the mill?", "answer": "Ann"}],
            "Ann",
            "overlap",
            "1",
        ),
    ],
    ids=["documents", "overlap"],
)
def test_a_right_answer_is_at_the_golds_position(tmp_path, data, reply, shortcut, position):
    rows = tmp_path / "rows.jsonl"
    debiasqa.evaluate(lambda question, text: reply, eval=data, shortcut=shortcut, rows=rows)
    assert column(rows) == column(rows, "answer_sentence") == [position]
