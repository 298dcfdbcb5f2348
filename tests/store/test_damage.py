"""Stored work that is damaged, foreign or half gone, and users' own files beside it."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest
from safetensors.torch import save_file

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._util.files import atomic_folder
from debiasqa._windows import cache, windows
from tests import tiny
from tests.helpers import FORWARD, after_call, stop


def zero_the_middle(path, count=64):
    content = path.read_bytes()
    middle = len(content) * 2 // 3
    assert any(content[middle : middle + count])
    path.write_bytes(content[:middle] + bytes(count) + content[middle + count :])


@pytest.fixture
def cached(tmp_path, monkeypatch):
    monkeypatch.setenv("DEBIASQA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(windows, "_WORTH_CACHING", 0)
    return tmp_path / "cache/windows"


def test_zeroed_windows_in_the_cache_are_made_again(finished, recipe, cached, caplog):
    debiasqa.evaluate(finished[0], eval=recipe["eval"], device="cpu")
    zero_the_middle(next(cached.rglob("0-id.npy")), 2000)
    assert (
        debiasqa.evaluate(finished[0], eval=recipe["eval"], device="cpu")["scores"] == finished[1]["scores"]
    )
    assert "are damaged, and are made again" in caplog.text


def test_the_cache_drops_what_was_used_least_recently(cached, monkeypatch):
    system = tiny.System()
    shutil.rmtree(cached)
    folders = []
    for seed in range(2):
        system.windows(tiny.examples(20, seed))
        folders += set(cached.iterdir()) - set(folders)
        os.utime(folders[-1], (seed, seed))
    system.windows(tiny.examples(20, 0))
    monkeypatch.setattr(
        cache, "_MOST_BYTES", sum(file.stat().st_size for file in cached.rglob("*") if file.is_file())
    )
    system.windows(tiny.examples(5, 2))
    assert [folder.exists() for folder in folders] == [True, False]


def another_runs(checkpoint, monkeypatch, recipe):
    stop(monkeypatch, out=checkpoint.parents[1] / "other", seed=1, **recipe)
    shutil.copy(checkpoint.parents[1] / "other" / checkpoint.name, checkpoint)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path, *_: zero_the_middle(path), "checksum does not match"),
        (lambda path, *_: save_file({}, path), "debiasqa did not write it"),
        (lambda path, *_: save_file({}, path, {"notes": "null"}), "not a checkpoint of this run"),
        (another_runs, "not a checkpoint of this run"),
    ],
)
@pytest.mark.slow
def test_a_bad_checkpoint_is_refused_and_can_be_deleted(recipe, tmp_path, monkeypatch, spoil, message):
    out = tmp_path / "run"
    stop(monkeypatch, out=out, **recipe)
    spoil(out / "checkpoint.safetensors", monkeypatch, recipe)
    with pytest.raises(DebiasQAError, match=f"{message}.*delete it"):
        debiasqa.run(out=out, resume=True)
    (out / "checkpoint.safetensors").unlink()
    assert debiasqa.run(out=out, resume=True)["training"]["steps"] == 10


@pytest.mark.parametrize("file", ["model/model.safetensors", "plugins.safetensors"])
def test_zeroed_weights_of_a_finished_run_are_refused(finished, tmp_path, file):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    zero_the_middle(copy / file)
    with pytest.raises(DebiasQAError, match="damaged"):
        Answerer(copy)


@pytest.mark.parametrize("key", ["config", "identity"])
def test_a_run_file_without_its_settings_is_named(finished, tmp_path, key):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | {key: None}))
    with pytest.raises(DebiasQAError, match=f"run.json is damaged: {key} cannot be None"):
        debiasqa.run(out=copy, resume=True)


def test_resuming_a_run_whose_model_is_gone_says_so(finished, tmp_path, caplog):
    copy = shutil.copytree(finished[0], tmp_path / "copy")
    shutil.rmtree(copy / "model")
    assert debiasqa.run(out=copy, resume=True) == finished[1]
    assert "model folder is gone" in caplog.text


def test_resume_notices_other_weights_in_a_local_model_but_not_its_move(recipe, tmp_path, monkeypatch):
    start = tiny.save_model(tmp_path / "start")
    stop(monkeypatch, out=tmp_path / "run", **recipe | {"model": start})
    moved = shutil.copytree(start, tmp_path / "elsewhere/start")
    zero_the_middle(tmp_path / "start/model.safetensors")
    with pytest.raises(DebiasQAError, match="the model's files changed"):
        debiasqa.run(out=tmp_path / "run", resume=True)
    assert (
        debiasqa.run(out=tmp_path / "run", resume=True, **recipe | {"model": moved})["training"]["steps"]
        == 10
    )


@pytest.mark.parametrize("name", ["spans.json", "result.json", "plugins.safetensors", "predictions"])
def test_a_users_file_is_not_overwritten(recipe, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(DebiasQAError, match=f"already holds {name}"):
        debiasqa.run(out=tmp_path, **recipe)
    assert (tmp_path / name).read_text() == "mine"


def test_evaluate_can_be_repeated_after_a_full_disk(finished, recipe, tmp_path, monkeypatch):
    settings = {"eval": recipe["eval"], "calibrate": recipe["train"], "out": tmp_path, "device": "cpu"}
    with monkeypatch.context() as patch:
        patch.setattr(
            "debiasqa._store.folder.write_spans", Mock(side_effect=OSError(errno.ENOSPC, "Full", "x"))
        )
        with pytest.raises(DebiasQAError, match="Full"):
            debiasqa.evaluate(finished[0], **settings)
    assert debiasqa.evaluate(finished[0], **settings)["scores"] == finished[1]["scores"]
    with pytest.raises(DebiasQAError, match="already holds result"):
        debiasqa.evaluate(finished[0], **settings)


def test_a_hosts_signal_handler_runs_after_a_checkpoint_and_training_goes_on(recipe, tmp_path, monkeypatch):
    saved = []
    before = signal.signal(
        signal.SIGTERM, lambda *_: saved.append((tmp_path / "checkpoint.safetensors").exists())
    )
    try:
        after_call(monkeypatch.setattr, FORWARD, 3, lambda: signal.raise_signal(signal.SIGTERM))
        assert debiasqa.run(out=tmp_path, **recipe)["training"]["steps"] == 10
    finally:
        signal.signal(signal.SIGTERM, before)
    assert saved == [True]


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text(path.read_text() + " ")])
def test_every_file_of_the_model_is_checked(finished, tmp_path, name, harm):
    run = shutil.copytree(finished[0], tmp_path / "run")
    harm(run / "model" / name)
    with pytest.raises(DebiasQAError, match=f"{name} is missing or damaged"):
        debiasqa.Answerer(run)


def test_an_earlier_releases_run_that_lost_a_file_is_damaged(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored/release-0dd9d0d/finished", tmp_path / "run")
    (run / "model/tokenizer_config.json").unlink()
    with pytest.raises(DebiasQAError, match=r"tokenizer_config\.json is missing"):
        debiasqa.Answerer(run)


@pytest.mark.parametrize(
    ("name", "lost", "cause"),
    [
        ("confident", "result.json", "has lost its result.json"),
        ("finished", "result.json", "has lost its result.json"),
        ("export", "export.json", "has no export.json"),
        ("export", None, "is an export"),
        ("start", "config.json", "has no config.json"),
    ],
)
def test_a_folder_that_cannot_be_trained_says_what_it_is(recipe, tmp_path, name, lost, cause):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/release-0dd9d0d" / name, tmp_path / name)
    if lost:
        (folder / lost).unlink()
    with pytest.raises(DebiasQAError, match=cause):
        debiasqa.run(out=tmp_path / "out", **recipe | {"model": folder})


def test_no_output_goes_among_a_runs_own_files(finished, recipe, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    (tmp_path / "link").symlink_to(run / "questions")
    for rows in (run / "questions/test.jsonl", tmp_path / "link/test.jsonl", run / "model/rows.csv"):
        with pytest.raises(DebiasQAError, match="among the files of the run"):
            debiasqa.score(recipe["eval"], ["oak"] * 13, rows=rows)
    debiasqa.score(recipe["eval"], ["oak"] * 13, rows=run / "mine.csv")
    assert (run / "mine.csv").exists()


def test_a_killed_writers_draft_is_deleted_and_a_living_ones_is_not(tmp_path):
    (tmp_path / ".partial-0123abcd-onnx").mkdir()
    with atomic_folder(tmp_path / "first") as living, atomic_folder(tmp_path / "second"):
        assert living.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]
