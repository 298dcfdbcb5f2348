import math

import numpy as np
import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._evaluation.confidence import fit_weights, judge, probabilities
from debiasqa._readers.extractive.answers import _features
from tests import tiny


def test_the_fit_recovers_a_known_logistic_model():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(20_000), rng.normal(size=(20_000, 2))])
    right = rng.random(20_000) < 1 / (1 + np.exp(-features @ [0.5, 2, -1]))
    assert fit_weights(features, right.tolist()) == pytest.approx([0.5, 2, -1], abs=0.06)


@pytest.mark.parametrize("right", [0, 1])
def test_the_fit_stays_finite_when_every_answer_is_alike(right):
    features = np.tile([1.0, -20, 4], (50, 1))
    assert probabilities(features, fit_weights(features, [right] * 50)) == pytest.approx(right, abs=0.01)


def test_calibration_error_and_risk_in_a_worked_case():
    judged = judge([0.95, 0.15, 0.91, 0.55], [1, 0, 0, 1])
    assert judged["ece"] == pytest.approx(2 / 4 * (0.93 - 0.5) + 0.15 / 4 + 0.45 / 4)
    curve = {point["coverage"]: (point["risk"], point["min_confidence"]) for point in judged["risk_coverage"]}
    assert [curve[n] for n in (25, 50, 100)] == [(0, 0.95), (50, 0.91), (50, 0.15)]


def test_the_signs_in_a_worked_case():
    # The best span is tokens 1 to 2. The runner-up overlaps it, and the best elsewhere is token 0 or 3 alone.
    scores = np.array([[1, 5], [2, 9], [7, 4], [3, -np.inf]])
    expected = [0.5, math.log(0.5), math.log(2), *map(math.asinh, (9 - 7, 9 - 3, 9 - 8))]
    assert _features(scores, 1, 2, 0.5, 8) == pytest.approx(expected)


@pytest.fixture(scope="module")
def fitted(finished, recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("confident")
    labelled = tiny.write_rows(folder / "labelled.jsonl", tiny.examples(300, seed=8))
    return folder / "out", debiasqa.evaluate(
        finished[0], eval=labelled, fit_confidence=labelled, out=folder / "out", device="cpu"
    )


def test_confidence_is_saved_with_the_model_and_matches_the_share_that_is_right(fitted, finished):
    out, result = fitted
    answers = Answerer(out, device="cpu").answer_many(
        (e.question, e.context) for e in tiny.examples(300, seed=8)
    )
    assert np.mean([a.confidence for a in answers]) == pytest.approx(
        result["scores"]["labelled"]["all"]["em"] / 100, abs=0.01
    )
    assert result["saw_eval_inputs"]
    assert "labelled" in (out / "risk-coverage.svg").read_text(encoding="utf-8")
    assert Answerer(finished[0]).answer("what?", "oak").confidence is None


def test_a_later_evaluation_judges_the_saved_confidence(invoke, fitted, recipe):
    assert (
        "Confidence: calibration error 0." in invoke("evaluate", fitted[0], "--eval", recipe["eval"]).stdout
    )


def test_min_confidence_abstains_below_it(fitted, recipe):
    answers = debiasqa.predict(fitted[0], input=recipe["eval"])["answers"]
    least = sorted(answer["confidence"] for answer in answers)[5]
    careful = debiasqa.predict(fitted[0], input=recipe["eval"], min_confidence=least)["answers"]
    assert [a["text"] for a in careful] == [a["text"] if a["confidence"] >= least else "" for a in answers]
    assert sum(answer["start"] is None for answer in careful) == 5


@pytest.mark.parametrize(
    "change", [{"plugins": "none"}, {"options": {"cfeqa.alpha": 1}}, {"null_threshold": 1}]
)
def test_confidence_does_not_outlive_what_it_was_fitted_for(fitted, change):
    assert Answerer(fitted[0], **change).answer("what?", "oak").confidence is None
    with pytest.raises(DebiasQAError, match=r"needs a confidence.*--fit-confidence"):
        Answerer(fitted[0], min_confidence=0.5, **change)
