"""Where the bundled plugins act."""

import pytest

import debiasqa
from debiasqa._plugins.registry import load
from debiasqa_plugins.rp import RandomPosition


@pytest.mark.parametrize("name", ["bp", "confreg", "er", "groupdro", "lm", "reweight", "rotate", "rp"])
def test_a_training_method_is_not_needed_to_answer(name):
    assert load(name).role.acts_in == "training"


def test_a_run_that_recorded_rp_as_acting_in_both_opens(recipe, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RandomPosition, "acts_in", "both")
        # With that role, its hook had to leave prediction alone by itself.
        patch.setattr(RandomPosition, "embed", debiasqa.hookimpl(lambda self: None))
        stored = debiasqa.run(plugins="rp", out=tmp_path, **recipe)
    assert stored["plugins"][0]["acts_in"] == "both"
    assert debiasqa.evaluate(tmp_path, eval=recipe["eval"])["scores"] == stored["scores"]
