"""Two real CPU processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import debiasqa
from tests import tiny

pytestmark = pytest.mark.processes


def start(*command):
    return subprocess.Popen(
        [sys.executable, "-m", *map(str, command)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process):
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.terminate()
    assert process.returncode == 0, stderr
    return stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(module, *arguments):
    address = ("--master-addr=127.0.0.1", f"--master-port={free_port()}")
    return output(start("torch.distributed.run", "--nproc-per-node=2", *address, "-m", module, *arguments))


@pytest.fixture(scope="module")
def folder(recipe, tmp_path_factory):
    """25 windows in batches of 6 leave one process without a window at one step of each epoch."""
    folder = tmp_path_factory.mktemp("distributed")
    settings = recipe | {"model": tiny.save_model(folder / "start", dropout=False)}
    settings |= {"plugins": "lm,cfeqa", "micro_batch_size": 2}
    (folder / "run.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    )
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return json.loads(torchrun("tests.training.two_processes", folder))


@pytest.fixture(scope="module")
def ranks(folder, result):
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def test_one_process_writes_and_prints(folder, result, ranks):
    assert result == json.loads((folder / "two" / "result.json").read_text())
    assert (result["processes"], [rank["saves"] for rank in ranks]) == (2, [1, 0])


def test_plugin_parameters_and_calibration_are_equal_on_both(ranks):
    assert list(ranks[0]["state"]) == ["cfeqa/mean", "cfeqa/mean_in_sentence", "lm/gate.weight"]
    assert ranks[0]["state"] == ranks[1]["state"]


def test_an_odd_number_of_questions_is_answered_once_each(folder, ranks):
    assert sorted(rank["answered"] for rank in ranks) == [12 + 6, 13 + 7]  # To fit α, and to score.
    assert list(tiny.predictions(folder / "two")) == [example.id for example in tiny.examples(13, seed=2)]


def test_training_equals_one_processs(folder, result):
    alone = debiasqa.run(config=folder / "run.toml", out=folder / "one")
    assert result["training"]["loss"][-1] == pytest.approx(alone["training"]["loss"][-1], rel=1e-5)
    one, two = tiny.weights(folder / "one"), tiny.weights(folder / "two")
    torch.testing.assert_close(two["lm/gate.weight"], one["lm/gate.weight"])


def test_calibration_and_answers_equal_one_processs(folder, recipe, result):
    data = {"eval": recipe["eval"], "calibrate": recipe["train"]}
    debiasqa.evaluate(folder / "two", out=folder / "again", device="cpu", **data)
    torch.testing.assert_close(tiny.weights(folder / "again"), tiny.weights(folder / "two"))
    assert tiny.predictions(folder / "again") == tiny.predictions(folder / "two")


def test_a_signal_to_one_process_stops_both_and_they_resume(folder, result):
    torch.testing.assert_close(tiny.weights(folder / "resumed"), tiny.weights(folder / "two"), atol=0, rtol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_no_thread_of_the_group_is_left_to_abort_the_exit(folder, tmp_path):
    torchrun("tests.training.watched_exit", folder / "run.toml", tmp_path)
    for rank in (0, 1):
        seen = json.loads((tmp_path / f"{rank}.json").read_text())
        assert "Error: Training stopped" in seen["stderr"]
        assert seen["before"]
        assert seen["after"] == []


def test_accelerate_launches_it_as_on_two_machines(folder, result):
    shared = (
        "--multi_gpu",
        "--num_processes=2",
        "--num_machines=2",
        "--mixed_precision=no",
        "--dynamo_backend=no",
    )
    address = ("--main_process_ip=127.0.0.1", f"--main_process_port={free_port()}", "--same_network")
    command = (
        "-m",
        "debiasqa",
        "run",
        "--config",
        folder / "run.toml",
        "--out",
        folder / "launched",
        "--json",
    )
    machines = [
        start("accelerate.commands.launch", *shared, *address, f"--machine_rank={n}", *command)
        for n in (0, 1)
    ]
    first, second = map(output, machines)
    assert (json.loads(first)["training"], second) == (result["training"], "")


def test_a_teacher_is_trained_and_asked_by_two_processes(folder):
    settings = {"config": folder / "run.toml", "plugins": "confreg,groupdro,reweight,reread"}
    one = debiasqa.run(out=folder / "taught-one", **settings)
    flags = [f"--{name}={value}" for name, value in settings.items()]
    two = json.loads(torchrun("debiasqa", "run", *flags, "--out", folder / "taught-two", "--json"))
    assert two["processes"] == 2
    assert two["training"]["loss"][-1] == pytest.approx(one["training"]["loss"][-1], rel=1e-4)
    one, two = (tiny.weights(folder / name)["groupdro/log_weights"] for name in ("taught-one", "taught-two"))
    torch.testing.assert_close(two, one)


def test_wrap_trains_under_torchrun(recipe, tmp_path):
    torchrun("tests.training.wrapped_trainer", recipe["train"], recipe["eval"], tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    assert any(first["state"]["groupdro/log_weights"])
    saved = json.loads((tmp_path / "run/result.json").read_text())
    assert saved["config"]["batch_size"] == 8
    assert first["f1"] == saved["scores"]["test"]["all"]["f1"]
