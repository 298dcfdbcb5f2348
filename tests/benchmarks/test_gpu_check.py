"""The GPU check must keep working between the rare times that a GPU is at hand."""

import copy
import json
import re
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from benchmarks.gpu import __main__ as check
from benchmarks.gpu import kit, stages
from benchmarks.gpu.graphs import use_graphs
from benchmarks.speed.setting import _OnOneDevice
from benchmarks.speed.step import large_products
from debiasqa._model.pretrained import Pretrained
from debiasqa._model.runtime import Runtime
from tests import tiny

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def packed(tmp_path_factory, recipe):
    folder = tmp_path_factory.mktemp("kit")
    train = tiny.write_rows(folder / "source.jsonl", tiny.examples(140))
    kit.pack_data_and_model(train, recipe["eval"], recipe["model"], folder)
    return folder


@pytest.mark.parametrize(
    ("stage", "path"),
    [
        ("main", ("control", "all", "n")),
        ("speed-12", ("reading", "tuned", "windows/s")),
        ("graphs", ("training", "ours", "windows/s")),
    ],
)
def test_a_stage_writes_its_figures(packed, tmp_path, stage, path):
    assert stages.run(stage, "cpu", packed, tmp_path / "stage.json") == 0
    assert json.loads((tmp_path / "stage.json").read_text())[path[0]][path[1]][path[2]] > 0


def test_a_failed_or_slow_stage_stops_no_other(packed, tmp_path, monkeypatch):
    endings = [Mock(returncode=1), subprocess.TimeoutExpired("", 1), Mock(returncode=0)]
    monkeypatch.setattr(subprocess, "run", Mock(side_effect=endings))
    names = check.STAGES[:3]
    monkeypatch.setattr(
        "sys.argv", ["", f"--kit={packed}", f"--out={tmp_path}", *(f"--stage={n}" for n in names)]
    )
    assert check.main() == 1
    states = [json.loads((tmp_path / f"{name}.json").read_text())["state"] for name in names]
    assert states == ["failed", "timed out", "passed"]


def test_the_stage_of_tests_has_every_test_marked_cuda():
    files = (
        path
        for path in Path(check.ROOT, "tests").rglob("test_*.py")
        if re.search(r"mark\.cuda", path.read_text("utf-8"))
    )
    assert {path.relative_to(check.ROOT).as_posix() for path in files} == set(stages._CUDA_TESTS)


def test_a_cut_vocabulary_gives_the_same_logits():
    whole = Pretrained(tiny.model().eval(), tiny.tokenizer(), None)
    cut = kit.with_vocabulary_of(["Oaks. Pea?"], copy.deepcopy(whole))
    assert len(cut.tokenizer) == cut.model.config.vocab_size == 10
    logits = [
        one.model(**one.tokenizer("pea?", "oaks.", return_tensors="pt")).start_logits for one in (cut, whole)
    ]
    torch.testing.assert_close(*logits)


def test_padding_to_a_few_lengths_changes_no_loss():
    system = tiny.System()
    batch = tiny.batch(system, tiny.examples(3))
    plain = system.losses(batch)
    use_graphs(system.pretrained.model)
    torch.testing.assert_close(system.losses(batch), plain)


def test_the_peer_takes_one_batch_however_many_gpus_there_are(tmp_path):
    arguments = _OnOneDevice(tmp_path, per_device_train_batch_size=12, use_cpu=True)
    arguments._n_gpu = 8
    assert arguments.train_batch_size == 12


def test_the_peak_rate_is_timed_without_casts(monkeypatch):
    linear = Mock()
    monkeypatch.setattr(torch.nn.functional, "linear", linear)
    large_products(Runtime(torch.device("cpu"), "bf16"), 1)[0]()
    assert {matrix.dtype for matrix in linear.call_args.args} == {torch.bfloat16}
