"""The check of the committed results takes a submission, and nothing that only looks like one."""

import shutil

import pytest

from tests.benchmarks.committed import Benched, faults
from tests.helpers import edit


@pytest.fixture
def table(submitted, tmp_path):
    """A copy of the folder that holds the cells of `none`, `rotate` and the submitted `headstart`."""
    return shutil.copytree(submitted[1], tmp_path / "results") / "dev/k1"


@pytest.fixture
def found(submitted, table):
    out = table.parents[1]
    return lambda: " ".join(faults(out, [Benched(submitted[0], out)]).values())


def test_a_submission_is_taken_even_if_the_suite_has_run_only_in_part(table, found):
    assert found() == ""
    shutil.rmtree(table / "rotate-seed1")
    assert found() == ""


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("submission", lambda s: s.update(link="javascript:alert(1)"), "http or https"),
        ("submission", lambda s: s.update(version="9"), "not what the result beside it ran"),
        ("submission", lambda s: s.update(suite="other"), "do not belong in"),
        ("submission", lambda s: s.update(grids=["other"]), "no grid named 'other'"),
        ("result", lambda r: r["config"].update(epochs=5), "No bundled result beside it"),
        (
            "result",
            lambda r: r["data"]["train"].update(source_text_sha256="0"),
            "No bundled result beside it",
        ),
        ("result", lambda r: r.update(seed=7), "no cell of the grids"),
        ("result", lambda r: r["cell"].update(method="rotate"), "passes for a bundled method"),
        ("result", lambda r: r["plugins"][0].update(name="lm"), "passes for a bundled method"),
        ("result", lambda r: r["plugins"][0].update(package="debiasqa"), "not what the result beside it ran"),
    ],
)
def test_an_edited_submission_is_rejected(table, found, file, change, message):
    edit(table / f"headstart-seed0/{file}.json", change)
    assert message in found()


def test_a_result_that_was_not_submitted_is_rejected(table, found):
    for file in table.glob("*/submission.json"):
        file.unlink()
    assert "not made with `bench --submit`" in found()


def test_a_result_cannot_hide_among_the_models(table, found):
    shutil.copytree(table / "rotate-seed0", table.parents[1] / "models/stray")
    assert "no cell of a bundled suite" in found()


def test_a_submission_needs_each_seed_and_no_other(table, found):
    (table / "headstart-seed1").rename(table / "headstart-seed5")
    assert "Submit every seed" in found()
    assert "no cell of the grids" in found()


def test_a_submission_holds_no_weights(table, found):
    (table / "headstart-seed0/model.safetensors").touch()
    assert "other files than a submission has" in found()


def test_an_outsiders_cell_cannot_take_the_place_of_a_bundled_one(table, found):
    shutil.copy(table / "headstart-seed0/submission.json", table / "rotate-seed0")
    assert "in the place of a bundled one" in found()
    (table / "rotate-seed0/submission.json").unlink()
    shutil.copy(table / "headstart-seed0/result.json", table / "rotate-seed0")
    assert "holds another experiment" in found()
