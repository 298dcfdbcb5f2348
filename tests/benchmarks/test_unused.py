"""The questions on which defaults are chosen must be new to the models that they judge."""

import json

import pytest
from click.testing import CliRunner

from benchmarks.unused import main
from debiasqa._runner.inputs import draw_training, read
from debiasqa._store.settings import RunSettings


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["small", "base"])
def test_no_run_of_the_preset_trains_on_an_unused_passage(preset, public_data, tmp_path):
    train, out = str(public_data("squad/train-large.json.gz")), tmp_path / "unused.jsonl"
    assert CliRunner().invoke(main, [train, str(out), "--preset", preset]).exit_code == 0
    passages = {json.loads(line)["context"] for line in out.read_bytes().splitlines()}
    assert len(passages) > 1000
    for subset in ("1", "all"):
        settings = RunSettings.resolve(None, {"preset": preset, "answer_sentence": subset})
        trained_on = draw_training(read(train, settings), settings, 0).train.examples
        assert passages.isdisjoint(example.context for example in trained_on)
