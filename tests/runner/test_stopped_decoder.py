"""New runs refuse a decoder, but a release took one, and its stopped runs must still finish."""

import pytest
import torch

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._model.pretrained import Pretrained
from tests import tiny
from tests.helpers import stop


def test_a_stopped_run_of_a_decoder_ends_as_an_unbroken_one_does(recipe, tmp_path, monkeypatch):
    Pretrained(tiny.model("gpt2"), tiny.tokenizer(), None).save(tmp_path / "gpt2")
    settings = recipe | {"model": tmp_path / "gpt2"}
    with monkeypatch.context() as as_released:
        as_released.setattr("debiasqa._model.pretrained.refuse_decoder", lambda *_: None)
        whole = debiasqa.run(out=tmp_path / "whole", **settings)
        stop(monkeypatch, out=tmp_path / "stopped", **settings)

    resumed = debiasqa.run(out=tmp_path / "stopped", resume=True)
    assert resumed["scores"] == whole["scores"]
    torch.testing.assert_close(
        tiny.weights(tmp_path / "stopped"), tiny.weights(tmp_path / "whole"), rtol=0, atol=0
    )
    with pytest.raises(DebiasQAError, match="is a decoder"):
        debiasqa.run(out=tmp_path / "new", resume=True, **settings)
