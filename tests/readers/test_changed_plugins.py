"""A third party's plugin whose code is not the one that a run was saved with."""

import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError
from tests import tiny

SOURCE = """
import torch
from debiasqa import Calibration, Plugin, hookimpl

class Mine(Plugin):
    acts_in = "prediction"
    interface = 3

    def calibration(self):
        return Calibration(source="SOURCE")

    @hookimpl
    def setup(self, model):
        self.register_buffer("mean", torch.zeros(()))

    @hookimpl
    def calibrate(self, logits, ctx):
        return {"windows": torch.tensor(float(len(logits)))}

    @hookimpl
    def calibrated(self, totals):
        self.mean.fill_(SIGN)

    @hookimpl
    def inference(self, logits):
        return logits * self.mean * SIGN
"""


def write(path, sign, source):
    """Either sign gives the same answers, unless one calibrates and the other predicts."""
    path.write_text(SOURCE.replace("SIGN", str(sign)).replace("SOURCE", source))
    return f"{path}:Mine"


def test_its_saved_calibration_is_refused_until_it_is_made_again(recipe, tmp_path):
    run, again = tmp_path / "run", tmp_path / "again"
    debiasqa.run(plugins=write(tmp_path / "mine.py", 1, "train"), out=run, epochs=1, **recipe)
    changed = write(tmp_path / "mine.py", -1, "train")
    message = r"the code of plugin 'mine' changed.*--calibrate"
    with pytest.raises(DebiasQAError, match=message):
        Answerer(run, plugins=changed)
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.evaluate(run, plugins=changed, eval=recipe["eval"])
    debiasqa.evaluate(run, plugins=changed, eval=recipe["eval"], calibrate=recipe["train"], out=again)
    assert tiny.predictions(again) == tiny.predictions(run)


def test_one_that_calibrates_on_the_evaluation_set_does_so_again(recipe, tmp_path):
    run, again = tmp_path / "run", tmp_path / "again"
    debiasqa.run(plugins=write(tmp_path / "mine.py", 1, "eval"), out=run, epochs=1, **recipe)
    debiasqa.evaluate(run, plugins=write(tmp_path / "mine.py", -1, "eval"), eval=recipe["eval"], out=again)
    assert tiny.predictions(again) == tiny.predictions(run)
