"""Making a submission."""

import shutil
import subprocess

import pytest

import debiasqa
from debiasqa import DebiasQAError, Plugin, hookimpl
from tests.helpers import grid, read
from tests.suites import LINK, headstart_installed


def test_a_submission_is_its_cells_with_the_package_and_no_path(submitted, tmp_path):
    suite, out, printed = submitted
    assert read(out / "dev/k1/headstart-seed1", "submission") == {
        "format_version": 2,
        "suite": "suite",
        "grids": ["main"],
        "package": "debiasqa-headstart",
        "version": "0.1.0",
        "link": LINK,
    }
    assert printed.endswith(f"  {out}/dev/k1/headstart-seed0\n  {out}/dev/k1/headstart-seed1\n")

    clone = shutil.copytree(out, tmp_path / "clone")
    subprocess.run(["git", "init", "-q"], cwd=clone, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=clone, text=True)
    files = [clone / name for name in listed.split()]
    assert {file.name for file in files} == {"result.json", "spans.json", "submission.json"}
    assert not any(str(suite.parents[1]) in file.read_text() for file in files)


def test_the_board_verifies_and_credits_it_without_the_plugin(submitted, recipe, tmp_path):
    assert "headstart" not in [plugin["name"] for plugin in debiasqa.list_plugins()]
    report = debiasqa.leaderboard(submitted[1], out=tmp_path, verify=True, data={"dev": recipe["eval"]})
    assert (report["verified"], {row["board"] for row in report["rows"]}) == (6, {1})
    for page in ("leaderboard.md", "leaderboard.html"):
        assert LINK in (tmp_path / page).read_text(encoding="utf-8")


def test_finished_cells_are_submitted_as_they_are_and_unfinished_ones_are_not(submitted, tmp_path):
    suite, out = submitted[0], shutil.copytree(submitted[1], tmp_path / "out")
    cell = out / "dev/k1/headstart-seed0"
    before = (cell / "result.json").read_bytes()
    how = {"out": out, "plugins": "headstart", "submit": True}
    with headstart_installed(tmp_path):
        assert debiasqa.bench(suite, link="http://example.org/new", **how)["trainings"] == 0
        assert debiasqa.bench(suite, dry_run=True, **how)["submission"] is None
        (out / "dev/k1/headstart-seed1/spans.json").write_text("{")
        assert debiasqa.bench(suite, **how)["submission"] is None
    assert read(cell, "submission")["link"] == "http://example.org/new"
    assert (cell / "result.json").read_bytes() == before


class Loose(Plugin):
    @hookimpl
    def logits(self, logits):
        return logits


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"link": None}, "does not say where it can be had"),
        ({"link": "javascript:alert(1)"}, "must be an http or https address"),
        ({"link": "file:///home/me/headstart"}, "must be an http or https address"),
        ({"link": "https://me:secret@example.org/"}, "without a user or a password"),
        ({"link": 'https://example.org/"><b>'}, "must be an http or https address"),
        ({"link": f"{LINK}\n"}, "must be an http or https address"),
        ({"submit": False}, "Pass `submit=True` too"),
        ({"plugins": None}, "Name it with `plugins`"),
        ({"plugins": "rotate"}, "only bundled ones"),
        ({"plugins": [Loose]}, "is in no package"),
        ({"name": "Rotate"}, "would pass for a bundled method"),
        ({"name": "lm, cfeqa authors"}, "would pass for a bundled method"),
    ],
)
def test_a_mistake_is_refused_before_any_work(write_suite, tmp_path, given, message):
    how = {"plugins": "headstart", "submit": True, "link": LINK} | given
    with headstart_installed(tmp_path, metadata=""), pytest.raises(DebiasQAError, match=message) as caught:
        debiasqa.bench(write_suite(grid("none")), out=tmp_path / "out", **how)
    assert "secret" not in str(caught.value)
    assert not (tmp_path / "out").exists()
