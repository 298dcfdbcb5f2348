"""A cell can be published, so it holds no path, even where an option or the shortcut is one."""

import json
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa._store.private_paths import hide_paths, is_same_value
from tests import tiny
from tests.helpers import edit, grid, read

MINE = """
from debiasqa import Plugin, Shortcut, hookimpl

class Mine(Plugin):
    class Options(Plugin.Options):
        table: str = "/secret/default.json"
        more: list[str] = []

    @hookimpl
    def inference(self, logits):
        return logits

class Long(Shortcut):
    def scores(self, example):
        return [len(sentence) for sentence in example.sentences]

    def variants(self, example):
        return "it has no test"
"""


def published_text(out):
    """Join the names and the contents of all that a suite's folder offers to git."""
    return "".join(f"{file.relative_to(out)} {file.read_text()}" for file in out.glob("dev/*/*/*"))


@pytest.mark.parametrize("relative", [False, True])
def test_a_cell_names_its_teacher_without_the_path(write_suite, tmp_path, monkeypatch, relative):
    monkeypatch.chdir(tmp_path)
    teacher = tiny.save_model(tmp_path / "secret/teacher")
    options = {"confreg.teacher": "secret/teacher" if relative else teacher}
    call = {"out": tmp_path / "out", "plugins": "confreg", "options": options, "device": "cpu"}
    [cell] = debiasqa.bench(write_suite(grid("none")), **call)["cells"]
    assert cell["state"] == "finished"
    assert "secret" not in published_text(tmp_path / "out")
    assert read(tmp_path / "out" / cell["path"])["config"]["options"]["confreg.teacher"].startswith(
        "teacher#"
    )
    assert debiasqa.bench(write_suite(grid("none")), dry_run=True, **call)["cells"] == [cell]


def test_no_default_sweep_or_shortcut_shows_a_path_and_paths_stay_apart(write_suite, tmp_path):
    code = tmp_path / "secret/mine.py"
    code.parent.mkdir()
    code.write_text(MINE)

    def bench(table):
        method = f"""sweep = "mine.table=/secret/b.json,/secret/c.json"
            [methods.it]
            plugins = "{code}:Mine"
            options.mine = {{ table = "{table}", more = ["/secret/more.json"] }}"""
        suite = write_suite(grid("it", more=method), shortcut=f"{code}:Long")
        [cell] = debiasqa.bench(suite, out=tmp_path / "out", device="cpu")["cells"]
        return cell

    assert [bench("/secret/a.json")["state"] for _ in range(2)] == ["finished"] * 2
    assert "secret" not in published_text(tmp_path / "out")
    assert "mine.table was 'a.json#" in bench("/elsewhere/a.json")["error"]


def test_a_releases_cell_with_a_path_is_finished_and_a_new_seed_joins_it(tmp_path, monkeypatch):
    source = Path(__file__).parents[1] / "stored/release-c019fa7"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "secret"))
    teacher = str(Path("start").absolute())
    options = {"teacher": teacher, "shortcut": "position"}

    def as_if_taught(result):
        [plugin] = result["plugins"]
        plugin.update(name="confreg", options=options, defaults={"teacher": None})
        dotted = {f"confreg.{option}": value for option, value in options.items()}
        result["config"].update(plugins=["confreg"], options=dotted)
        asked = {key: value for key, value in result["cell"]["asked"].items() if "rotate" not in key}
        asked |= dotted | {"--plugins": ["confreg"], "the code of plugin 'confreg' in debiasqa 0.4.0": "0"}
        result["cell"] = {"method": f"confreg confreg.teacher={teacher}", "asked": asked}

    cell = Path("old/dev/all/confreg_confreg.teacher__secret_start-seed0")
    edit(shutil.copytree("results/dev/all/rotate-seed0", cell) / "result.json", as_if_taught)
    suite = Path("suite.toml")
    suite.write_text(suite.read_text() + "seeds = [0, 1]\n")
    call = {"out": "old", "plugins": "confreg", "options": {"confreg.teacher": teacher}, "device": "cpu"}
    assert [one["state"] for one in debiasqa.bench(suite, dry_run=True, **call)["cells"]] == [
        "finished",
        "left",
    ]

    debiasqa.bench(suite, **call)
    [row] = debiasqa.leaderboard("old")["rows"]
    assert row["seeds"] == 2
    assert teacher not in json.dumps(row)


@pytest.mark.parametrize("value", ["maker/model", "km/h", "position", 0.5, None, ["a", 1]])
def test_what_is_no_path_stays_whole(value):
    assert hide_paths(value) == value


@pytest.mark.parametrize("path", ["/home/me/model", "~/model", "../model", r"C:\me\model", "a/b/model"])
def test_a_hidden_path_equals_itself_alone(path):
    hidden = hide_paths(path)
    assert hidden.partition("#")[0] == "model"
    assert is_same_value(hidden, path)
    assert not is_same_value(hidden, "/other/model")
    assert not is_same_value(hidden, "model")
