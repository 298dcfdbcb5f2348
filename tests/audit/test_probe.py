from dataclasses import replace
from functools import partial

import pytest

from debiasqa import Answer
from debiasqa._audit import verdicts
from debiasqa._audit.probe import probe
from debiasqa._data.example import POSITIONS
from debiasqa._shortcuts.placement import place
from debiasqa._shortcuts.registry import load_shortcut
from debiasqa._util.errors import DebiasQAError
from tests.helpers import example, fake_model, unanswerable

judge_model = partial(verdicts.judge_model, shortcut=load_shortcut())

EXAMPLES = [example(i, sentences=5 + i % 4, answer_in=1 + i % 5) for i in range(60)]


def test_the_same_questions_are_in_every_position():
    placements = place(EXAMPLES, 40)
    assert placements == place(EXAMPLES, 40)
    assert tuple(placements.by_position) == (*POSITIONS, "last")
    assert placements.left_out == {"not in the sample": 20}
    for position, placed in placements.by_position.items():
        for moved, original in zip(placed, placements.originals, strict=True):
            assert (moved.position, moved.question) == (position.replace("last", "5+"), original.question)
            assert position != "last" or moved.spans[0][0] >= moved.sentence_starts[-1]
            assert moved.context[slice(*moved.spans[0])] == original.answers[0]


def test_every_question_left_out_is_counted():
    plain = example("x")
    odd = [
        unanswerable("u"),
        example("short", sentences=1),
        replace(plain, spans=()),
        replace(plain, spans=plain.spans + example("x", answer_in=2).spans),
        replace(plain, spans=((0, len(plain.context)),)),
    ]
    assert place(EXAMPLES + odd, None).left_out == {
        "unanswerable": 1,
        "passage of fewer than 2 sentences": 1,
        "answer's place unknown": 1,
        "gold answers in different sentences": 1,
        "rotation would split the answer": 1,
    }


def test_short_passages_are_tested_in_fewer_positions():
    placements = place([example(i, sentences=n) for i, n in enumerate([1, 2, 3, 3, 3, 3, 9])], None)
    assert list(placements.by_position) == ["1", "2", "3", "last"]
    assert placements.left_out == {"passage of fewer than 2 sentences": 1}
    assert [sum(map(bool, column)) for column in placements.by_position.values()] == [6, 6, 5, 6]


def answering(is_right):
    return lambda examples: [
        Answer(id=e.id, text=e.answers[0] * is_right(e), start=None, end=None, score=1.0) for e in examples
    ]


def test_a_model_that_is_blind_to_the_last_sentence_leans():
    long = [example(i, sentences=20) for i in range(40)]
    result = probe(place(long, None), answering(lambda e: e.spans[0][0] < e.sentence_starts[-1]))
    assert (result.f1["last"].value, result.worst_position) == (0, "last")
    assert judge_model(result).level == "biased"


def test_hard_long_passages_are_not_taken_for_a_weak_late_position():
    mixed = [example(i, sentences=2 + 4 * (i % 2)) for i in range(200)]
    result = probe(place(mixed, None), answering(lambda e: len(e.sentence_starts) == 2))
    assert (result.asked["2"], result.asked["3"]) == (200, 100)
    assert [f1.value for f1 in result.f1.values()] == [50] * 6
    assert judge_model(result).level == "fine"


def test_a_position_is_compared_with_the_first_on_the_questions_that_take_both():
    # Of the 100 long passages, 25 fail in sentence 3. So it is 25 below the first, and not 12.5.
    mixed = [example(i, sentences=2 + 2 * (i % 2)) for i in range(200)]
    model = answering(lambda e: not (e.position == "3" and int(e.id.partition("@")[0]) % 8 == 1))
    f1 = probe(place(mixed, None), model).f1["3"]
    assert f1.value == pytest.approx(75)
    assert f1.value - f1.low == pytest.approx(196 * (0.25 * 0.75 / 100) ** 0.5, rel=0.1)


def test_one_sentence_passages_cannot_test_a_model():
    with pytest.raises(DebiasQAError, match="fewer than 2 sentences: 1"):
        place([example("a", sentences=1)], None)


@pytest.mark.parametrize("favourite", ["1", "3"])
def test_a_model_that_reads_one_position_leans(favourite):
    result = probe(place(EXAMPLES, None), fake_model([favourite]))
    assert {k: f1.value for k, f1 in result.f1.items()} == {
        k: 100 * (k == favourite) for k in (*POSITIONS, "last")
    }
    assert (result.f1_as_written.value, result.gap.value) == (20, 100)
    assert judge_model(result).level == "biased"
    case = result.worst_cases[0]
    assert (case.best.position, case.best.f1, case.worst.f1) == (favourite, 100, 0)


def test_hard_questions_that_lie_late_are_not_taken_for_position_bias():
    model = answering(lambda e: "item01" in e.question)
    result = probe(place(EXAMPLES, None), model)
    assert [f1.value for f1 in result.f1.values()] == [20] * 6
    assert (judge_model(result).level, result.worst_cases) == ("fine", [])


@pytest.mark.parametrize(("size", "positions"), [(2, ["1"]), (10, POSITIONS), (60, [])])
def test_too_few_questions_or_right_answers_decide_nothing(size, positions):
    assert judge_model(probe(place(EXAMPLES, size), fake_model(positions))).level == "inconclusive"


def test_the_model_is_called_once_and_asked_nothing_twice():
    calls = []

    def model(examples):
        calls.append([e.id for e in examples])
        return fake_model()(examples)

    probe(place([example("a"), example("b", answer_in=2)], None), model)
    assert [(len(ids), len(set(ids))) for ids in calls] == [(11, 11)]
