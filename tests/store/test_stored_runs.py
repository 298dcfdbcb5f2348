"""Run folders as the first release wrote them: one finished, and the same stopped after step 6 of 10."""

import json
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa._training.losses import LossLog
from tests import tiny
from tests.helpers import with_keys_of


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The finished run's result. The runs name their model and data relative to their common folder."""
    source = Path(__file__).parents[1] / "stored/format-1"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "stored"))
    return json.loads(Path("finished/result.json").read_text())


def test_a_finished_run_answers_as_it_did(stored):
    result = debiasqa.evaluate("finished", eval="test.jsonl", out="again", device="cpu")
    assert tiny.predictions(Path("again")) == tiny.predictions(Path("finished"))
    assert with_keys_of(stored["scores"], result["scores"]) == stored["scores"]


def test_a_stopped_run_goes_on_from_its_checkpoint(stored, monkeypatch):
    steps, record = [], LossLog.record
    monkeypatch.setattr(LossLog, "record", lambda *args: steps.append(args[1]) or record(*args))
    result = debiasqa.run(out="stopped", resume=True)
    assert steps == [7, 8, 9, 10]
    assert result["training"]["loss"][-1] == pytest.approx(stored["training"]["loss"][-1], rel=1e-4)


def test_an_option_that_came_later_had_its_default(stored):
    config = json.loads(Path("stopped/run.json").read_text())["config"]
    config["options"] |= {"lm.shortcut": "overlap"}
    with pytest.raises(debiasqa.DebiasQAError, match=r"lm\.shortcut was 'position', and is now 'overlap'"):
        debiasqa.run(out="stopped", resume=True, **config)
