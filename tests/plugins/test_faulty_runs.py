"""Plugins that go wrong only once a run uses them."""

import sys

import pytest
import torch

import debiasqa
from debiasqa import DebiasQAError, Tuning
from tests.helpers import with_hook


def spoil_the_graph(self, logits):
    return logits.exp().add_(1)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (
            with_hook("inference", lambda self, logits: logits - torch.inf),
            "Every answer.*-inf. Check plugin 'mine'",
        ),
        (with_hook("inference", lambda self, logits: logits * torch.nan), "not finite. Check plugin 'mine'"),
        (with_hook("inference", lambda self: sys.exit(0)), r"'mine' failed in inference\(\): SystemExit"),
        (
            with_hook("inference", lambda self: None, calibration=lambda self: 1 / 0),
            r"failed in calibration\(\)",
        ),
        (with_hook("inference", lambda self: None, tuning=lambda self: 1 / 0), r"failed in tuning\(\)"),
        (with_hook("inference", lambda self: None, tuning=lambda self: "alpha"), "must return a Tuning"),
        (
            with_hook("inference", lambda self: None, tuning=lambda self: Tuning(option="a", values=[])),
            "no value",
        ),
        (with_hook("logits", lambda self, logits: logits.detach()), "plugin 'mine' are detached"),
        (with_hook("logits", spoil_the_graph), "backward pass failed.*plugin 'mine'"),
        (with_hook("loss", lambda self: {"one": torch.tensor(1)}), "int64.*not a float tensor"),
        (with_hook("loss", lambda self: 1), "not a dict of tensors"),
        (
            with_hook(
                "embed", lambda self, embedding: embedding.with_positions(embedding.position_ids + 900)
            ),
            "'mine' gave position ids from 900",
        ),
    ],
)
@pytest.mark.slow
def test_the_plugin_is_named(install, recipe, tmp_path, kind, message):
    install(mine=kind)
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.run(plugins="mine", out=tmp_path, epochs=1, **recipe)
