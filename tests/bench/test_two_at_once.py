"""Two suites with one `out`, whose cells have the same names and different recipes."""

import debiasqa
from tests.helpers import after_call, grid, read

CELL = "dev/k1/none-seed0"


def bench(suite, out):
    [cell] = debiasqa.bench(suite, out=out, device="cpu")["cells"]
    return cell


def test_a_cell_that_another_suite_is_working_on_is_left(write_suite, tmp_path, monkeypatch):
    ours, theirs, others = write_suite(grid("none")), write_suite(grid("none"), lr=0.01), []
    target = "debiasqa._bench.job:_with_training"  # Its result is made, and not yet written.
    after_call(monkeypatch.setattr, target, 1, lambda: others.append(bench(theirs, tmp_path)))
    assert bench(ours, tmp_path)["state"] == "finished"
    assert [cell["state"] for cell in others] == ["left"]
    assert read(tmp_path / CELL)["config"]["lr"] == 0.001


def test_a_cell_that_another_suite_finished_meanwhile_fails(write_suite, tmp_path, monkeypatch):
    ours, theirs = write_suite(grid("none")), write_suite(grid("none"), lr=0.01)
    after_call(monkeypatch.setattr, "debiasqa._bench.bench:plan_jobs", 1, lambda: bench(theirs, tmp_path))
    cell = bench(ours, tmp_path)
    assert cell["state"] == "failed"
    assert "`lr` was 0.01, and is now 0.001" in cell["error"]
    assert read(tmp_path / CELL)["config"]["lr"] == 0.01
