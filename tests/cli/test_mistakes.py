"""Paths, streams, text and settings that must not end in a traceback, or pass in silence."""

import json
import os
import subprocess
import sys

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._evaluation.scorers import scorer_for
from debiasqa._store.settings import RunSettings
from tests import tiny

ESCAPE = "\x1b]0;title\x07\x9b2J"


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("", "names no place"),
        ("a" * 5000, "name too long"),
        ("~nobody-here/x", "unknown user"),
        ("file/x", "not a writable"),
    ],
    ids=["blank", "long", "user", "file"],
)
@pytest.mark.parametrize("command", ["run", "evaluate", "bench", "leaderboard", "audit"])
def test_a_bad_output_path_is_refused(finished, recipe, tmp_path, monkeypatch, command, out, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    call = {
        "run": lambda: debiasqa.run(out=out, **recipe),
        "evaluate": lambda: debiasqa.evaluate(finished[0], eval=recipe["eval"], out=out),
        "bench": lambda: debiasqa.bench("smoke", out=out),
        "leaderboard": lambda: debiasqa.leaderboard(finished[0], out=out),
        "audit": lambda: debiasqa.audit(recipe["eval"], report=out),
    }
    with pytest.raises(DebiasQAError, match=message):
        call[command]()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_folder_without_permission_is_refused(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # The tests may run as root.
    with pytest.raises(DebiasQAError, match="not a writable folder"):
        debiasqa.run(out=tmp_path, **recipe)


@pytest.mark.processes
def test_a_closed_pipe_does_not_end_a_run(recipe, tmp_path):
    flags = [str(part) for name, value in recipe.items() for part in ("--" + name.replace("_", "-"), value)]
    command = [sys.executable, "-m", "debiasqa", "run", *flags, "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert json.loads((tmp_path / "result.json").read_text())["training"]["steps"] == 10


@pytest.mark.processes
@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
@pytest.mark.parametrize("more", [[], ["--json"], ["--help"]])
def test_standard_output_on_a_full_disk_gives_one_message(more):
    command = [sys.executable, "-m", "debiasqa", "audit", "demo:train", *more]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "Error: Cannot write the output: No space left on device.\n")


def test_escape_codes_are_spelled_out(invoke, finished, tmp_path):
    examples = [
        tiny.example("Oak elm. Ash fir.", "elm", f"what {n}?", f"{ESCAPE}{max(n, 1)}") for n in range(9)
    ]
    data = tiny.write_rows(tmp_path / "rows.jsonl", examples)
    shown = [
        invoke("predict", finished[0], "--input", data).output,
        invoke("predict", finished[0], "--input", data, "--skip-invalid").output,
        invoke("audit", data, "--report", tmp_path / "audit.html").output,
        (tmp_path / "audit.html").read_text(encoding="utf-8"),
    ]
    assert all("\\x1b]0;" in text and not set(text) & {"\x1b", "\x07", "\x9b"} for text in shown)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr = true", "`lr` cannot be True: It takes a number"),
        ("seed = false", "`seed` cannot be False: It takes a number"),
        ("epochs = 100000000000000000000", "less than or equal to 10000"),
        ("lr = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("plugins = 'cfeqa'\noptions.cfeqa.alpha = true", "cfeqa.alpha cannot be True"),
        ("plugins = 'cfeqa'\nsweep = 'cfeqa.alpha=3:1:0.5'", "runs backwards"),
    ],
    ids=["rate", "seed", "epochs", "nested", "option", "sweep"],
)
def test_a_setting_that_cannot_be_meant_is_refused(recipe, tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    tiny_run = {name: recipe[name] for name in ("model", "train", "max_length")}
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.run(config=tmp_path / "run.toml", out=tmp_path / "run", **tiny_run)


def test_a_number_may_be_given_as_text():
    settings = RunSettings.resolve(None, {"lr": "1e-3", "epochs": "3"})
    assert (settings.lr, settings.epochs) == (0.001, 3)


def test_an_unknown_language_is_taken_with_a_warning(caplog):
    scorer_for.cache_clear()
    assert RunSettings.resolve(None, {"language": "zz"}).language == "zz"
    assert "'zz' is no known language code" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (
            "audit demo:train --device cpu --max-eval 5",
            "--device and --max-eval have no effect without --model",
        ),
        (
            "predict RUN --question a --context b --skip-invalid",
            "--skip-invalid has no effect without --input",
        ),
        ("evaluate RUN --eval demo:test --max-eval 1 --sweep cfeqa.alpha=1:0.9:0.5", "Only 1 is tried"),
    ],
)
def test_a_doubtful_flag_is_taken_with_a_warning(invoke, finished, arguments, warning):
    words = [finished[0] if word == "RUN" else word for word in arguments.split()]
    done = invoke(*words)
    assert (done.exit_code, warning in done.stderr) == (0, True)


@pytest.mark.parametrize("lr", [1e30, 1e308])
def test_a_huge_learning_rate_is_blamed_even_in_the_last_step(recipe, tmp_path, lr):
    with pytest.raises(DebiasQAError, match="lower `lr`") as raised:
        debiasqa.run(out=tmp_path, epochs=1, max_train=3, warmup=0, **recipe | {"lr": lr})
    assert "inference" not in str(raised.value)
