"""When a stored cell or model still holds."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from filelock import FileLock

import debiasqa
from debiasqa import DebiasQAError
from tests import tiny
from tests.helpers import edit, grid, models, read

PLUGIN = """
from debiasqa import Plugin, hookimpl

class Mine(Plugin):
    @hookimpl
    def logits(self, logits):
        return 1 * logits
"""


def bench(suite, out):
    [cell] = debiasqa.bench(suite, out=out, device="cpu")["cells"]
    return cell


@pytest.mark.parametrize("edited", ["file", "package", "helper"])
def test_a_result_does_not_outlive_its_plugins_code(install, write_suite, tmp_path, monkeypatch, edited):
    package = tmp_path / f"made_for_{edited}"
    package.mkdir()
    (package / "__init__.py").write_text(PLUGIN)
    (package / "helper.py").write_text("SCALE = 1 * 1")
    monkeypatch.syspath_prepend(tmp_path)
    install(mine=f"{package.name}:Mine")
    spec = f"{package}/__init__.py:Mine" if edited == "file" else "mine"
    suite, out = write_suite(grid("it", more=f"[methods.it]\nplugins = {json.dumps(spec)}")), tmp_path / "out"
    assert bench(suite, out)["state"] == bench(suite, out)["state"] == "finished"

    file = package / ("helper.py" if edited == "helper" else "__init__.py")
    file.write_text(file.read_text().replace("1 *", "2 *"))
    assert "the code of plugin 'mine' changed" in bench(suite, out)["error"]
    shutil.rmtree(out / "dev")
    assert (bench(suite, out)["state"], len(models(out))) == ("finished", 2)


def test_a_result_does_not_outlive_its_models_weights(write_suite, tmp_path):
    suite = write_suite(grid("none"), model=tiny.save_model(tmp_path / "start"))
    bench(suite, tmp_path / "out")
    model = tiny.model()
    model.qa_outputs.bias.data += 1
    model.save_pretrained(tmp_path / "start")
    assert "the model's files changed" in bench(suite, tmp_path / "out")["error"]


@pytest.mark.parametrize("name", ["dev", "train"])
def test_a_result_does_not_outlive_its_data(write_suite, recipe, tmp_path, name):
    suite, copy = write_suite(grid("none")), tmp_path / "copy.jsonl"
    original = recipe["eval"] if name == "dev" else write_suite.train
    suite.write_text(suite.read_text().replace(original, str(shutil.copy(original, copy))))
    bench(suite, tmp_path / "out")
    tiny.write_rows(copy, tiny.examples(30, seed=9))
    assert f"the data '{name}' has other questions now" in bench(suite, tmp_path / "out")["error"]


def test_a_job_that_another_bench_holds_is_left(benched, write_suite, tmp_path):
    out = shutil.copytree(benched[0], tmp_path / "out")
    shutil.rmtree(out / "dev/k1/none-seed0")
    [model] = out.glob("models/k1-none-seed0-*/")
    with FileLock(f"{model}.lock"):
        cell = bench(write_suite(grid("none")), out)
    assert (cell["state"], cell["error"]) == ("left", None)


def test_a_model_that_is_gone_is_trained_again(benched, write_suite, tmp_path, caplog):
    out = shutil.copytree(benched[0], tmp_path / "out")
    for folder in (out / "dev/k1/none-seed0", *out.glob("models/k1-none-seed0-*/model")):
        shutil.rmtree(folder)
    assert bench(write_suite(grid("none")), out)["state"] == "finished"
    assert read(out / "dev/k1/none-seed0", "spans") == read(benched[0] / "dev/k1/none-seed0", "spans")
    assert "is gone, so it is trained again" in caplog.text


def test_the_leaderboard_has_no_path_and_no_escape_code(write_suite, recipe, tmp_path):
    debiasqa.bench(
        write_suite(grid("none")), out=tmp_path / "out", plugins="none", name="a\x1b[2J", device="cpu"
    )
    debiasqa.run(out=tmp_path / "out/run", **recipe)
    debiasqa.leaderboard(tmp_path / "out", out=tmp_path / "board")
    texts = (file for file in (tmp_path / "board").rglob("*.*") if file.suffix != ".pdf")
    published = "".join(file.read_text(encoding="utf-8") for file in texts)
    assert not any(text in published for text in ("\x1b", recipe["model"]))


def test_a_huge_suite_is_refused(write_suite, tmp_path):
    suite = write_suite(grid("none", "lm", more=f"seeds = {list(range(100_000))}"))
    with pytest.raises(DebiasQAError, match="200,000 cells, more than the limit of 10,000"):
        debiasqa.bench(suite, out=tmp_path)


def test_a_cell_on_another_hub_set_is_not_taken_for_finished(results, write_suite, recipe, monkeypatch):
    suite = write_suite(grid("none"))
    suite.write_text(suite.read_text().replace(recipe["eval"], "maker/new"))
    asked = []

    def read_eval(cell):
        asked.append(cell.settings.eval)
        return SimpleNamespace(selection=SimpleNamespace(sha256="other"))

    monkeypatch.setattr("debiasqa._bench.sources.read_eval", read_eval)
    for stored, state in (("maker/new", "finished"), ("maker/old", "failed")):
        path = results / "dev/k1/none-seed0/result.json"
        edit(path, lambda result, source=stored: result["data"]["eval/dev"].update(source=source))
        assert bench(suite, results)["state"] == state
    assert asked == [["maker/new"]]


def test_a_cell_does_not_outlive_its_teachers_threshold(finished, write_suite, tmp_path):
    teacher = shutil.copytree(finished[0], tmp_path / "teacher")
    how = {"plugins": "confreg", "options": {"confreg.teacher": str(teacher)}, "out": tmp_path / "out"}
    suite = write_suite(grid("none"))
    assert debiasqa.bench(suite, **how)["cells"][0]["state"] == "finished"
    edit(teacher / "result.json", lambda result: result.update(null_threshold=1.0))
    assert (
        "threshold of the model in confreg.teacher changed"
        in debiasqa.bench(suite, **how)["cells"][0]["error"]
    )


def test_git_ignores_what_a_language_models_cell_quotes(chat, write_suite, tmp_path):
    debiasqa.bench(write_suite(grid("none")), out=tmp_path, model="openai:mock")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(
        ["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path, text=True
    )
    assert listed.split() == ["dev/all/none-seed0/result.json", "dev/all/none-seed0/spans.json"]
    assert (tmp_path / "dev/all/none-seed0/questions/dev.jsonl").exists()
