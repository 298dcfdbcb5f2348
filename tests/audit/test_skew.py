import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from debiasqa._audit import verdicts
from debiasqa._audit.skew import by_relative_position, by_sentence
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Bootstrap
from debiasqa._shortcuts.registry import load_shortcut
from tests.helpers import example

judge_data = partial(verdicts.judge_data, shortcut=load_shortcut())


def level(examples):
    return judge_data(by_sentence(examples), by_relative_position(examples), len(examples)).level


def scattered(n, sentences, weights=None, seed=0):
    places = random.Random(seed).choices(range(1, sentences + 1), weights, k=n)
    return [example(i, sentences, k) for i, k in enumerate(places)]


def test_a_worked_spread():
    examples = [
        Example("a", "?", "x" * 100, (0, 25), ("x",), ((15, 35),)),  # Sentences of 25% and 75%.
        Example("b", "?", "y" * 10, (0,), ("y",), ((9, 10),)),
    ]
    spread = by_sentence(examples)
    assert list(spread.observed.values()) == [100, 0, 0, 0, 0]
    assert list(spread.expected.values()) == [62.5, 37.5, 0, 0, 0]
    assert (spread.judged, spread.skew.value, spread.favoured) == (1, 75, "1")
    assert list(by_relative_position(examples).observed.values()) == pytest.approx([12.5, 37.5, 0, 0, 50])


@pytest.mark.parametrize(("sentences", "k"), [(2, 1), (6, 1), (6, 3), (6, 6)])
def test_answers_in_one_position_are_skewed(sentences, k):
    assert level([example(i, sentences, k) for i in range(20)]) == "biased"


def test_a_mild_lean_needs_no_debiasing():
    assert level(scattered(400, 5, weights=[30, 24, 18, 15, 13])) == "fine"


def test_few_passages_decide_nothing_however_many_questions_they_hold():
    assert level([example(i) for i in range(3)]) == "inconclusive"
    assert level([example(i, passage=i % 2) for i in range(200)]) == "inconclusive"


def test_chance_is_seldom_called_skew():
    assert [level(scattered(10, 5, seed=seed)) for seed in range(20)].count("biased") <= 1


def test_one_sentence_passages_are_not_skewed_and_hide_no_skew():
    short = [example(f"s{i}", sentences=1) for i in range(200)]
    assert level(short) == "not_applicable"
    assert level(short + scattered(200, 4)) == "fine"
    assert level(short + [example(i) for i in range(40)]) == "biased"


@pytest.mark.parametrize(("weights", "expected"), [(None, "fine"), ([1] + [0] * 19, "biased")])
def test_unsegmented_passages_are_judged_by_relative_position(weights, expected):
    assert level([replace(e, sentence_starts=(0,)) for e in scattered(200, 20, weights)]) == expected


def test_skew_beyond_the_fifth_sentence_is_seen():
    assert level([example(i, sentences=90, answer_in=5 + i % 9) for i in range(40)]) == "biased"


def test_intervals_match_the_textbook_and_count_passages_not_questions():
    rows = np.array([[100.0 * (i % 2)] for i in range(400)])
    passages = list(map(str, range(400)))
    for copies in (1, 5):
        interval = Bootstrap(np.tile(rows, (copies, 1)), passages * copies).column(0)
        assert interval.value == 50
        assert interval.high - 50 == pytest.approx(1.96 * 50 / 20, rel=0.1)


def test_a_perfect_score_on_few_passages_is_still_uncertain():
    assert Bootstrap(np.full((10, 1), 100.0), list("abcdefghij")).column(0).low == 70


def test_squad_is_fine_and_its_one_position_subsets_are_not(public_data):
    examples = load(public_data("xquad/xquad.en.json")).examples
    assert level(examples) == "fine"
    for k in ("1", "3", "5+"):
        assert level([e for e in examples if e.training_position == k]) == "biased"


def test_thai_is_not_mistaken_for_skewed(public_data):
    assert level(load(public_data("xquad/xquad.th.json"), language="th").examples) == "fine"
