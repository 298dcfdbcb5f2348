"""A reply that failed is no part of a verdict."""

from dataclasses import replace

import pytest

from debiasqa import DebiasQAError
from debiasqa._audit.probe import probe
from debiasqa._readers.reader import Reply
from debiasqa._shortcuts.placement import place
from tests.helpers import example, fake_model

PLACEMENTS = place([example(n) for n in range(50)], None)


def failing(count, position):
    """A model that is always right, but whose reply fails in one position for the first questions."""

    def answer(examples):
        failure = {
            "text": "",
            "start": None,
            "end": None,
            "fault": "empty",
            "_replies": (Reply("", "empty"),),
        }
        return [
            replace(given, **failure) if e.position == position and int(e.id.split("@")[0]) < count else given
            for e, given in zip(examples, fake_model()(examples), strict=True)
        ]

    return answer


def test_failures_in_one_position_make_no_gap():
    measured = probe(PLACEMENTS, failing(10, "3"))
    assert (measured.gap.value, measured.questions, measured.left_out) == (0, 40, {"a reply failed": 10})
    assert set(measured.asked.values()) == {40}


def test_failures_without_a_plugin_are_no_gain_of_it():
    measured = probe(PLACEMENTS, fake_model(), without=("reread", failing(10, "1")))
    assert (measured.rereading.gain.value, measured.questions) == (0, 40)


def test_many_failures_give_no_verdict():
    with pytest.raises(DebiasQAError, match=r"For 11 of 50 questions a reply failed \(11 empty\)"):
        probe(PLACEMENTS, failing(11, "3"))
