"""`evaluate`, `predict`, `Answerer` and `audit` on run folders and plain checkpoints."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import BertModel

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._model.backbone import Backbone
from tests import tiny

TEST = tiny.examples(13, seed=2)


def texts(model, **settings):
    answers = Answerer(model, device="cpu", **settings).answer_many((e.question, e.context) for e in TEST)
    return {example.id: answer.text for example, answer in zip(TEST, answers, strict=True)}


@pytest.fixture
def evaluate(recipe):
    return lambda model, **settings: debiasqa.evaluate(
        model, **{"eval": recipe["eval"], "device": "cpu"} | settings
    )


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.slow
def test_a_reloaded_run_predicts_what_it_predicted(recipe, tmp_path, architecture):
    start = tiny.save_model(tmp_path / "start", architecture)
    debiasqa.run(
        plugins="lm,cfeqa",
        options={"cfeqa.form": "rotated"},
        out=tmp_path / "run",
        epochs=1,
        **recipe | {"model": start, "max_length": 24},
    )
    assert texts(tmp_path / "run") == tiny.predictions(tmp_path / "run")
    assert texts(tmp_path / "run", plugins="none") != tiny.predictions(tmp_path / "run")


def test_evaluate_repeats_both_of_a_runs_tables(finished, evaluate):
    out, result = finished
    again = evaluate(out)
    assert (again["scores"], again["config"]["options"]) == (result["scores"], result["config"]["options"])
    assert evaluate(out, plugins="none")["scores"] == result["without_inference_plugins"]["scores"]


def test_an_answer_does_not_depend_on_the_other_questions(finished):
    answerer = Answerer(finished[0], device="cpu")
    assert {e.id: answerer.answer(e.question, e.context).text for e in TEST} == tiny.predictions(finished[0])


def test_a_sweep_equals_separate_evaluations_and_needs_one_encoder_pass(finished, evaluate, monkeypatch):
    windows, forward = [], Backbone.forward
    monkeypatch.setattr(
        Backbone, "forward", lambda s, b, *a: windows.append(len(b.mask)) or forward(s, b, *a)
    )
    sweep = evaluate(finished[0], sweep="cfeqa.alpha=0.9:3.0:0.1")["sweep"]
    assert [point["value"] for point in sweep] == [n / 10 for n in range(9, 31)]
    assert sum(windows) == len(TEST)
    assert sweep[0]["scores"] != sweep[-1]["scores"]
    for point in (sweep[0], sweep[-1]):
        assert point["scores"] == evaluate(finished[0], options={"cfeqa.alpha": point["value"]})["scores"]


def test_a_plain_checkpoint_is_debiased_and_saved_without_training(finished, recipe, evaluate, tmp_path):
    out, _ = finished
    evaluate(
        out / "model",
        plugins="cfeqa",
        options={"cfeqa.form": "rotated"},
        calibrate=recipe["train"],
        max_length=64,
        out=tmp_path,
    )
    assert texts(tmp_path) == tiny.predictions(tmp_path) == tiny.predictions(out)


def test_calibrating_again_keeps_the_state_of_training_plugins(finished, recipe, evaluate, tmp_path):
    result = evaluate(finished[0], calibrate=recipe["eval"], out=tmp_path)
    before, after = tiny.weights(finished[0]), tiny.weights(tmp_path)
    assert [name for name in before if not torch.equal(before[name], after[name])] == ["cfeqa/mean"]
    assert result["config"]["plugins"] == ["cfeqa", "lm"]
    assert result["saw_eval_inputs"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plugins": "bp"}, "'bp' acts in training"),
        ({"options": {"lm.bias": "log"}}, "lm.bias acts in training"),
        ({"options": {"cfeqa.space": "embeddings"}}, "not calibrated.*`calibrate`"),
        ({"plugins": "none", "calibrate": "demo:train"}, "`calibrate` would go unused"),
        ({"sweep": "cfeqa.samples=1,2"}, "cannot be swept"),
        ({"sweep": "cfeqa.alpha=1:0:0"}, "`sweep` takes"),
        ({"eval": []}, "Pass `eval`"),
    ],
)
def test_evaluate_refuses_what_would_not_take_effect(finished, evaluate, settings, message):
    with pytest.raises(DebiasQAError, match=message):
        evaluate(finished[0], **settings)


def test_a_run_whose_inference_plugin_is_missing_says_so(finished, install):
    bare = texts(finished[0], plugins="none")
    install().clear()
    with pytest.raises(DebiasQAError, match=r"answers with plugin 'cfeqa' from debiasqa.*`plugins='none'`"):
        Answerer(finished[0])
    assert texts(finished[0], plugins="none") == bare


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("result.json", '{"format_version": 99}', "format 99.*Upgrade"),
        ("result.json", '{"format_version": 1}', "result.json is damaged"),
        ("result.json", "{", "result.json is damaged"),
        ("result.json", None, "has lost its result.json.*--resume"),
        ("plugins.safetensors", "junk", "plugins.safetensors is missing or damaged"),
        ("model/model.safetensors", "junk", "model.safetensors is missing or damaged"),
        ("config.json", "junk", "Cannot load the model"),
        ("tokenizer.json", None, "no tokenizer files"),
    ],
)
def test_a_damaged_run_is_named(finished, tmp_path, file, content, message):
    """The last two cases are of the model's folder alone, which has no checksums."""
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    copy = copy if (copy / file).exists() else copy / "model"
    (copy / file).unlink()
    if content:
        (copy / file).write_text(content)
    with pytest.raises(DebiasQAError, match=message):
        Answerer(copy)


def test_an_unfinished_run_says_how_to_go_on():
    with pytest.raises(DebiasQAError, match="is unfinished"):
        Answerer(Path(__file__).parents[1] / "stored/format-1/stopped")


def test_a_half_precision_encoder_can_be_trained_but_not_asked(recipe, tmp_path):
    BertModel(tiny.model().config).half().save_pretrained(tmp_path / "encoder")
    tiny.tokenizer().save_pretrained(tmp_path / "encoder")
    with pytest.raises(DebiasQAError, match="no trained span head"):
        Answerer(tmp_path / "encoder")
    debiasqa.run(out=tmp_path / "run", epochs=1, **recipe | {"model": tmp_path / "encoder"})
    assert {tensor.dtype for tensor in tiny.weights(tmp_path / "run").values()} == {torch.float32}


def test_predict_gives_ranked_spans_with_offsets_into_a_long_passage(finished):
    context = "  Öak\r\nelm 😀 ash.  " * 80
    [answer] = debiasqa.predict(finished[0], question="what oak?", context=context, n_best=5)["answers"]
    spans = answer["n_best"]
    assert {key: answer[key] for key in spans[0]} == spans[0]
    assert [span["text"] for span in spans] == [
        context[span["start"] : span["end"]].strip() for span in spans
    ]
    assert [span["score"] for span in spans] == sorted((span["score"] for span in spans), reverse=True)
    assert len({(span["start"], span["end"]) for span in spans}) == 5


def test_predict_reads_rows_without_answers(finished, tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps([{"id": e.id, "question": e.question, "context": e.context} for e in TEST]))
    answers = debiasqa.predict(finished[0], input=path, device="cpu")["answers"]
    assert {answer["id"]: answer["text"] for answer in answers} == tiny.predictions(finished[0])


def test_the_answerer_checks_what_it_is_given(finished):
    answerer = Answerer(finished[0])
    assert answerer.answer_many([]) == []
    with pytest.raises(DebiasQAError, match="context of item 0 must be some text"):
        answerer.answer("what?", " ")
    with pytest.raises(DebiasQAError, match="Item 0 is not a"):
        answerer.answer_many([{"question": "what?", "context": "oak"}])


def test_audit_asks_a_run_in_each_position(finished, tmp_path):
    data = tiny.write_rows(tmp_path / "data.jsonl", tiny.examples(60, seed=3))
    found = debiasqa.audit(data, model=finished[0], report=tmp_path / "report.html")
    assert found["model"]["name"] == str(finished[0])
    assert "<mark" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_squad_2_learns_to_abstain_at_a_threshold_from_held_out_passages(recipe, evaluate, tmp_path):
    train = tiny.write_rows(tmp_path / "train.jsonl", tiny.examples(200, seed=3, unanswerable=0.5))
    asked = tiny.examples(30, seed=4, unanswerable=0.5)
    test, out = tiny.write_rows(tmp_path / "test.jsonl", asked), tmp_path / "run"
    given = {"train": train, "eval": test, "lr": 0.01, "options": {"cfeqa.form": "rotated"}}
    result = debiasqa.run(plugins="lm,cfeqa", out=out, **recipe | given)
    assert (result["data"]["train"]["questions"], result["data"]["threshold"]["questions"]) == (180, 20)
    bare = result["without_inference_plugins"]
    assert bare["scores"]["test"]["unanswerable"]["em"] > 90
    assert bare["null_threshold"] != result["null_threshold"]

    assert evaluate(out, eval=test)["scores"] == result["scores"]
    assert evaluate(out, eval=test, plugins="none")["scores"] == bare["scores"]
    assert evaluate(out, eval=test, null_threshold=1e6)["scores"]["test"]["unanswerable"]["em"] == 0
    assert evaluate(out / "model", eval=test, plugins="none")["null_threshold"] == 0
    answers = debiasqa.predict(out, input=test, device="cpu")["answers"]
    assert {answer["id"]: answer["text"] for answer in answers} == tiny.predictions(out)
    calibrated = evaluate(out / "model", eval=test, calibrate=train, plugins="none")
    assert calibrated["scores"]["test"]["unanswerable"]["em"] > 90


def test_a_run_keeps_its_language(recipe, evaluate, tmp_path):
    result = debiasqa.run(out=tmp_path, language="de", epochs=1, **recipe)
    assert evaluate(tmp_path)["scorer"] == result["scorer"] != evaluate(tmp_path, language="en")["scorer"]
