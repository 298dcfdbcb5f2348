"""A question is read whole unless a limit is asked for."""

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._store.settings import PRESETS, RunSettings

PASSAGE = "oak elm. ash fir yew."


def scores(model, length, **settings):
    """Those of two questions that differ in their last word only."""
    rows = [{"question": "what " * length + word, "context": PASSAGE} for word in ("oak", "fir")]
    answers = debiasqa.predict(model, input=rows, device="cpu", **settings)["answers"]
    return [answer["logit"] for answer in answers]


def test_the_end_of_a_long_question_counts_unless_it_is_cut(tiny_model):
    assert len(set(scores(tiny_model, 20))) == 2
    assert len(set(scores(tiny_model, 20, max_question=20))) == 1


def test_a_question_that_does_not_fit_is_an_error(tiny_model):
    with pytest.raises(DebiasQAError, match="tokens that fit beside the passage"):
        scores(tiny_model, 400)


def test_a_runs_own_limit_does_not_cut_its_users_questions(recipe, tmp_path):
    debiasqa.run(out=tmp_path, max_question=10, **recipe)
    assert len(set(scores(tmp_path, 20))) == 2


def test_a_test_question_that_does_not_fit_stops_a_run_before_it_trains(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("debiasqa._runner.train._fit", None)
    rows = [{"question": "what " * 400, "context": PASSAGE, "answer": "oak"}]
    with pytest.raises(DebiasQAError, match="tokens that fit beside the passage"):
        debiasqa.run(out=tmp_path, **recipe | {"eval": rows})


def test_only_the_presets_cut_questions():
    assert RunSettings.resolve(None, {}).max_question is None
    for preset in PRESETS:
        assert RunSettings.resolve(None, {"preset": preset, "train": "a.json"}).max_question == 64
