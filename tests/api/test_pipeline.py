"""`old_pipeline.json` has calls on made-up texts, and what transformers 4.57.1 gave for a tiny model."""

import itertools
import json
import shutil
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

STORED = Path(__file__).parents[1] / "stored"
CALLS = json.loads(Path(__file__).with_name("old_pipeline.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """The model that gave `old_pipeline.json`, with no sign of the run that trained it."""
    return shutil.copytree(STORED / "format-1/finished/model", tmp_path_factory.mktemp("foreign") / "bert")


@pytest.fixture(scope="module")
def qa(foreign):
    return debiasqa.pipeline("question-answering", model=str(foreign), device=-1)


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


def test_options_given_at_construction_are_defaults(foreign):
    qa = debiasqa.pipeline(
        model=foreign, tokenizer=foreign, device=torch.device("cpu"), framework="pt", top_k=3
    )
    assert (len(qa(ITEMS[0])), len(qa(ITEMS[0], top_k=2))) == (3, 2)


def test_a_run_folder_brings_its_plugins(finished):
    own, plain = (
        debiasqa.pipeline(model=finished[0], plugins=plugins, device="cpu")(ITEMS)
        for plugins in (None, "none")
    )
    assert own != plain


def questions():
    return [(e.question, e.context) for e in tiny.examples(40, seed=4, unanswerable=0.5)]


def asked(qa, pairs, **options):
    return qa([{"question": question, "context": context} for question, context in pairs], **options)


@pytest.mark.parametrize("published", [False, True])
def test_a_saved_model_abstains_and_is_as_confident_as_in_an_answerer(abstaining, published, tmp_path):
    model = debiasqa.publish(abstaining, out=tmp_path, audit="none")["out"] if published else abstaining
    expected = debiasqa.Answerer(model, device="cpu").answer_many(questions())
    found = asked(debiasqa.pipeline(model=model, device="cpu"), questions())
    assert 0 < sum(not answer.text for answer in expected) < len(expected)
    assert found == [
        {
            "answer": a.text,
            "start": a.start or 0,
            "end": a.end or 0,
            "score": a.score,
            "confidence": a.confidence,
        }
        for a in expected
    ]


def test_a_call_can_forbid_abstaining_and_gets_the_best_spans_after_an_abstention(abstaining):
    qa = debiasqa.pipeline(model=abstaining, device="cpu")
    forced = asked(qa, questions(), handle_impossible_answer=False)
    assert all(found["answer"] and "confidence" not in found for found in forced)
    assert asked(qa, questions(), handle_impossible_answer=True) == asked(qa, questions())
    for two, span in zip(asked(qa, questions(), top_k=2), forced, strict=True):
        assert two[0 if two[0]["answer"] else 1]["answer"] == span["answer"]


def test_a_runs_windows_apply_unless_the_call_gives_its_own(recipe, tmp_path):
    windows = {"max_length": 16, "advance": 3, "max_answer": 1, "null_threshold": 1e6}
    debiasqa.run(out=tmp_path, **recipe | windows | {"epochs": 1})
    qa = debiasqa.pipeline(model=tmp_path, device="cpu")

    def spans(**settings):
        answers = debiasqa.Answerer(tmp_path, device="cpu", **settings).answer_many(questions())
        return [(answer.start, answer.end) for answer in answers]

    own = asked(qa, questions(), max_seq_len=64, max_answer_len=30)
    assert [(found["start"], found["end"]) for found in asked(qa, questions())] == spans()
    assert [(found["start"], found["end"]) for found in own] == spans(max_length=64, max_answer=30) != spans()


def test_a_long_question_is_read_whole_unless_the_call_cuts_it():
    qa = debiasqa.pipeline(
        model=tiny.model(max_position_embeddings=200), tokenizer=tiny.tokenizer(), device="cpu"
    )
    pairs = [("what " * 70 + last, ITEMS[0]["context"]) for last in ("oak?", "elm?")]
    first, second = asked(qa, pairs, batch_size=1)
    assert first != second
    first, second = asked(qa, pairs, batch_size=1, max_question_len=64)
    assert first == second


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


def test_it_shows_its_model_tokenizer_task_and_device(qa, foreign):
    assert (qa.task, qa.framework, qa.device) == ("question-answering", "pt", torch.device("cpu"))
    inputs = qa.tokenizer("what?", "oak elm", return_tensors="pt")
    expected = AutoModelForQuestionAnswering.from_pretrained(foreign)(**inputs).start_logits
    assert torch.equal(qa.model(**inputs).start_logits, expected)


def test_an_unknown_option_is_refused_and_one_that_never_had_an_effect_is_not(qa, foreign):
    assert qa(ITEMS, truncation=True, max_length=8, padding="max_length") == qa(ITEMS)
    with pytest.raises(DebiasQAError, match="Did you mean 'handle_impossible_answer'"):
        qa(ITEMS, handle_impossible_answers=True)
    with pytest.raises(DebiasQAError, match="no option 'top_n'"):
        debiasqa.pipeline(model=foreign, top_n=2)


@pytest.mark.parametrize(
    "given", [{"device": 0}, {"device_map": {"": 0}}, {"model_kwargs": {"device_map": 0}}]
)
def test_a_numbered_gpu_gives_way_to_the_cpu(monkeypatch, caplog, foreign, given):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert debiasqa.pipeline(model=foreign, **given).device == torch.device("cpu")
    assert "runs on the CPU" in caplog.text


@pytest.mark.parametrize("named", [False, True])
def test_a_config_takes_the_place_of_the_models_own(tmp_path, foreign, named):
    config = AutoConfig.from_pretrained(foreign, num_hidden_layers=1, hidden_act="relu")
    config.save_pretrained(tmp_path)
    qa = debiasqa.pipeline(
        "question-answering", foreign, tmp_path if named else config, foreign, device="cpu"
    )
    assert (qa.model.config.hidden_act, len(qa.model.base_model.encoder.layer)) == ("relu", 1)


def test_model_kwargs_reach_the_model(qa, foreign):
    keywords = {"attn_implementation": "eager", "output_attentions": False, "layer_norm_eps": 1e-11}
    other = debiasqa.pipeline(model=foreign, device="cpu", model_kwargs=keywords)
    assert (other.model.config._attn_implementation, other.model.config.layer_norm_eps) == ("eager", 1e-11)
    assert other(ITEMS) == roughly(qa(ITEMS))
    half = {"torch_dtype": torch.bfloat16, "subfolder": "bert"}
    assert debiasqa.pipeline(model=foreign.parent, device="cpu", model_kwargs=half)(ITEMS) != qa(ITEMS)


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
