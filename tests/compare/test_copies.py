from dataclasses import replace

import pytest

import debiasqa
from tests import tiny
from tests.helpers import grid, read

DEV = tiny.examples(13, seed=2)


def test_cells_from_two_copies_of_a_set_are_paired_by_their_text(write_suite, tmp_path, caplog):
    renamed = [replace(example, id=f"other{number}") for number, example in enumerate(DEV[::-1])]
    suite, cells = write_suite(grid("none")), []
    for name, examples in (("ours", DEV), ("theirs", renamed)):
        data = {"dev": tiny.write_rows(tmp_path / f"{name}.jsonl", examples)}
        debiasqa.bench(suite, out=tmp_path / name, data=data, device="cpu")
        cells.extend((tmp_path / name).glob("dev/*/none-seed0"))
    f1 = [read(cell, "spans")["sets"]["dev"]["f1"] for cell in cells]
    assert f1[0] != f1[1]  # So pairing them by their order would show changes.

    compared = debiasqa.compare(*cells)["sets"]["dev"]
    assert (compared["all"]["n"], compared["better"], compared["worse"]) == (13, 0, 0)
    assert compared["all"]["f1"]["b"] == pytest.approx(read(cells[1])["scores"]["dev"]["all"]["f1"])
    assert "Not compared" not in caplog.text
