from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import debiasqa
from debiasqa._data.sampling import mix, sample
from tests import tiny


def pool(first, later, unanswerable=0):
    answers = ["Oak"] * first + ["Ash"] * later + [None] * unanswerable
    return [tiny.example("Oak elm. Ash fig.", answer, id=str(i)) for i, answer in enumerate(answers)]


def counts(examples):
    found = Counter(example.training_position for example in examples)
    return found["1"], found["2"], found[None]


@pytest.mark.parametrize(
    ("source", "share", "size", "expected"),
    [
        ((50, 50), 0.8, 20, (16, 4, 0)),
        ((40, 50), 0.8, None, (40, 10, 0)),
        ((90, 3), 0.9, 1000, (27, 3, 0)),
        ((5, 7), 0, None, (0, 7, 0)),
        ((40, 50, 50), 0.8, None, (40, 10, 50)),
        ((40, 50, 50), 0.8, 20, (8, 2, 10)),
    ],
)
def test_a_mixture_is_as_large_as_its_scarcer_part_allows(source, share, size, expected):
    assert counts(mix(pool(*source), "1", share, size)) == expected


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 1), st.none() | st.integers(1, 70))
def test_the_share_is_right_to_one_question(first, later, share, size):
    inside, outside, _ = counts(mix(pool(first, later), "1", share, size))
    assert abs(inside - share * (inside + outside)) <= 1
    assert inside + outside <= (size or first + later)


def test_a_share_of_one_is_the_plain_subset():
    assert mix(pool(30, 30), "1", 1, 10) == sample(pool(30, 0), 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"answer_share": 0.8}, "Name it with `answer_sentence`"),
        ({"answer_share": 80, "answer_sentence": 1}, "`answer_share`"),
        (
            {"answer_share": 0.8, "answer_sentence": 1, "train": "demo:train"},
            "626 of its 626 answers lie there",
        ),
    ],
)
def test_a_mixture_that_cannot_be_is_refused(recipe, tmp_path, settings, message):
    with pytest.raises(debiasqa.DebiasQAError, match=message):
        debiasqa.run(out=tmp_path / "run", **recipe | settings)
