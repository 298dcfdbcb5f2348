"""`old_pipeline.json` has calls on made-up texts, and what transformers 4.57.1 gave for a tiny model."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import datasets
import pytest
import torch
from transformers import AutoConfig, AutoModelForQuestionAnswering

import debiasqa
from debiasqa import DebiasQAError
from tests import tiny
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
        qa(columns),
        qa(X=ITEMS),
        qa(data=ITEMS),
        qa.predict(ITEMS),
        qa.transform(X=ITEMS),
        qa([SimpleNamespace(question_text=item["question"], context_text=item["context"]) for item in ITEMS]),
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


def test_it_shows_its_model_tokenizer_task_and_device(qa):
    assert (qa.task, qa.framework, qa.device) == ("question-answering", "pt", torch.device("cpu"))
    inputs = qa.tokenizer("what?", "oak elm", return_tensors="pt")
    expected = AutoModelForQuestionAnswering.from_pretrained(MODEL)(**inputs).start_logits
    assert torch.equal(qa.model(**inputs).start_logits, expected)


def test_an_unknown_option_is_ignored_with_a_warning_and_a_common_one_without(qa, caplog):
    assert qa(ITEMS, truncation=True, max_length=8, padding="max_length") == qa(ITEMS)
    assert caplog.text == ""
    assert qa(ITEMS, top_n=2) == qa(ITEMS)
    assert "no option 'top_n', and ignores it. Did you mean 'top_k'" in caplog.text


@pytest.mark.parametrize(
    "given", [{"device": 0}, {"device_map": {"": 0}}, {"model_kwargs": {"device_map": 0}}]
)
def test_a_numbered_gpu_gives_way_to_the_cpu(monkeypatch, caplog, given):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert debiasqa.pipeline(model=MODEL, **given).device == torch.device("cpu")
    assert "runs on the CPU" in caplog.text


@pytest.mark.parametrize("named", [False, True])
def test_a_config_takes_the_place_of_the_models_own(tmp_path, named):
    config = AutoConfig.from_pretrained(MODEL, num_hidden_layers=1, hidden_act="relu")
    config.save_pretrained(tmp_path)
    qa = debiasqa.pipeline("question-answering", MODEL, tmp_path if named else config, MODEL, device="cpu")
    assert (qa.model.config.hidden_act, len(qa.model.base_model.encoder.layer)) == ("relu", 1)


def test_model_kwargs_reach_the_model(qa):
    keywords = {"attn_implementation": "eager", "output_attentions": False, "layer_norm_eps": 1e-11}
    other = debiasqa.pipeline(model=MODEL.parent, device="cpu", plugins="none", model_kwargs=keywords)
    assert (other.model.config._attn_implementation, other.model.config.layer_norm_eps) == ("eager", 1e-11)
    assert other(ITEMS) == roughly(qa(ITEMS))
    half = {"torch_dtype": torch.bfloat16, "subfolder": "model"}
    assert debiasqa.pipeline(model=MODEL.parent, device="cpu", model_kwargs=half)(ITEMS) != qa(ITEMS)


def test_save_pretrained_keeps_the_plugins_and_can_write_again(tiny_model, tmp_path):
    qa = debiasqa.pipeline(model=tiny_model, plugins="reread", device="cpu")
    for _ in range(2):
        qa.save_pretrained(tmp_path)
    saved, plain = (debiasqa.pipeline(model=model, device="cpu")(ITEMS) for model in (tmp_path, tiny_model))
    assert saved == qa(ITEMS) != plain


def test_huge_logits_give_a_finite_score():
    model = tiny.model()
    model.qa_outputs.weight.data *= 1e6
    assert (
        0 <= debiasqa.pipeline(model=model, tokenizer=tiny.tokenizer(), device="cpu")(ITEMS[0])["score"] <= 1
    )


def test_only_a_passage_with_one_span_is_padded(qa):
    assert [found["answer"] for found in qa("what?", "oak", top_k=3)] == ["oak", ""]
    assert {found["answer"] for found in qa("what?", "oak elm", top_k=9)} == {"oak", "elm", "oak elm"}
