"""A teacher that is trained with plugins."""

import pytest
import torch

import debiasqa
from debiasqa import Calibration, DebiasQAError, Plugin, PluginOptions, Tuning, hookimpl
from debiasqa._training.losses import LossLog
from debiasqa._training.resume import ResumeState
from debiasqa.testing import check_plugin
from tests import tiny


def student(*requests):
    """Make a plugin that learns from the last of these teachers, and keeps the losses of each."""

    class Student(Plugin):
        losses = []  # noqa: RUF012

        @hookimpl
        def prepare(self, run):
            for request in requests:
                self._teacher = run.teacher(**request)
                self.losses.append(self._teacher.losses)

        @hookimpl
        def targets(self, targets, ctx):
            return targets.with_distribution(self._teacher(ctx).softmax(-1))

    return Student


@pytest.mark.parametrize(
    "asked",
    [{"plugins": "lm"}, {"plugins": ["rotate", "lm"], "options": {"lm.bias": "log"}, "seed": 5, "epochs": 1}],
    ids=str,
)
def test_it_is_the_model_of_a_run_with_those_plugins_and_that_seed(recipe, tmp_path, asked):
    # An encoder without a span head, so that the head's random start counts too.
    tiny.model().bert.save_pretrained(tmp_path / "encoder")
    tiny.tokenizer().save_pretrained(tmp_path / "encoder")
    settings = recipe | {"model": tmp_path / "encoder", "seed": 3}
    debiasqa.run(out=tmp_path / "alone", **settings | asked)
    plugin = student({}, {"plugins": "none"}, {"model": str(tmp_path / "alone")}, asked)
    debiasqa.run(plugins=[plugin], out=tmp_path / "student", **settings)
    plain, none, alone, trained = plugin.losses
    assert trained == alone
    assert none == plain != pytest.approx(trained, abs=1e-4)


def test_teachers_that_differ_in_an_option_are_kept_apart(recipe, tmp_path):
    plugin = student({"plugins": "lm"}, {"plugins": "lm", "options": {"lm.bias": "log"}}, {"plugins": ["lm"]})
    debiasqa.run(plugins=[plugin, "lm"], options={"lm.bias": "log"}, epochs=1, out=tmp_path, **recipe)
    default, with_option, again = plugin.losses
    assert again == default != pytest.approx(with_option, abs=1e-4)


@pytest.mark.parametrize(("saves", "steps_left"), [(1, 16), (4, 6)], ids=["in the teacher", "in the student"])
@pytest.mark.parametrize("is_bundled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_resuming_repeats_no_step(recipe, tmp_path, monkeypatch, is_bundled, saves, steps_left):
    plugin = "confreg" if is_bundled else student({"plugins": "lm"})
    settings = recipe | {"plugins": [plugin], "checkpoint_steps": 4}
    debiasqa.run(out=tmp_path / "whole", **settings)
    save, left = ResumeState.save, iter(range(saves - 1, -1, -1))

    def save_and_stop(*arguments):
        save(*arguments)
        if not next(left):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ResumeState, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            debiasqa.run(out=tmp_path / "cut", **settings)
    steps, record = [], LossLog.record
    monkeypatch.setattr(LossLog, "record", lambda *args: steps.append(args[1]) or record(*args))
    repeated = {} if is_bundled else settings  # A folder cannot hold a class.
    debiasqa.run(out=tmp_path / "cut", resume=True, **repeated)
    assert len(steps) == steps_left
    cut, whole = (tiny.weights(tmp_path / name) for name in ("cut", "whole"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0)


class Itself(Plugin):
    @hookimpl
    def prepare(self, run):
        run.teacher(plugins=[Itself])


class Calibrated(Plugin):
    def calibration(self):
        return Calibration()

    @hookimpl
    def logits(self):
        pass

    @hookimpl
    def calibrate(self):
        pass

    @hookimpl
    def calibrated(self):
        pass


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"plugins": "reread"}, "'reread', which acts only in prediction"),
        ({"plugins": "lm,cfeqa"}, "'cfeqa', which acts only in prediction"),
        ({"plugins": [Calibrated]}, "must be calibrated after training"),
        ({"plugins": "confreg"}, "'confreg': that asks for another teacher"),
        ({"plugins": [Itself]}, "'itself': that asks for another teacher"),
        ({"plugins": "bp,lm"}, "cannot be combined"),
        ({"plugins": "lmm"}, "No plugin named 'lmm'"),
        ({"options": {"lm.bias": "log"}}, "not among the plugins"),
        ({"plugins": "lm", "model": "runs/x"}, "trained already"),
        ({"epoch": 1}, "no setting 'epoch'"),
        ({"lr": -1}, "lr"),
    ],
    ids=str,
)
def test_the_check_refuses_what_a_run_refuses(recipe, tmp_path, asked, message):
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.run(plugins=[student(asked)], out=tmp_path, **recipe)
    with pytest.raises(AssertionError, match=message):
        check_plugin(student(asked), "outputs")


def test_the_check_passes_what_a_run_takes(recipe, tmp_path):
    with_named_teacher = {"plugins": "confreg", "options": {"confreg.teacher": recipe["model"]}}
    plugin = student(with_named_teacher, {"plugins": "lm"})
    assert debiasqa.run(plugins=[plugin], epochs=1, out=tmp_path, **recipe)["training"]["steps"] == 5
    check_plugin(plugin)


def test_a_tuning_that_never_ends_is_named_as_the_cause():
    class Endless(Plugin):
        class Options(PluginOptions):
            alpha: float = 0

        def tuning(self):
            return Tuning(option="alpha", values=[0, 1])

        @hookimpl
        def inference(self, logits):
            return logits

    with pytest.raises(DebiasQAError, match=r"still asks to tune alpha.*tuning\(\) return None"):
        check_plugin(Endless)
