"""The speed benchmark must keep working. Nothing here judges a time."""

import pytest
from click.testing import CliRunner

from benchmarks.speed.__main__ import main
from benchmarks.speed.timing import Row
from tests import tiny

pytestmark = pytest.mark.slow


def test_ratios_pair_the_rounds_and_face_the_right_way():
    faster = Row("", "", ours=[1, 2, 4], theirs=[4, 6, 4], speedup=True, target=3)
    dearer = Row("", "", ours=[4, 6, 4], theirs=[1, 2, 4], speedup=False, target=2.9)
    assert faster.ratios == dearer.ratios == [4, 3, 1]
    assert (faster.met, dearer.met) == (True, False)


@pytest.mark.processes
def test_every_comparison_runs(recipe, tmp_path):
    model = tiny.save_model(tmp_path, max_position_embeddings=384)
    sizes = "--steps 2 --rounds 1 --batch-size 4 --prepare 5 --device cpu"
    done = CliRunner().invoke(
        main, ["--data", recipe["train"], "--model", model, *sizes.split()], catch_exceptions=False
    )
    for work in (
        "with lm",
        "with rp",
        "with er",
        "with bp",
        "with cfeqa",
        "22 values",
        "50 questions",
        "GFLOP/s",
    ):
        assert work in done.stdout
