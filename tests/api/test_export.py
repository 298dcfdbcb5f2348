import shutil
import subprocess
import sys

import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError
from tests import tiny
from tests.helpers import ITEMS, roughly, with_hook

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
    assert export == (*source[:2], roughly(source[2]))
    assert not any(str(exported[0].parent).encode() in file.read_bytes() for file in exported[1].iterdir())


@pytest.mark.processes
def test_answering_from_it_does_not_import_torch(exported):
    script = """
import sys, debiasqa
print(debiasqa.predict(sys.argv[1], question="what?", context="oak")["answers"][0]["n_best"][0]["text"])
print(debiasqa.pipeline(model=sys.argv[1])("what?", "elm")["answer"])
print({"torch", "transformers"} & set(sys.modules))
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


def test_int8_is_close_and_no_answer_depends_on_its_neighbours(finished, tmp_path):
    assert 1e-4 < debiasqa.export(finished[0], out=tmp_path, int8=True)["logit_error"] < 0.1
    answerer = Answerer(tmp_path)
    assert [a.logit for a in answerer.answer_many(PAIRS)] == [answerer.answer(*pair).logit for pair in PAIRS]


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
    with pytest.raises(DebiasQAError, match=r"need onnxruntime.*\[onnx\]"):
        Answerer(exported[1])
