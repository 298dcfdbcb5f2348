import json
import subprocess
import sys

import pytest
import torch

import debiasqa
from debiasqa._cli import main
from debiasqa._store.settings import AnswerSettings, EvaluateSettings, RunSettings


@pytest.fixture
def flags(recipe):
    return [part for name, value in recipe.items() for part in ("--" + name.replace("_", "-"), value)]


def test_run_ends_with_a_table_with_and_without_the_inference_plugin(
    invoke, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    done = invoke("run", "--plugins", "lm,cfeqa", "--model", tiny_model, "--max-train", 6, "--max-eval", 6)
    [saved] = tmp_path.glob("runs/*/result.json")
    result = json.loads(saved.read_text())
    both = (result["scores"], result["without_inference_plugins"]["scores"])
    row = [
        "all",
        "6",
        *(f"{scores['demo-test']['all'][metric]:.2f}" for scores in both for metric in ("em", "f1")),
    ]
    assert row in [line.split() for line in done.stdout.splitlines()]
    assert all(
        text in done.stdout for text in ("without cfeqa", "model-written", "--preset small", "--train FILE")
    )
    assert all(text in done.stderr for text in ("windows/s", "left", "span"))


def test_json_is_all_that_standard_output_holds(invoke, flags, recipe, tmp_path):
    result = json.loads(
        invoke(
            "run", *flags, "--plugins", "cfeqa", "--set", "cfeqa.alpha=1.5", "--out", tmp_path, "--json"
        ).stdout
    )
    assert result["config"]["options"]["cfeqa.alpha"] == 1.5
    twice = ("--eval", recipe["eval"]) * 2
    scores = json.loads(invoke("evaluate", tmp_path, *twice, "--device", "cpu", "--json").stdout)["scores"]
    assert scores == {"test": result["scores"]["test"], "test-2": result["scores"]["test"]}
    answers = json.loads(invoke("predict", tmp_path, "--input", recipe["eval"], "--json").stdout)["answers"]
    assert len(answers) == 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plugins", "cfqea"], "No plugin named 'cfqea' is installed. Did you mean 'cfeqa'?"),
        (["--plugins", "bp,lm"], "'bp' and 'lm' cannot be combined"),
        (["--plugins", "lm,none"], "Name each plugin once, or none alone"),
        (["--plugins", "cfeqa", "--set", "cfeqa.alhpa=1"], "no option 'alhpa'. Did you mean 'alpha'?"),
        (["--plugins", "cfeqa", "--set", "cfeqa.alpha=nan"], "cfeqa.alpha cannot be 'nan'"),
        (["--plugins", "lm", "--set", "lm.form=mine"], "no form 'mine'"),
        (["--set", "cfeqa.alpha=1"], "not among the plugins in use"),
        (["--set", "alpha"], "is not NAME=VALUE"),
        (["--train", "missing.json"], "missing.json"),
        (["--model", "./missing"], "no model folder at ./missing"),
        (["--config", "missing.toml"], "Cannot read the configuration"),
        (["--preset", "smal"], "Did you mean 'small'?"),
        (["--train", "demo:train", "--answer-sentence", "3"], "The training subset is empty"),
        (["--epochs", "0"], "--epochs cannot be 0"),
        (["--max-length", "4"], "Raise --max-length"),
        (["--device", "cuda"], "needs a CUDA GPU"),
        (["--device", "gpu"], "Choose auto, cpu, cuda"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(invoke, flags, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    done = invoke("run", *flags, *arguments, "--out", tmp_path / "run")
    assert done.exit_code != 0
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("Error:")) == ("", 1)
    assert not (tmp_path / "run").exists()


def test_a_model_that_cannot_be_reached_says_what_to_pass(invoke, flags, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    done = invoke("run", *flags, "--model", "debiasqa-tests/absent", "--out", tmp_path)
    assert done.exit_code == 1
    assert "Cannot load the model 'debiasqa-tests/absent'" in done.stderr
    assert "pass a folder" in done.stderr


def test_users_text_is_not_read_as_markup(invoke, finished, tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps([{"id": "[/b]:smile:", "question": "what?", "context": "oak"}]))
    assert "[/b]:smile:" in invoke("predict", finished[0], "--input", path).stdout


def test_plugins_list_shows_options_with_their_defaults(invoke):
    assert "cfeqa.alpha=fit" in invoke("plugins", "list").stdout
    listed = json.loads(invoke("plugins", "list", "--json").stdout)["plugins"]
    assert {"bp", "cfeqa", "er", "lm", "rp"} <= {plugin["name"] for plugin in listed}


@pytest.mark.parametrize(
    ("name", "kind"), [("run", RunSettings), ("evaluate", EvaluateSettings), ("predict", AnswerSettings)]
)
def test_every_setting_has_a_flag(name, kind):
    assert kind.model_fields.keys() - set(kind.for_chat_only() if name == "run" else ()) <= {
        parameter.name for parameter in main.get_command(None, name).params
    }


def test_every_public_name_loads():
    assert [name for name in debiasqa.__all__ if not callable(getattr(debiasqa, name))] == []


@pytest.mark.processes
@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_does_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "debiasqa", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: debiasqa" in done.stdout
    assert "torch" not in done.stderr
