import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import debiasqa
from debiasqa import DebiasQAError, hookimpl
from debiasqa._data.corpus import load
from debiasqa._data.sources import DEMO
from debiasqa._store.migrate import FORMAT_VERSION
from debiasqa._store.settings import RunSettings
from debiasqa._training.loop import schedule
from debiasqa._windows.batching import training_batches
from tests import tiny


def test_a_run_leaves_a_plain_model_predictions_and_a_result(finished, recipe):
    out, result = finished
    assert json.loads((out / "result.json").read_text()) == result
    assert not (out / "checkpoint.safetensors").exists()
    inputs = AutoTokenizer.from_pretrained(out / "model")("what?", "oak elm", return_tensors="pt")
    assert AutoModelForQuestionAnswering.from_pretrained(out / "model")(**inputs).start_logits.shape == (1, 7)
    assert debiasqa.score(recipe["eval"], out / "predictions" / "test.json")["scores"] == result["scores"]
    assert (result["format_version"], result["seed"], result["precision"]) == (FORMAT_VERSION, 0, "fp32")
    assert (result["training"]["steps"], result["data"]["train"]["questions"]) == (10, 25)
    assert result["config"]["options"]["cfeqa.alpha"] == 2
    assert not result["saw_eval_inputs"]


def test_the_seed_decides_the_result_and_the_order_of_plugins_does_not(finished, recipe, tmp_path):
    debiasqa.run(plugins="cfeqa,lm", options={"cfeqa.form": "rotated"}, out=tmp_path / "same", **recipe)
    torch.testing.assert_close(tiny.weights(tmp_path / "same"), tiny.weights(finished[0]), atol=0, rtol=0)
    other = debiasqa.run(plugins="lm,cfeqa", out=tmp_path / "other", seed=1, **recipe)
    assert other["training"]["loss"] != finished[1]["training"]["loss"]
    assert other["data"] == finished[1]["data"]


@pytest.mark.parametrize("space", ["logits", "embeddings"])
@pytest.mark.parametrize("trained_with", ["", "rp", "er", "bp", "lm", "rp,er,lm"])
@pytest.mark.slow
def test_cfeqa_composes_with_anything_and_alpha_zero_is_no_cfeqa(recipe, tmp_path, trained_with, space):
    recipe = recipe | {"epochs": 1, "max_train": 12}
    plain = debiasqa.run(plugins=trained_with, out=tmp_path / "plain", **recipe)
    options = {"cfeqa.alpha": 0, "cfeqa.space": space}
    zero = debiasqa.run(plugins=f"{trained_with},cfeqa", options=options, out=tmp_path / "zero", **recipe)
    assert tiny.predictions(tmp_path / "zero") == tiny.predictions(tmp_path / "plain")
    assert zero["without_inference_plugins"]["scores"] == plain["scores"]
    assert plain["without_inference_plugins"] is None


def test_training_equals_a_plain_loop_around_the_transformers_loss(tmp_path):
    """Windows of one length, so that transformers' unmasked padding plays no part."""
    examples = [tiny.example(f"oak {word} fir. Bay", word, id=word) for word in tiny.WORDS[1:6]]
    data = tiny.write_rows(tmp_path / "data.jsonl", examples)
    start = tiny.save_model(tmp_path / "start", dropout=False)
    settings = {"batch_size": 3, "lr": 0.01, "warmup": 0.25, "max_grad_norm": 0.5, "device": "cpu"}
    debiasqa.run(model=start, train=data, eval=data, out=tmp_path / "run", **settings)

    model = tiny.model(dropout=False)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    batches = [batch for epoch in (0, 1) for batch in training_batches(np.full(5, 10), 3, 0, epoch)]
    for batch, factor in zip(batches, [0, 1, 2 / 3, 1 / 3], strict=True):
        inputs = tiny.tokenizer()(
            ["what?"] * len(batch), [examples[i].context for i in batch], return_tensors="pt"
        )
        gold = torch.full((len(batch),), 5)
        model(**inputs, start_positions=gold, end_positions=gold).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.param_groups[0]["lr"] = 0.01 * factor
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(
        tiny.weights(tmp_path / "run")["qa_outputs.weight"], model.qa_outputs.weight, atol=1e-4, rtol=0
    )


def test_the_schedule_without_warm_up_falls_in_a_line():
    assert [schedule(step, 4, 0) for step in range(4)] == [1, 0.75, 0.5, 0.25]


def test_micro_batches_add_up_to_the_batch(recipe, tmp_path):
    recipe = recipe | {"model": tiny.save_model(tmp_path / "start", dropout=False), "plugins": "lm,er"}
    whole = debiasqa.run(out=tmp_path / "whole", **recipe)
    parts = debiasqa.run(out=tmp_path / "parts", micro_batch_size=4, **recipe)
    assert parts["training"]["loss"][-1] == pytest.approx(whole["training"]["loss"][-1], rel=1e-5)


@pytest.mark.parametrize(
    ("device", "precision", "compiled"),
    [
        ("cpu", "bf16", False),
        ("cpu", "fp16", False),
        pytest.param("cuda", "auto", False, marks=pytest.mark.cuda),
        pytest.param("cuda", "fp16", False, marks=pytest.mark.cuda),
        pytest.param("cuda", "auto", True, marks=pytest.mark.cuda),
    ],
)
@pytest.mark.slow
def test_mixed_precision_trains_like_float32(recipe, tmp_path, device, precision, compiled):
    recipe = recipe | {"model": tiny.save_model(tmp_path / "start", dropout=False), "plugins": "lm,cfeqa"}
    full = debiasqa.run(out=tmp_path / "full", **recipe)
    half = debiasqa.run(
        out=tmp_path / "half", precision=precision, compile=compiled, **recipe | {"device": device}
    )
    assert half["precision"] != "fp32"
    assert half["training"]["loss"][-1] == pytest.approx(full["training"]["loss"][-1], rel=0.05)
    assert {tensor.dtype for tensor in tiny.weights(tmp_path / "half").values()} == {torch.float32}


@pytest.mark.slow
def test_compiling_changes_neither_training_nor_the_saved_names(recipe, tmp_path, monkeypatch):
    """With the backend that traces the graph but needs no C++ compiler."""
    compile_ = torch.compile
    calls = []
    monkeypatch.setattr(
        torch, "compile", lambda f, **kw: calls.append(f) or compile_(f, **kw, backend="eager")
    )
    recipe = recipe | {
        "model": tiny.save_model(tmp_path / "start", dropout=False),
        "plugins": "rp,lm",
        "epochs": 1,
    }
    debiasqa.run(out=tmp_path / "plain", **recipe)
    debiasqa.run(out=tmp_path / "compiled", compile=True, **recipe)
    assert len(calls) == 2
    torch.testing.assert_close(tiny.weights(tmp_path / "compiled"), tiny.weights(tmp_path / "plain"))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda logits: logits[:, 0, 0] * torch.nan, r"step 1: the loss term 'mine.bad' is nan\. "),
        (lambda logits: (logits[:, 0, 0] * 0).sqrt(), "step 1: the gradient of the loss is nan"),
    ],
)
def test_a_loss_that_is_not_finite_stops_the_run_and_frees_the_folder(
    install, recipe, tmp_path, term, message
):
    install(
        mine=type("Bad", (debiasqa.Plugin,), {"loss": hookimpl(lambda self, logits: {"bad": term(logits)})})
    )
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.run(plugins="mine", out=tmp_path, **recipe)
    assert debiasqa.run(out=tmp_path, epochs=1, **recipe)["training"]["steps"] == 5


def test_without_eval_whole_passages_are_held_out_before_the_filter(recipe, tmp_path, caplog):
    result = debiasqa.run(out=tmp_path, answer_sentence=1, **recipe | {"eval": None})
    first = sum(example.training_position == "1" for example in tiny.examples(25, seed=1))
    held = result["scores"]["train-held-out"]
    assert held["all"]["n"] == 2
    assert result["data"]["train"]["questions"] == first - held["first"]["n"]
    assert "training also uses" not in caplog.text


def test_an_answer_of_unknown_place_is_refused_for_training(recipe, tmp_path):
    rows = [{"id": "twice", "answer": "oak"}, {"id": "once", "answer": "elm"}]
    path = tmp_path / "rows.json"
    path.write_text(json.dumps([row | {"context": "oak elm oak", "question": "what?"} for row in rows]))
    with pytest.raises(DebiasQAError, match=r"\(twice\).*`skip_invalid=True`"):
        debiasqa.run(out=tmp_path / "run", **recipe | {"train": path})
    result = debiasqa.run(out=tmp_path / "run", skip_invalid=True, **recipe | {"train": path})
    assert list(result["data"]["train"]["skipped"]) == ["twice"]


def test_settings_are_layered_as_preset_then_file_then_flags(tmp_path):
    file = tmp_path / "run.toml"
    file.write_text('preset = "small"\nlr = 0.5\nepochs = 7\n[options.cfeqa]\nalpha = 1\nsamples = 9\n')
    settings = RunSettings.resolve(file, {"epochs": 3, "seed": None, "options": {"cfeqa.alpha": "4"}})
    assert (settings.max_train, settings.lr, settings.epochs, settings.seed) == (1500, 0.5, 3, 0)
    assert settings.options == {"cfeqa.alpha": "4", "cfeqa.samples": 9}
    assert settings.eval == ["rajpurkar/squad:validation"]
    assert RunSettings.resolve(None, {"preset": "small", "train": "mine.json"}).eval == []
    assert RunSettings.resolve(None, {}).eval == ["demo:test"]


def test_the_paper_preset_uses_the_authors_forms_and_is_marked(recipe, tmp_path):
    result = debiasqa.run(preset="paper", plugins="lm,cfeqa", out=tmp_path, **recipe)
    assert (result["config"]["options"]["cfeqa.source"], result["config"]["warmup"]) == ("eval", 0)
    assert result["saw_eval_inputs"]


def test_the_demo_trains_on_first_sentences_and_tests_on_other_passages():
    train, test = (load(path) for path in DEMO.values())
    assert train.repaired == test.repaired == 0
    assert {example.training_position for example in train.examples} == {"1"}
    assert {example.position for example in test.examples} == {"1", "2", "3", "4", "5+"}
    assert not {example.context for example in train.examples} & {
        example.context for example in test.examples
    }
