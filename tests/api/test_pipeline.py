"""`old_pipeline.json` has calls on made-up texts, and what transformers 4.57.1 gave for a tiny model."""

import itertools
import json
from pathlib import Path

import datasets
import pytest
import torch

import debiasqa
from debiasqa import DebiasQAError
from tests.helpers import ITEMS, roughly

MODEL = Path(__file__).parents[1] / "stored/format-1/finished/model"
CALLS = json.loads(Path(__file__).with_name("old_pipeline.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def qa():
    return debiasqa.pipeline("question-answering", model=str(MODEL), device=-1)


@pytest.mark.parametrize("call", CALLS, ids=range(len(CALLS)))
def test_it_returns_what_the_old_pipeline_returned(qa, call):
    assert qa(**call["given"]) == roughly(call["returned"])


def test_every_form_of_input_gives_the_same_answers(qa):
    each = [qa(item["question"], item["context"]) for item in ITEMS]
    columns = {key: [item[key] for item in ITEMS] for key in ITEMS[0]}
    table = datasets.Dataset.from_list(ITEMS)
    assert qa(ITEMS[0]) == qa(ITEMS[:1]) == qa(**ITEMS[0]) == each[0]
    for given in (
        qa(ITEMS),
        qa(*ITEMS),
        qa(**columns),
        qa(*columns.values()),
        qa(table),
        qa(ITEMS, batch_size=2),
    ):
        assert given == roughly(each)
    assert qa(question=table["question"], context=table["context"]) == roughly(each)
    assert list(qa(torch.utils.data.Subset(ITEMS, range(3)))) == roughly(each)
    assert qa([]) == []


def test_a_generator_is_read_only_as_far_as_needed(qa):
    count = itertools.count()
    answers = qa((ITEMS[0] for _ in count), batch_size=4)
    assert list(itertools.islice(answers, 5)) == roughly([qa(ITEMS[0])] * 5)
    assert next(count) == 8


def test_options_given_at_construction_are_defaults():
    qa = debiasqa.pipeline(model=MODEL, tokenizer=MODEL, device=torch.device("cpu"), framework="pt", top_k=3)
    assert (len(qa(ITEMS[0])), len(qa(ITEMS[0], top_k=2))) == (3, 2)


def test_a_run_folder_brings_its_plugins(finished):
    own, bare, plain = (
        debiasqa.pipeline(model=model, plugins=plugins, device="cpu")(ITEMS)
        for model, plugins in ((finished[0], None), (finished[0], "none"), (finished[0] / "model", None))
    )
    assert own != bare == plain


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"question": " "}, "question of item 0 must be some text, not ' '"),
        ({"context": None}, "context of item 0 must be some text, not None"),
        ({"question": ["a", 7]}, "question of item 1 must be some text, not 7"),
        ({"context": "oak \ud83d"}, "context of item 0 has half of a surrogate pair.* at character 4"),
        ({"question": "a" * 100_001}, "item 0 is longer than the limit"),
        ({"question": ["a"], "context": ["b", "c"]}, "1 questions and 2 contexts"),
        ({"doc_stride": 64}, r"doc_stride \(64\) is an overlap"),
        ({"doc_stride": 60, "context": "oak " * 99}, "item 0 leaves 59 tokens"),
        ({"max_seq_len": 999}, "`max_seq_len` must be a whole number from 5 to 64"),
        ({"top_k": 0}, "`top_k` must be"),
        ({"top_n": 2}, "Did you mean 'top_k'"),
    ],
)
def test_bad_input_is_named_and_is_a_value_error_too(qa, given, message):
    with pytest.raises(DebiasQAError, match=message) as raised:
        qa(**{"question": "what?", "context": "oak"} | given)
    assert isinstance(raised.value, ValueError)


def test_another_task_is_refused():
    with pytest.raises(DebiasQAError, match=r"use transformers\.pipeline"):
        debiasqa.pipeline("fill-mask")


def test_a_word_is_widened_no_further_than_its_window(tiny_model):
    # A window holds 3 tokens, so the first ends with "elm" and the second starts with its "s".
    qa = debiasqa.pipeline(model=tiny_model, device="cpu", max_seq_len=8, doc_stride=0, max_answer_len=1)
    assert {found["answer"] for found in qa("what?", "oaks elms fig", top_k=9)} == {"oaks", "elm", "s", "fig"}
