"""A run is not audited on the questions that it learned."""

import json
from pathlib import Path

import debiasqa


def test_training_questions_are_left_out_and_counted(finished, recipe):
    train, test = (
        list(map(json.loads, Path(recipe[part]).read_text().splitlines())) for part in ("train", "eval")
    )
    both = [row | {"id": number} for number, row in enumerate([*train, *test])]
    mixed, clean = (debiasqa.audit(rows, model=finished[0], device="cpu")["model"] for rows in (both, test))
    assert mixed["left_out"]["trained or calibrated on"] == len(train)
    assert mixed["questions"] == clean["questions"]
    own = debiasqa.audit(train, model=finished[0], device="cpu")["model"]["verdict"]
    assert own["level"] == "inconclusive"
    assert "trained or calibrated on every one" in own["reason"]
