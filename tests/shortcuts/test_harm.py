"""The audit's limits, and what its verdicts say is at stake."""

from dataclasses import replace

import pytest

from debiasqa._audit import verdicts
from debiasqa._audit.probe import probe
from debiasqa._audit.skew import Spread
from debiasqa._evaluation.intervals import Interval
from debiasqa._shortcuts.harm import LOSS_THAT_MATTERS, Harm, harm
from debiasqa._shortcuts.placement import place
from debiasqa._shortcuts.registry import load_shortcut
from tests.helpers import example, fake_model

CURVE = Harm.through([(80, 14), (10, 0), (30, -1), (50, 1), (60, 4), (70, 3)])


@pytest.fixture
def known_curve(monkeypatch):
    monkeypatch.setattr("debiasqa._shortcuts.position.harm", lambda measure: CURVE)


def judge(skew, margin=2, *, first_sentence=20, judged=100, shortcut="position"):
    """100 answers, whose first sentences make up `first_sentence` percent of their passages."""
    expected = {"1": first_sentence, "2": 100 - first_sentence}
    spread = Spread({"1": 100, "2": 0}, expected, judged, Interval(skew, skew - margin, skew + margin))
    return verdicts.judge_data(spread, None, 100, load_shortcut(shortcut))


def test_a_worked_curve():
    assert CURVE.losses == (0, 0, 1, 4, 4, 14)
    assert [CURVE.loss_at(value) for value in (0, 40, 55, 75, 100)] == [0, 0.5, 2.5, 9, 14]
    assert CURVE.limit == 50  # A loss of 2 is a third of the way from 50 to 60.
    assert (CURVE.within(40).loss_at(37.5), CURVE.within(40).limit) == (9, 25)
    assert CURVE.within(100) == CURVE


@pytest.mark.parametrize("measure", ["skew_by_sentence", "skew_by_fifth", "gap"])
def test_the_measured_curves_pass_the_loss_that_matters(measure):
    curve = harm(measure)
    assert 0 < curve.limit < curve.measured[-1]
    assert curve.loss_at(curve.limit) <= LOSS_THAT_MATTERS < curve.loss_at(curve.limit + 5)


@pytest.mark.parametrize(
    ("skew", "level", "loss"),
    [(20, "fine", "under 1"), (49, "inconclusive", "about 1"), (75, "biased", "7 to 11")],
)
def test_a_verdict_on_data_says_what_is_at_stake(known_curve, skew, level, loss):
    verdict = judge(skew)
    assert verdict.level == level
    assert f"lost {loss} F1" in verdict.reason


@pytest.mark.parametrize(
    ("first_sentence", "judged", "limit"),
    [(20, 100, 50), (40, 100, 40), (50, 100, 30), (90, 100, 30), (60, 50, 50)],
)
def test_the_limit_shrinks_with_the_room_for_skew(known_curve, first_sentence, judged, limit):
    """In the last case, half of the passages have one sentence, and the others are like the first case's."""
    assert f"; {limit} or more counts" in judge(5, first_sentence=first_sentence, judged=judged).reason


def test_no_loss_is_quoted_for_skew_towards_a_later_sentence():
    spread = Spread({"1": 0, "2": 100}, {"1": 70, "2": 30}, 100, Interval(70, 68, 72))
    verdict = verdicts.judge_data(spread, None, 100, load_shortcut())
    assert verdict.level == "biased"
    assert verdict.reason.endswith("counts as skewed.")


def test_a_verdict_on_a_model_says_what_is_at_stake_for_position_only(known_curve):
    measured = probe(place([example(i) for i in range(60)], None), fake_model(["1"]))
    within = replace(measured, gap=Interval(75, 70, 90))
    assert (
        "with a gap of 70.0 to 80.0 lost 4 to 14 F1" in verdicts.judge_model(within, load_shortcut()).reason
    )
    assert verdicts.judge_model(measured, load_shortcut("overlap")).reason.endswith(
        "10 or more counts as leaning."
    )


def test_no_loss_is_quoted_for_a_model_that_leans_towards_a_later_sentence(known_curve):
    measured = probe(place([example(i) for i in range(60)], None), fake_model(["3"]))
    verdict = verdicts.judge_model(replace(measured, gap=Interval(75, 70, 90)), load_shortcut())
    assert verdict.reason.endswith("counts as leaning.")


def test_no_loss_is_quoted_outside_what_was_measured():
    measured = probe(place([example(i) for i in range(60)], None), fake_model(["1"]))
    assert measured.gap.value == 100
    assert verdicts.judge_model(measured, load_shortcut()).reason.endswith(
        "leaning. Our tests went no higher than 52.8, so they do not tell what this costs."
    )
    assert "lost" not in judge(90).reason
    assert "lost" not in judge(3).reason
    assert "lost" not in judge(45, first_sentence=50).reason  # Its limit is scaled to short passages.


def test_other_shortcuts_keep_their_rule_of_thumb(known_curve):
    assert (judge(35).level, judge(35, shortcut="overlap").level) == ("fine", "biased")
    assert judge(35, shortcut="overlap").reason.endswith("30 or more counts as skewed.")
