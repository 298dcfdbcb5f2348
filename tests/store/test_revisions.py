"""A bundled plugin counts by its revision, and not by its source or by the version of debiasqa."""

import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._plugins.discovery import find
from tests.helpers import edit, grid, models, stop

STORED = Path(__file__).parents[1] / "stored"


def raise_revision(monkeypatch, name):
    monkeypatch.setattr(find(name).kind, "revision", 2)
    return f"plugin '{name}' changed from revision 1 to 2"


def work_in_a_copy(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / release, tmp_path / "stored"))


def test_a_run_resumes_after_an_edit_but_not_after_a_new_revision(recipe, tmp_path, monkeypatch):
    stop(monkeypatch, plugins="lm", out=tmp_path, **recipe)
    with monkeypatch.context() as patch:
        refusal = raise_revision(patch, "lm")
        with pytest.raises(DebiasQAError, match=refusal):
            debiasqa.run(out=tmp_path, resume=True)
    monkeypatch.setattr("debiasqa._plugins.discovery.package_hash", lambda *_: "edited")
    assert debiasqa.run(out=tmp_path, resume=True)["training"]["steps"] == 10


def test_a_cell_and_its_model_outlive_an_edit_but_not_a_new_revision(write_suite, tmp_path, monkeypatch):
    results = tmp_path / "results"

    def bench():
        [cell] = debiasqa.bench(write_suite(grid("lm")), out=results, device="cpu")["cells"]
        return cell

    bench()
    monkeypatch.setattr("debiasqa._plugins.discovery.package_hash", lambda *_: "edited")
    assert bench()["state"] == "finished"
    shutil.rmtree(results / "dev/k1/lm-seed0")
    assert (bench()["state"], len(models(results))) == ("finished", 1)

    assert raise_revision(monkeypatch, "lm") in bench()["error"]
    shutil.rmtree(results / "dev/k1/lm-seed0")
    assert (bench()["state"], len(models(results))) == ("finished", 2)


@pytest.mark.parametrize("release", ["format-1", "release-0dd9d0d", "release-c019fa7"])
def test_a_stopped_run_of_any_release_refuses_a_new_revision(release, tmp_path, monkeypatch):
    work_in_a_copy(release, tmp_path, monkeypatch)
    with pytest.raises(DebiasQAError, match=raise_revision(monkeypatch, "cfeqa")):
        debiasqa.run(out="stopped", resume=True)


@pytest.mark.parametrize(
    ("release", "plugin"),
    [("format-1-bench", "lm"), ("release-0dd9d0d", "lm"), ("release-c019fa7", "rotate")],
)
def test_cells_and_models_of_any_release_refuse_a_new_revision(release, plugin, tmp_path, monkeypatch):
    work_in_a_copy(release, tmp_path, monkeypatch)
    refusal = raise_revision(monkeypatch, plugin)
    cells = debiasqa.bench("suite.toml", out="results", dry_run=True)["cells"]
    assert all(refusal in cell["error"] for cell in cells)

    shutil.rmtree("results/dev")
    debiasqa.bench("suite.toml", out="results", plugins=plugin, device="cpu")
    assert len(models(Path("results"))) == 2


def test_a_third_partys_stored_code_is_still_compared(tmp_path, monkeypatch):
    work_in_a_copy("release-c019fa7", tmp_path, monkeypatch)

    def disown(manifest):
        identity = manifest["identity"]
        identity["the code of plugin 'lm'"] = identity.pop("the code of plugin 'lm' in debiasqa 0.4.0")

    edit(Path("stopped/run.json"), disown)
    with pytest.raises(DebiasQAError, match="the code of plugin 'lm' changed"):
        debiasqa.run(out="stopped", resume=True)
