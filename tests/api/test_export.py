import shutil
import subprocess
import sys

import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._readers.onnx.network import Session
from tests import tiny
from tests.helpers import ITEMS, with_hook
from tests.readers.test_thresholds import SHORT, save_abstaining, texts

pytestmark = pytest.mark.slow

PAIRS = [(e.question, e.context) for e in tiny.examples(9, seed=4)] + [("what?", "oak elm. " * 60)]


@pytest.fixture(scope="module")
def exported(invoke, finished, recipe, tmp_path_factory):
    """A run with cfeqa, a null threshold and a confidence, and its export."""
    folder = tmp_path_factory.mktemp("export")
    source, out = folder / "source", folder / "onnx"
    debiasqa.evaluate(
        finished[0], eval=recipe["eval"], fit_confidence=recipe["train"], null_threshold=-2, out=source
    )
    assert invoke("export", source, "--out", out).exit_code == 0
    return source, out


def same_answers(*models):
    ours, theirs = (Answerer(model, device="cpu").answer_many(PAIRS) for model in models)
    assert [(a.start, a.end) for a in ours] == [(a.start, a.end) for a in theirs]
    for field in ("score", "confidence"):
        assert [getattr(a, field) for a in ours] == pytest.approx(
            [getattr(a, field) for a in theirs], abs=1e-4
        )


def test_an_export_works_wherever_its_source_does(exported, recipe):
    same_answers(*exported)
    source, export = (
        (
            debiasqa.evaluate(model, eval=recipe["eval"], device="cpu")["scores"],
            debiasqa.audit(recipe["train"], model=model, device="cpu")["model"]["f1"],
            debiasqa.pipeline(model=model, device="cpu")(ITEMS),
        )
        for model in exported
    )
    assert export[:2] == source[:2]
    for ours, theirs in zip(export[2], source[2], strict=True):
        close = {key: pytest.approx(theirs[key], rel=1e-3) for key in ("score", "confidence")}
        assert ours == theirs | close
    assert not any(str(exported[0].parent).encode() in file.read_bytes() for file in exported[1].iterdir())


@pytest.mark.processes
def test_answering_from_it_imports_no_large_library(exported):
    script = """
import sys, debiasqa
print(debiasqa.predict(sys.argv[1], question="what?", context="oak")["answers"][0]["n_best"][0]["text"])
print(debiasqa.pipeline(model=sys.argv[1])("what?", "elm", handle_impossible_answer=False)["answer"])
print({"torch", "transformers", "scipy", "pyarrow"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, exported[1]], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["oak", "elm", "set()"]


@pytest.mark.parametrize("architecture", ["roberta", "distilbert"])
def test_a_plugin_on_embeddings_goes_inside_too(recipe, tmp_path, architecture):
    start, options = tiny.save_model(tmp_path / "start", architecture), {"cfeqa.space": "embeddings"}
    debiasqa.run(
        plugins="cfeqa", options=options, out=tmp_path / "run", epochs=1, **recipe | {"model": start}
    )
    debiasqa.export(tmp_path / "run", out=tmp_path / "onnx")
    same_answers(tmp_path / "run", tmp_path / "onnx")


def test_int8_is_judged_by_its_answers_and_none_depends_on_its_neighbours(finished, recipe, tmp_path):
    document = debiasqa.export(finished[0], out=tmp_path, int8=True, check=recipe["eval"])
    assert 1e-4 < document["logit_error"] < 0.1
    found = document["agreement"]
    assert (found["questions"], found["model_f1"]) == (13, finished[1]["scores"]["test"]["all"]["f1"])
    assert (
        found["export_f1"] == debiasqa.evaluate(tmp_path, eval=recipe["eval"])["scores"]["test"]["all"]["f1"]
    )
    answerer = Answerer(tmp_path)
    assert [a.logit for a in answerer.answer_many(PAIRS)] == [answerer.answer(*pair).logit for pair in PAIRS]


def spiked(layers):
    """A model with one huge, unread activation in these layers, and its own answers as data."""
    model = tiny.model(dropout=False)
    for layer in (model.bert.encoder.layer[number] for number in layers):
        layer.intermediate.dense.bias.data[0], layer.output.dense.weight.data[:, 0] = 1e4, 0
    given = {"tokenizer": tiny.tokenizer()}
    pairs = [(e.question, e.context) for e in tiny.examples(20)]
    answers = Answerer(model, whole_words=False, device="cpu", null_threshold=1e6, **given).answer_many(pairs)
    rows = [
        {"question": question, "context": context, "answer": a.text, "answer_start": a.start}
        for (question, context), a in zip(pairs, answers, strict=True)
    ]
    return given | {"model": model, "check": rows, "int8": True}


def test_the_layer_that_int8_would_spoil_stays_in_float(tmp_path, monkeypatch):
    """Saved as a model over 1.5 GB is, with its weights in a file of their own."""
    save = torch.onnx.ONNXProgram.save
    monkeypatch.setattr(torch.onnx.ONNXProgram, "save", lambda *given: save(*given, external_data=True))
    given = spiked([1])
    document = debiasqa.export(out=tmp_path / "int8", **given)
    assert document["float_layers"] >= 1
    assert document["agreement"]["export_f1"] >= 99
    debiasqa.export(out=tmp_path / "float", **given | {"int8": False})
    small, large = ((tmp_path / name / "model.onnx.data").stat().st_size for name in ("int8", "float"))
    assert small < large
    assert Answerer(tmp_path / "int8", null_threshold=1e6).answer("what?", "oak").text == "oak"

    monkeypatch.setattr("debiasqa._readers.onnx.int8._FLOAT_SHARES", [0])
    with pytest.raises(DebiasQAError, match=r"int8 costs \d+\.\d F1 on 20 questions"):
        debiasqa.export(out=tmp_path / "refused", **given)
    assert not (tmp_path / "refused").exists()


def test_int8_is_not_judged_on_questions_that_could_not_fail_it(tmp_path):
    given = spiked([])
    with pytest.raises(DebiasQAError, match=r"questions of demo-test is \d+\.\d, so they cannot.*`check`"):
        debiasqa.export(out=tmp_path / "demo", **given | {"check": None, "max_eval": 20})
    with pytest.raises(DebiasQAError, match=r"is 0\.0, so they cannot show"):
        debiasqa.export(out=tmp_path / "silent", null_threshold=-1e6, **given)
    assert list(tmp_path.iterdir()) == []


def test_int8_fails_where_it_changes_answers_that_were_wrong_already(tmp_path, monkeypatch):
    monkeypatch.setattr("debiasqa._readers.onnx.int8._FLOAT_SHARES", [0])
    given = spiked([0, 1])
    # Any one word gives the same F1 of 18 on the last question, and none on the others.
    wrong = [
        {"question": row["question"], "context": row["context"], "answers": []} for row in given["check"]
    ]
    oaks = " ".join(["oak"] * 10)
    given["check"] = [*wrong, {"question": "what?", "context": oaks, "answers": [oaks]}]
    with pytest.raises(DebiasQAError, match=r"int8 changes \d+\.\d% of the answers on 21 questions"):
        debiasqa.export(out=tmp_path / "out", null_threshold=1e6, max_answer=1, **given)


def test_a_runs_own_scorer_is_kept_used_and_named_in_the_card(recipe, tmp_path):
    run, out = tmp_path / "run", tmp_path / "onnx"
    result = debiasqa.run(scorer="contains", epochs=1, out=run, **recipe)
    by_default = debiasqa.evaluate(run, eval=recipe["eval"], scorer="squad")["scores"]
    assert by_default != result["scores"]
    document = debiasqa.export(run, out=out, check=recipe["eval"])
    assert document["agreement"]["model_f1"] == result["scores"]["test"]["all"]["f1"]
    again = debiasqa.evaluate(out, eval=recipe["eval"])
    assert (again["scorer"], again["scores"]) == ("contains", result["scores"])
    assert debiasqa.audit(recipe["eval"], model=out)["model"]["scorer"] == "contains"
    assert "| Scorer | `contains` |" in (out / "README.md").read_text()


def test_an_export_of_a_foreign_checkpoint_abstains_as_it_does(tmp_path):
    model = save_abstaining(tmp_path / "model")
    debiasqa.export(model, out=tmp_path / "onnx")
    assert {answer.text == "" for answer in Answerer(tmp_path / "onnx").answer_many(SHORT)} == {True, False}
    assert texts(tmp_path / "onnx") == texts(model)


def test_onnxruntime_keeps_to_the_cpu_mask(exported, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {4, 5, 6}, raising=False)
    session = Session(exported[1] / "model.onnx")._session
    assert session.get_session_options().intra_op_num_threads == 3


@pytest.mark.parametrize(
    "inference",
    [
        lambda self, logits: torch.from_numpy(logits.numpy() * 2),
        lambda self, logits: logits + torch.rand_like(logits),
    ],
    ids=["numpy", "random"],
)
def test_a_plugin_that_cannot_be_exported_is_named(install, finished, tmp_path, inference):
    install(mine=with_hook("inference", inference))
    with pytest.raises(DebiasQAError, match="Plugin 'mine' cannot be exported"):
        debiasqa.export(finished[0], plugins="cfeqa,mine", out=tmp_path / "onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plugins": "none"}, "are fixed"),
        ({"sweep": "cfeqa.alpha=1"}, "are fixed"),
        ({"device": "cuda"}, "on the CPU"),
    ],
)
def test_what_an_export_cannot_change_is_refused(exported, recipe, settings, message):
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.evaluate(exported[1], eval=recipe["eval"], **settings)


def test_damage_a_taken_folder_and_a_missing_extra_are_named(exported, tmp_path, monkeypatch):
    with pytest.raises(DebiasQAError, match="is not empty"):
        debiasqa.export(exported[0], out=exported[0])
    copy = shutil.copytree(exported[1], tmp_path / "copy")
    (copy / "model.onnx").write_bytes(b"cut")
    with pytest.raises(DebiasQAError, match="are damaged"):
        Answerer(copy)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(DebiasQAError, match=r"needs onnxruntime.*\[onnx\]"):
        Answerer(exported[1])
