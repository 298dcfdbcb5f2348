"""Scaffolding, plugins in files, the checks, and the tutorial's examples."""

import json
import re
import tomllib
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
import torch
from torch import nn

import debiasqa
from debiasqa import Answerer, Calibration, DebiasQAError, Plugin, hookimpl
from debiasqa._plugins.registry import load
from debiasqa.testing import CHECKS, check_plugin
from tests import tiny
from tests.helpers import with_hook


@pytest.mark.parametrize(
    ("name", "options"), [*tiny.FORMS, ("rotate", {}), ("cfeqa", {"cfeqa.alpha": "auto"})], ids=str
)
@pytest.mark.slow
def test_every_bundled_plugin_passes_every_check(invoke, name, options):
    done = invoke(
        "plugins", "check", name, *(f"--set={key}={value}" for key, value in options.items()), "--json"
    )
    assert (json.loads(done.stdout)["faults"], done.exit_code) == (dict.fromkeys(CHECKS), 0)


class Detached(Plugin):
    @hookimpl
    def setup(self):
        self.scale = nn.Parameter(torch.ones(()))

    @hookimpl
    def logits(self, logits):
        return logits * self.scale.detach()


class Forgetful(Plugin):
    scale = 1.0

    def calibration(self):
        return Calibration()

    @hookimpl
    def calibrate(self, ctx):
        return {"count": ctx.mask.sum()}

    @hookimpl
    def calibrated(self, totals):
        self.scale = totals["count"].item()

    @hookimpl
    def inference(self, logits):
        return logits / self.scale


class Peeking(Plugin):
    @hookimpl
    def loss(self, ctx):
        self.gold = ctx.labels

    @hookimpl
    def inference(self, logits):
        return logits + nn.functional.one_hot(self.gold, logits.shape[-1])


def shortened(self, examples):
    return [type(e)(e.id, e.question, e.context[1:], e.sentence_starts, e.answers, e.spans) for e in examples]


@pytest.mark.parametrize(
    ("check", "kind", "message"),
    [
        (
            "outputs",
            with_hook("logits", lambda self, logits: logits[:, 0]),
            "not a torch.float32 tensor of shape",
        ),
        (
            "outputs",
            with_hook("logits", lambda self, logits, ctx: logits + ctx.answer_prior().log() * 0),
            r"log\(0\)",
        ),
        ("outputs", with_hook("examples", shortened), "Move spans too"),
        (
            "inputs",
            with_hook("inference", lambda self, logits: logits.add_(1)),
            r"inference\(\) edits an input",
        ),
        (
            "padding",
            with_hook("loss", lambda self, ctx: {"x": ctx.hidden[..., 0].mean()}),
            "'mine.x'.*ctx.mask",
        ),
        ("gradients", Detached, "'scale' gets no finite gradient"),
        ("devices", with_hook("logits", lambda self, logits: logits + torch.ones(2, 1)), "ctx.mask.device"),
        ("devices", with_hook("logits", lambda self, logits: logits - logits.max().item()), r"avoid \.item"),
        ("devices", with_hook("inference", lambda self, logits: logits.half()), "not a torch.float32"),
        ("state", Forgetful, "the prediction differs.*buffers"),
        (
            "labels",
            with_hook("inference", lambda self, logits, ctx: logits + ctx.labels[..., None]),
            "is None outside",
        ),
        ("labels", Peeking, "follows the last batch's labels"),
    ],
)
def test_each_check_catches_a_broken_plugin_and_says_how_to_mend_it(install, check, kind, message):
    install(mine=kind)
    with pytest.raises(AssertionError, match=message):
        check_plugin("mine", check)


def test_the_command_fails_on_the_broken_rule_alone(invoke, install):
    install(mine=Detached)
    done = invoke("plugins", "check", "mine")
    assert (done.exit_code, re.findall(r"FAILED  (\w+)", done.stdout)) == (1, ["gradients"])


def test_a_scaffold_has_a_working_plugin_at_its_entry_point(install, tmp_path, monkeypatch):
    folder = debiasqa.new_plugin("my-idea", parent=tmp_path)
    monkeypatch.syspath_prepend(folder)
    install(
        **tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"][
            "debiasqa.plugins"
        ]
    )
    check_plugin("my-idea", options={"my-idea.bonus": 1})
    assert load("my-idea").options == {"bonus": 4}


@pytest.mark.parametrize(
    ("name", "message"), [("../up", "cannot name"), ("lm", "is taken"), ("there", "already exists")]
)
def test_a_scaffold_needs_a_free_and_valid_name(tmp_path, name, message):
    (tmp_path / "there").mkdir()
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.new_plugin(name, parent=tmp_path)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    page = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
    path = tmp_path_factory.mktemp("tutorial") / "mine.py"
    path.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    return path


@pytest.mark.parametrize("name", ["Shift", "Scaled", "Calm", "Level", "Twice", "Distil"])
@pytest.mark.slow
def test_the_tutorials_examples_pass_the_checks_and_change_a_run(tutorial, recipe, tmp_path, name):
    check_plugin(f"{tutorial}:{name}")
    recipe = recipe | {"epochs": 1, "max_length": 48}
    result = debiasqa.run(plugins=f"{tutorial}:{name},cfeqa", out=tmp_path / "with", **recipe)
    plain = debiasqa.run(plugins="cfeqa", out=tmp_path / "without", **recipe)
    assert result["config"]["plugins"] == sorted([name.lower(), "cfeqa"])
    assert result["training"] != plain["training"] or tiny.weights(tmp_path / "with")["level/lead"].any()


def test_the_tutorials_shortcut_audits_and_trains(recipe, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(debiasqa.new_plugin("digits", parent=tmp_path, shortcut=True))
    points = EntryPoints([EntryPoint("digits", "debiasqa_digits:DigitsShortcut", "debiasqa.shortcuts")])
    monkeypatch.setattr("debiasqa._shortcuts.registry.entry_points", lambda group: points)
    rows = [
        {"context": f"It is old. It has {n} doors.", "question": "How many?", "answer": n} for n in range(40)
    ]

    def longest_number(question, context):
        return max(re.findall(r"\d+", context), key=len)

    found = debiasqa.audit(rows, model=longest_number, shortcut="digits")
    assert (found["answer_sentence"]["1"], found["model"]["verdict"]["level"]) == (40, "biased")
    result = debiasqa.run(plugins="bp", options={"bp.shortcut": "digits"}, out=tmp_path, **recipe)
    assert result["config"]["options"]["bp.shortcut"] == "digits"


def test_a_run_folder_never_runs_a_file_by_itself(tutorial, recipe, tmp_path):
    spec = f"{tutorial}:Level"
    result = debiasqa.run(plugins=spec, out=tmp_path, **recipe)
    with pytest.raises(DebiasQAError, match=r"plugin 'level' from mine.py.*give its file in `plugins`"):
        Answerer(tmp_path)
    assert (
        debiasqa.evaluate(tmp_path, plugins=spec, eval=recipe["eval"], device="cpu")["scores"]
        == result["scores"]
    )
    result["plugins"][0]["name"] = spec
    (tmp_path / "result.json").write_text(json.dumps(result))
    with pytest.raises(DebiasQAError, match=r"damaged: plugins\.0\.name"):
        Answerer(tmp_path)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{}", "nor path/to/file.py:Class"),
        ("{}:Absent", "no attribute 'Absent'"),
        ("absent.py:A", "Cannot read"),
    ],
)
def test_a_wrong_file_or_class_is_named(tutorial, spec, message):
    with pytest.raises(DebiasQAError, match=message):
        load(spec.format(tutorial))
