"""Kills, signals, full disks and rivals for the folder."""

import multiprocessing
import os
import resource
import signal

import pytest
import torch

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._store.folder import RunFolder
from tests import tiny
from tests.helpers import FORWARD, after_call


@pytest.fixture(scope="module")
def settings(recipe):
    """Ten steps in two epochs, of up to three micro-batches each, with every source of randomness."""
    return recipe | {"plugins": "rotate,rp,lm,cfeqa", "micro_batch_size": 2, "checkpoint_steps": 2}


@pytest.fixture(scope="module")
def uninterrupted(settings, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    return out, debiasqa.run(out=out, **settings)


def assert_resumes_to(uninterrupted, out, **settings):
    result = debiasqa.run(out=out, resume=True, **settings)
    assert tiny.predictions(out) == tiny.predictions(uninterrupted[0])
    torch.testing.assert_close(tiny.weights(out), tiny.weights(uninterrupted[0]), atol=0, rtol=0)
    assert result["training"] == uninterrupted[1]["training"]
    assert not list(out.rglob(".partial*"))


def run_until_killed(target, number, out, settings):
    after_call(setattr, target, number, lambda: os.kill(os.getpid(), signal.SIGKILL))
    debiasqa.run(out=out, resume=True, **settings)


@pytest.mark.processes
@pytest.mark.parametrize(
    "kills",
    [
        pytest.param([(FORWARD, 2)], id="before the first checkpoint"),
        pytest.param(
            [("torch:Tensor.backward", 11), ("torch:Tensor.backward", 11)], id="twice while accumulating"
        ),
        pytest.param([("debiasqa._model.tensors:save_file", 3)], id="during a save"),
        pytest.param([("debiasqa._windows.network:span_scores", 1)], id="while evaluating"),
        pytest.param([("debiasqa._store.folder:write_json", 2)], id="just before the result"),
    ],
)
def test_a_killed_run_resumes_to_the_same_model(uninterrupted, settings, tmp_path, kills):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "debiasqa._api.run", "transformers.models.bert.modeling_bert"])
    for target, number in kills:
        process = context.Process(target=run_until_killed, args=(target, number, tmp_path, settings))
        process.start()
        process.join(300)
        assert process.exitcode == -signal.SIGKILL
    assert not (tmp_path / "result.json").exists()
    assert_resumes_to(uninterrupted, tmp_path, **settings)


def interrupt(monkeypatch, out, settings, number=signal.SIGTERM):
    with monkeypatch.context() as patch:
        after_call(patch.setattr, FORWARD, 7, lambda: signal.raise_signal(number))
        with pytest.raises(KeyboardInterrupt, match=r"saved after step 3 of 10.*--resume"):
            debiasqa.run(out=out, **settings)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_saves_the_step_and_a_bare_resume_goes_on(
    uninterrupted, settings, tmp_path, monkeypatch, number
):
    handler = signal.getsignal(number)
    interrupt(monkeypatch, tmp_path, settings, number)
    assert signal.getsignal(number) is handler
    forwards = []
    after_call(monkeypatch.setattr, FORWARD, 20, lambda: forwards.append("started again"))
    assert_resumes_to(uninterrupted, tmp_path)
    assert not forwards


@pytest.mark.slow
def test_the_loss_scale_of_fp16_resumes_too(settings, tmp_path, monkeypatch):
    settings = settings | {"precision": "fp16"}
    whole = tmp_path / "whole", debiasqa.run(out=tmp_path / "whole", **settings)
    interrupt(monkeypatch, tmp_path / "parts", settings)
    assert_resumes_to(whole, tmp_path / "parts")


def test_a_failed_write_leaves_the_last_checkpoint_usable(uninterrupted, settings, tmp_path, monkeypatch):
    interrupt(monkeypatch, tmp_path, settings)
    checkpoint = (tmp_path / "checkpoint.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # A limit on file size fails a write part of the way through, as a full disk does.
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(checkpoint) // 2, limits[1]))
    try:
        with pytest.raises(DebiasQAError, match=r"Cannot write .*checkpoint.*free space"):
            debiasqa.run(out=tmp_path, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == checkpoint
    assert_resumes_to(uninterrupted, tmp_path)


def test_checkpoints_also_come_by_the_clock(recipe, tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(
        "debiasqa._training.resume.ResumeState.save", lambda *args: steps.append(args[-1].step)
    )
    debiasqa.run(out=tmp_path, checkpoint_minutes=1e-12, epochs=1, **recipe)
    assert steps == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": 0.5}, "`lr` was 0.001, and is now 0.5"),
        ({"options": {"lm.bias": "log"}}, "lm.bias was 'prob', and is now 'log'"),
        ({"train": "demo:train"}, "`train` was '25 questions with hash"),
    ],
)
def test_resume_names_what_changed(uninterrupted, settings, change, message):
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.run(out=uninterrupted[0], resume=True, **settings | change)


def test_a_finished_run_is_returned_but_never_overwritten(uninterrupted, settings):
    out, result = uninterrupted
    assert debiasqa.run(out=out, resume=True, **settings | {"micro_batch_size": 1}) == result
    with pytest.raises(DebiasQAError, match="already holds a run"):
        debiasqa.run(out=out, **settings)
    with pytest.raises(DebiasQAError, match="already holds a run"):
        debiasqa.evaluate(out, eval=settings["eval"], out=out)


def test_a_users_own_model_folder_is_not_replaced(settings, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(DebiasQAError, match="already holds model"):
        debiasqa.run(out=tmp_path, resume=True, **settings)


def test_two_runs_cannot_write_one_folder(settings, tmp_path):
    with (
        RunFolder(tmp_path).claimed(),
        pytest.raises(DebiasQAError, match="Another run is writing"),
    ):
        debiasqa.run(out=tmp_path, resume=True, **settings)
