"""The skew within groups of questions, and the verdicts on data that follow from it."""

import random
from dataclasses import replace

import numpy as np
import pytest

import debiasqa
from benchmarks import placebos
from debiasqa._audit.group_skew import held_out_skew, margin
from debiasqa._audit.places import places
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from tests.audit.forms import forms, groups_of
from tests.helpers import example


def excess(*answers_in):
    """Answers in passages of four equal parts."""
    return 100 * (np.eye(4)[list(answers_in)] - 0.25)


def test_worked_skews():
    # Each passage chooses the other's place, which holds 100% of its answers where 25% are expected.
    assert held_out_skew(excess(2, 2), [0, 1]) == 75
    # Each chooses a place that holds none of the other's.
    assert held_out_skew(excess(0, 1), [0, 1]) == -25
    # One passage cannot confirm itself.
    assert held_out_skew(excess(2, 2), [0, 0]) == 0
    # Every split is {0, 0} and {0, 1}. The first chooses place 0, where the second has 50 - 25. The second
    # chooses places 0 and 1, where the first has 100 - 50.
    assert held_out_skew(excess(0, 0, 0, 1), [0, 1, 2, 3]) == pytest.approx((25 + 50) / 2)


def test_over_all_ways_to_place_three_answers_the_skew_is_zero():
    skews = [held_out_skew(excess(*answers), [0, 1, 2]) for answers in np.ndindex(4, 4, 4)]
    assert np.mean(skews) == pytest.approx(0, abs=1e-9)


def test_worked_margins():
    assert margin(range(100), tests=1) == pytest.approx(1.96 * 50 / 10, abs=0.01)
    assert margin([*range(100)] * 3, tests=10) == pytest.approx(2.807 * 50 / 10, abs=0.01)
    assert margin(range(4), tests=1) == 75


def test_worked_places():
    placed = places([Example("a", "?", "x" * 100, (0, 10, 20, 40), ("x",), ((12, 13),))])
    shares = {name: (one.observed[0].tolist(), one.expected[0].tolist()) for name, one in placed.items()}
    assert shares["sentence"] == ([0, 1, 0, 0, 0], [0.1, 0.1, 0.2, 0.6, 0])
    assert shares["sentence_from_end"] == ([0, 0, 1, 0, 0], [0.6, 0.2, 0.1, 0.1, 0])
    # The second of four sentences covers 25% to 50%.
    assert shares["fifth"][0] == pytest.approx([0, 0.6, 0.4, 0, 0])
    assert shares["fifth"][1] == pytest.approx([0.08, 0.08, 0.12, 0.24, 0.48])


def test_fixed_places_are_biased_though_the_answers_lie_everywhere():
    findings = debiasqa.audit(forms(30))
    assert findings["by_sentence"]["skew"]["value"] < 10
    assert (findings["conclusion"]["level"], findings["conclusion"]["own_places"]) == ("biased", True)
    assert "only if the layout can change" in findings["conclusion"]["advice"]
    assert "rotate.share" in findings["conclusion"]["advice"]
    assert "In our tests" not in findings["conclusion"]["reason"]
    date = groups_of(findings)["What is the date?"]
    assert (date["count"], date["usual_place"], date["usual_share"]) == (30, "sentence 3", 100)
    assert date["skew"]["low"] < date["skew"]["value"] == pytest.approx(82, abs=2)
    assert date["tenths"][4] + date["tenths"][5] == 100


def test_a_random_order_is_fine_and_no_cost_is_quoted_for_forms():
    verdict = debiasqa.audit(forms(60, shuffled=range(5)))["conclusion"]
    assert (verdict["level"], verdict["own_places"]) == ("fine", False)
    one_field = [row for row in forms(60) if "carrier" in row["question"]] + forms(20, seed=1)[1::5]
    assert "our tests" not in debiasqa.audit(one_field)["conclusion"]["reason"].lower()


def test_one_fixed_field_among_many_is_enough():
    findings = debiasqa.audit(forms(40, fields=12, shuffled=range(1, 12)))
    assert (findings["within_questions"]["level"], findings["verdict"]["level"]) == ("fine", "biased")
    assert "“What is the carrier?” has 100% of its answers in sentence 1" in findings["verdict"]["reason"]


def test_a_rare_question_does_not_decide_for_the_data():
    rare = [row | {"question": "Who ships it?"} for row in forms(12, fields=6)[::6]]
    findings = debiasqa.audit(forms(200, shuffled=range(5)) + rare)
    assert (groups_of(findings)["Who ships it?"]["level"], findings["verdict"]["level"]) == ("biased", "fine")


def test_a_place_is_found_near_the_end_of_documents_of_any_length():
    findings = debiasqa.audit(forms(60, fields=3, filler=lambda rng: rng.randrange(6)))
    assert groups_of(findings)["What is the number?"]["usual_place"] == "the second-last sentence"
    assert findings["verdict"]["level"] == "biased"


@pytest.mark.parametrize("has_marks", [True, False])
def test_a_place_is_found_among_hundreds_of_sentences(has_marks):
    rng = random.Random(0)
    examples = []
    for number in range(100):
        one = example(number, sentences=99, answer_in=20 * (number % 5) + rng.randrange(6, 15))
        starts = one.sentence_starts if has_marks else (0,)
        examples.append(replace(one, question=f"Clause {number % 5}?", sentence_starts=starts))
    assert placebos.data_level(examples) == "biased"
    assert placebos.data_level(placebos.shuffled(examples, rng)) == "fine"


@pytest.mark.parametrize(("documents", "fields"), [(3, 20), (10, 4), (10, 20)])
def test_small_groups_add_up_to_no_false_skew(documents, fields):
    for seed in range(15):
        assert placebos.data_level(placebos.forms(documents, fields, random.Random(seed))) != "biased"


def test_many_groups_of_three_add_up_to_a_real_skew():
    examples = [replace(example(n, 4, 1 + n // 3 % 4), question=f"Q{n // 3}?") for n in range(120)]
    assert placebos.data_level(examples) == "biased"


def test_a_lean_that_all_questions_share_is_not_called_their_own():
    verdict = debiasqa.audit("demo:train")["verdict"]
    assert (verdict["level"], verdict["own_places"]) == ("biased", False)


def test_the_audit_says_which_split_it_took(invoke, tmp_path):
    prose = {"context": "It seats 40. It opened in 1969.", "question": "When?", "answer": "1969"}
    own = prose | {"context": "Opened 1969", "sentence_starts": [0, 7]}
    findings = debiasqa.audit([*forms(2), prose, own])
    assert (findings["split"], findings["split_passages"]) == (
        "lines",
        {"lines": 2, "sentences": 1, "given": 1},
    )
    assert debiasqa.audit(forms(2), split="sentences")["split_passages"] == {"sentences": 2}

    rows = "".join(f'"Port: p{n}q\nFee: f{n}q",p{n}q,f{n}q\n' for n in range(20))
    (table := tmp_path / "forms.csv").write_text(f"text,port,fee\n{rows}")
    output = invoke("audit", table, "--field", "port", "--field", "fee=How much?").stdout
    assert "Passages are split into lines." in output
    assert "How much?" in output
    assert "Questions have places of their own" in output


def test_answers_that_are_their_whole_passages_are_not_cleared():
    rows = [{"context": f"Answer {n}", "question": f"Why {n}?", "answer": f"Answer {n}"} for n in range(20)]
    assert debiasqa.audit(rows)["conclusion"]["headline"].startswith("The answers are their whole passages")


@pytest.mark.parametrize(
    ("name", "language", "level"),
    [
        ("fields/cord-test.json.gz", "en", "biased"),
        ("fields/cuad-test.json.gz", "en", "biased"),
        ("other/squadshifts-reddit.json", "en", "fine"),
        ("xquad/xquad.zh.json", "zh", "fine"),
    ],
)
def test_public_data(public_data, name, language, level):
    assert debiasqa.audit(public_data(name), language=language)["verdict"]["level"] == level


def test_squad_is_fine_until_each_question_word_has_its_own_sentence(public_data):
    examples = load(public_data("squad/dev-v1.1.json")).examples
    own = {"who ": "1", "when ": "2", "how many ": "3", "where ": "4"}
    filtered = [
        one
        for one in examples
        for opening, position in own.items()
        if one.question.lower().startswith(opening) and one.training_position == position
    ]
    assert (placebos.data_level(examples), placebos.data_level(filtered)) == ("fine", "biased")
