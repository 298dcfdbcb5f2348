"""What a stopped run and a stored cell depend on, beyond their own settings."""

import shutil
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests import tiny
from tests.helpers import edit, grid, stop

SHORTCUT = """
from debiasqa import Shortcut

class Long(Shortcut):
    def scores(self, example):
        return [len(sentence) for sentence in example.sentences]

    def variants(self, example):
        return "it has no test"
"""


@pytest.fixture(params=["teacher", "shortcut"])
def dependency(request, tmp_path, monkeypatch):
    """An option of confreg, how to change what it names, and what the refusal then says."""
    teacher = tiny.save_model(tmp_path / "teacher")
    (code := tmp_path / "long_shortcut.py").write_text(SHORTCUT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "long_shortcut", raising=False)
    points = EntryPoints([EntryPoint("long", "long_shortcut:Long", "debiasqa.shortcuts")])
    monkeypatch.setattr("debiasqa._shortcuts.registry.entry_points", lambda group: points)
    options = {"confreg.teacher": teacher, "confreg.shortcut": "long"}
    if request.param == "teacher":
        return (
            options,
            lambda: tiny.save_model(teacher, num_hidden_layers=1),
            "the model in confreg.teacher changed",
        )
    return (
        options,
        lambda: code.write_text(SHORTCUT.replace("len(", "-len(")),
        "the code of shortcut 'long' changed",
    )


def test_a_run_does_not_resume_after_its_teacher_or_shortcut_changed(
    dependency, recipe, tmp_path, monkeypatch
):
    options, change, refusal = dependency
    stop(monkeypatch, plugins="confreg", options=options, out=tmp_path / "run", **recipe)
    change()
    with pytest.raises(DebiasQAError, match=refusal):
        debiasqa.run(out=tmp_path / "run", resume=True)


def test_a_cell_does_not_outlive_its_teacher_or_shortcut(dependency, write_suite, tmp_path):
    options, change, refusal = dependency
    call = {"out": tmp_path / "out", "plugins": "confreg", "options": options, "name": "taught"}
    suite = write_suite(grid("none"))
    assert [debiasqa.bench(suite, **call)["cells"][0]["state"] for _ in range(2)] == ["finished"] * 2
    change()
    assert refusal in debiasqa.bench(suite, **call)["cells"][0]["error"]


def test_changed_validation_questions_are_named(recipe, tmp_path, monkeypatch):
    validation = tiny.write_rows(tmp_path / "validation.jsonl", tiny.examples(5, seed=5))
    stop(monkeypatch, validation=validation, out=tmp_path / "run", **recipe)
    tiny.write_rows(Path(validation), tiny.examples(5, seed=6))
    with pytest.raises(DebiasQAError, match="`validation` was") as refusal:
        debiasqa.run(out=tmp_path / "run", resume=True)
    assert "`train`" not in str(refusal.value)


def test_validating_on_the_training_file_gets_a_warning(recipe, tmp_path, caplog):
    debiasqa.run(validation=recipe["train"], epochs=1, out=tmp_path, **recipe)
    assert "25 validation questions are on passages that training also uses" in caplog.text


def test_exports_that_differ_have_hashes_that_differ(recipe, tmp_path):
    first = Path(__file__).parents[1] / "stored/release-0dd9d0d/export"
    second = shutil.copytree(first, tmp_path / "export")
    edit(second / "export.json", lambda export: export.update(null_threshold=0))
    hashes = {debiasqa.evaluate(one, eval=recipe["eval"])["model"]["sha256"] for one in (first, second)}
    assert len(hashes - {None}) == 2
