"""Each entry point gives on a GPU what it gives on a CPU. The cases for the CPU rehearse those for CUDA."""

import json

import pytest
import torch
from transformers import Trainer, TrainingArguments

import debiasqa
from debiasqa import Answerer
from tests import tiny

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]),
]

# The last passage takes several windows.
PAIRS = [(e.question, e.context) for e in tiny.examples(9, seed=4)] + [("what?", "Oak elm ash. Fig. " * 20)]


def assert_same_answers(got, wanted):
    assert [(answer.start, answer.end) for answer in got] == [(answer.start, answer.end) for answer in wanted]
    assert [answer.score for answer in got] == pytest.approx([answer.score for answer in wanted], rel=1e-4)


@pytest.mark.parametrize("plugins", [None, "reread"])
def test_an_answerer(finished, device, plugins):
    there = Answerer(finished[0], plugins=plugins, device=device, precision="fp32")
    here = Answerer(finished[0], plugins=plugins, device="cpu")
    assert_same_answers(there.answer_many(PAIRS), here.answer_many(PAIRS))


def test_a_pipeline(finished, device):
    items = [{"question": question, "context": context} for question, context in PAIRS]
    there = debiasqa.pipeline(model=finished[0], device=device, dtype=torch.float32)
    here = debiasqa.pipeline(model=finished[0], device="cpu")
    assert there.device.type == device
    for got, wanted in zip(there(items), here(items), strict=True):
        assert got == wanted | {"score": pytest.approx(wanted["score"], rel=1e-4)}


def test_an_audit(finished, recipe, device):
    there = debiasqa.audit(recipe["train"], model=finished[0], device=device, precision="fp32")
    here = debiasqa.audit(recipe["train"], model=finished[0], device="cpu")
    assert there["model"]["f1"] == here["model"]["f1"]


def test_an_export_of_a_run(recipe, tmp_path, device):
    debiasqa.run(plugins="lm,cfeqa", out=tmp_path / "run", **recipe | {"device": device})
    debiasqa.export(tmp_path / "run", out=tmp_path / "export")
    source = Answerer(tmp_path / "run", device=device, precision="fp32")
    assert_same_answers(Answerer(tmp_path / "export").answer_many(PAIRS), source.answer_many(PAIRS))


@pytest.mark.parametrize(
    "method",
    [
        {"plugins": "confreg"},
        {"plugins": "groupdro", "micro_batch_size": 2},
        {"plugins": "rotate,reread", "validation_steps": 2},
    ],
    ids=["a teacher", "micro-batches", "validation"],
)
def test_a_run(recipe, tmp_path, device, method):
    settings = recipe | method | {"model": tiny.save_model(tmp_path / "start", dropout=False)}
    there = debiasqa.run(out=tmp_path / "there", precision="fp32", **settings | {"device": device})
    here = debiasqa.run(out=tmp_path / "here", **settings)
    assert there["device"].startswith(device)
    assert there["training"]["loss"][-1] == pytest.approx(here["training"]["loss"][-1], rel=2e-5)
    assert tiny.predictions(tmp_path / "there") == tiny.predictions(tmp_path / "here")


def test_a_suite(write_suite, tmp_path, device):
    suite = write_suite('[grids.main]\nmethods = ["lm", "lm,cfeqa"]\neval = ["dev"]')
    debiasqa.bench(suite, out=tmp_path, device=device)
    results = [json.loads(file.read_text()) for file in tmp_path.glob("dev/*/*/result.json")]
    assert [result["device"].split()[0] for result in results] == [device, device]


def loss_under_the_trainer(recipe, folder, device, bf16):
    """Train a wrapped model with the Trainer, save it as a run, and return its mean loss."""
    model = tiny.model(dropout=False)
    wrapped = debiasqa.wrap(
        model, tiny.tokenizer(), train=recipe["train"], plugins="lm,groupdro,cfeqa", max_length=64
    )
    arguments = TrainingArguments(
        folder / "trainer", use_cpu=device == "cpu", bf16=bf16, report_to=[], disable_tqdm=True
    )
    trainer = Trainer(
        wrapped.model, arguments, wrapped.collator, wrapped.dataset, callbacks=[wrapped.callback]
    )
    loss = trainer.train().training_loss
    assert model.device.type == device
    wrapped.save(folder / "run", eval=recipe["eval"])
    assert torch.equal(tiny.weights(folder / "run")["qa_outputs.weight"], model.qa_outputs.weight.cpu())
    return loss


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-3), (True, 0.03)])
def test_the_trainer(recipe, tmp_path, device, bf16, tolerance):
    there = loss_under_the_trainer(recipe, tmp_path / "there", device, bf16)
    here = loss_under_the_trainer(recipe, tmp_path / "here", "cpu", bf16=False)
    assert there == pytest.approx(here, rel=tolerance)
