"""What a model loses when answers leave their place, and where it answers instead."""

import json
import random

import numpy as np
import pytest

import debiasqa
from benchmarks import placebos
from debiasqa._audit.fall import group_falls
from debiasqa._audit.groups import Group
from debiasqa._audit.probe import Move, Trial
from debiasqa._audit.sample import size_for_length
from debiasqa._shortcuts.rotation import rotate
from tests.audit.forms import by_content, by_line_number, forms, groups_of
from tests.helpers import example


@pytest.mark.parametrize("fields", [5, 12])
def test_a_reader_that_goes_by_line_number_is_biased_without_a_gap(fields):
    findings = debiasqa.audit(forms(20, fields), model=by_line_number)
    model = findings["model"]
    assert model["gap"]["value"] < 20
    assert (model["f1_as_written"]["value"], model["fall"]["value"] + model["f1_moved"]) == (100, 100)
    assert (model["verdict"]["level"], model["verdict"]["own_places"]) == ("biased", True)
    date = groups_of(findings)["What is the date?"]
    assert [date[key] for key in ("asked", "f1_as_written", "f1_moved")] == [20, 100, 0]
    assert json.loads(json.dumps(findings, allow_nan=False)) == findings


def test_a_reader_that_goes_by_content_is_fine_on_the_same_forms():
    findings = debiasqa.audit(forms(20), model=by_content)
    assert (findings["model"]["verdict"]["level"], findings["model"]["fall"]["value"]) == ("fine", 0)
    assert (findings["verdict"]["level"], findings["conclusion"]["level"]) == ("biased", "fine")


def test_a_fall_on_one_question_is_enough_and_the_reason_quotes_no_question():
    def reader(question, context):
        return (by_line_number if "date" in question else by_content)(question, context)

    model = debiasqa.audit(forms(25, 12), model=reader)["model"]
    assert model["fall"]["value"] == pytest.approx(100 / 12)
    assert model["verdict"]["level"] == "biased"
    assert "falls from 100.0 to 0.0" in model["verdict"]["reason"]
    assert "What is" not in model["verdict"]["reason"]


def test_max_gap_sets_the_limit_of_the_fall():
    def reader(question, context):
        return (by_line_number if "v0x" in context or "3x" in context else by_content)(question, context)

    levels = [
        debiasqa.audit(forms(60), model=reader, max_gap=limit, max_eval=None)["model"]["verdict"]["level"]
        for limit in (5, 60)
    ]
    assert levels == ["biased", "fine"]


def test_a_reader_that_fails_by_lot_is_not_biased():
    for seed in range(10):
        rng = random.Random(seed)
        assert placebos.model_level(placebos.forms(10, 10, rng), rng) != "biased"


def test_a_worked_fall():
    # Of 50 questions, 25 go from 100 to a mean of 50. The rotation that is the passage as written is no move.
    trials = []
    for number in range(50):
        one = example(number)
        scores = {0: 100, 1: 100, 2: 100 * (number % 2)}
        trials.append(
            Trial(one, 100, [Move("", rotate(one, first), None, f1) for first, f1 in scores.items()])
        )
    groups = [Group("a", "text", [trial.original for trial in trials]), Group("b", "text", [example("x")])]
    fall, not_asked = group_falls(trials, groups)
    assert (fall.asked, fall.f1_as_written, fall.f1_moved, not_asked) == (50, 100, 75, None)
    # Student's t is 2.0096 at 49 degrees of freedom, and the standard error is 25 / 7.
    assert (fall.fall.value, fall.fall.low) == (25, pytest.approx(25 - 2.0096 * 25 / 7, abs=0.01))


def test_a_field_whose_value_occurs_twice_is_tested():
    table = [{"text": f"Total: t{n}q\nPort: p{n}q\nPaid: t{n}q", "total": f"t{n}q"} for n in range(10)]
    findings = debiasqa.audit(table, fields="total", model=by_content)
    assert (findings["by_question"][0]["asked"], findings["model"]["left_out"]) == (10, {})


def test_long_documents_lower_the_default_sample_only():
    rows = [
        {
            "context": f"Port: p{n}q\nRemark: {'x' * 19_980}",
            "question": "What is the port?",
            "answer": f"p{n}q",
        }
        for n in range(10, 80)
    ]
    asked = [
        debiasqa.audit(rows, model=by_content, **size)["model"]["questions"]
        for size in ({}, {"max_eval": 65})
    ]
    assert asked == [300 * 4000 // len(rows[0]["context"]), 65]
    assert [size_for_length([example(1, sentences)], 300) for sentences in (6, 9000)] == [300, 30]


def test_predicted_against_gold_position():
    def second_line(question, context):
        return context.splitlines()[1].split()[-1] if "port" not in question else "Nowhere"

    by_place, right = (debiasqa.audit(forms(4), model=one)["model"] for one in (second_line, by_content))
    assert list(by_place["predicted"]) == ["1", "2", "3", "4", "5+"]
    for gold, row in by_place["predicted"].items():
        assert row == {"1": 0, "2": 80, "3": 0, "4": 0, "5+": 0, "none": 20}
        assert right["predicted"][gold][gold] == 100
    assert by_place["mean_logits"] is None


def test_mean_logits_are_those_of_the_network(finished, recipe, monkeypatch, tmp_path):
    def known_logits(self, stacks, batch):
        """The start logit is the number of the token's sentence, and the end logit its step of 8 tokens."""
        steps = np.broadcast_to(np.arange(batch.mask.shape[1]) // 8, batch.mask.shape)
        first = np.where(batch.sentence_index >= 0, batch.sentence_index, 99).min(axis=1, keepdims=True)
        return np.stack([batch.sentence_index - first, 8 * steps], axis=1)[None].astype(np.float32)

    monkeypatch.setattr("debiasqa._windows.network.Network.logits_over_views", known_logits)
    report = tmp_path / "report.html"
    means = debiasqa.audit(recipe["eval"], model=finished[0], max_eval=5, report=report)["model"][
        "mean_logits"
    ]
    assert min(map(len, means.values())) > 1
    assert all(mean["start"] == mean["sentence"] - 1 for mean in means["by_sentence"])
    assert all(mean["end"] == mean["token"] for mean in means["by_token"])
    assert report.read_text(encoding="utf-8").count("Line chart of the mean logits") == 2
