from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._evaluation.metrics import score_answer, score_examples
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.strict import strict_match
from debiasqa._evaluation.threshold import best_null_threshold
from tests.helpers import example, unanswerable

SAME = [
    ("Tarn", " TARN\n"),
    ("Straße", "STRASSE"),
    ("café", "cafe\u0301"),
    ("New York", "new \n\u00a0york"),
    ("Smith, John", "Smith , John"),
    ("12.50", "12.50."),
    ("12.50", '"12.50",'),
    ("50", "...50"),
    ("Tarn", "“Tarn”."),
    ("Tarn", "(Tarn)"),
    ("Tarn", "**`Tarn`**"),
    ("A", "**A**"),
    ("TICKET CP", "-TICKET CP"),
    ("Depot", "Depot -"),
    ("1969", "1969—"),
    ("1969", "1969)"),
    ("12 March 2031", "(12 March 2031)"),
    ("Apollo 11", 'Apollo 11"'),
    ("-40.00", "−40.00"),
    ("-40.00", "– 40.00."),
    ("(40.00)", "“(40.00)”."),
    ("$5", "$ 5"),
    ("5%", "5 %."),
    ("C++", "c++."),
    ("北京大学", "《北京大学》。"),
    ("2008年", "2008 年，"),
    ("नई दिल्ली", "नई दिल्ली।"),
]
DIFFERENT = [
    *[
        ("40.00", other)
        for other in ("-40.00", "−40.00", "+40.00", "(40.00)", "（40.00）", "40.00-", "40", "<40.00")
    ],
    *[("12.50", other) for other in ("1250", "12,50", "12 50", "12. 50", "12.5")],
    *[("5", other) for other in ("5%", "$5", "5€", "#5", "5°", '5"', ".5", ",5")],
    *[("A", other) for other in ("A-", "A+", "A*", "the", "")],
    *[("A/12", other) for other in ("A12", "A-12", "A 12", "12")],
    *[("C", other) for other in ("C++", "C#")],
    ("1250", "12 50"),
    ("-.50", "-50"),
    ("-.50", ".50"),
    ("-$5", "$5"),
    ("-Rp 5.000", "Rp 5.000"),
    ("-40 degrees", "40 degrees"),
    ("40 EUR-", "40 EUR"),
    ("($1,200.50)", "$1,200.50"),
    ("$(40)", "$40"),
    ("(4.2 million)", "4.2 million"),
    ("5'", '5"'),
    (".NET", "NET"),
    ("1/12/2031", "11/2/2031"),
    ("m²", "m2"),
    ("the Broncos", "Broncos"),
    ("a part", "apart"),
    ("पानी पत", "पानीपत"),
    ("-", ""),
]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_case_white_space_and_outer_punctuation_are_ignored(one, other):
    assert strict_match(one, [other])
    assert strict_match(other, ["something else", one])


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_signs_and_the_inside_of_a_value_count(one, other):
    assert not strict_match(one, [other])
    assert not strict_match(other, [one])


NUMBERS = st.from_regex(r"[-+$]?[0-9]{0,3}[.,]?[0-9]{1,3}([ /:-][0-9]{1,2})?[%-]?", fullmatch=True)
WRAPPINGS = st.sampled_from(["{}", " {}\n", "{}.", "“{}”,", '"{}"', "「{}」。", "¿{}?", "**{}**"])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(NUMBERS, NUMBERS, WRAPPINGS, st.integers(0, 9))
def test_a_number_matches_itself_and_no_other_however_it_is_wrapped(number, other, wrapping, place):
    wrapped = wrapping.format(number)
    assert strict_match(wrapped, [number])
    assert strict_match(wrapped, [other]) == (number == other)
    place %= len(number)
    assert not strict_match(wrapped, [number[:place] + number[place + 1 :]])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.text())
def test_any_text_matches_itself_and_only_a_blank_one_is_no_answer(text):
    assert strict_match(f" {text}\n", [text])
    assert strict_match(text, []) == (not text.strip())


def test_the_scorer_strict_gives_all_or_nothing():
    assert choose_scorer("de", "strict") == "strict"
    assert score_answer("12.50.", ["12.50"], "strict") == (1, 1)
    assert score_answer("12.50 net", ["12.50"], "strict") == (0, 0)


def test_a_strict_null_threshold_abstains_rather_than_give_a_wrong_number():
    examples = [replace(example(n), answers=("12.50",)) for n in range(2)] + [unanswerable("u")]
    texts, margins = ["1250", "1250", "9"], [2.0, 2.0, 1.0]
    assert best_null_threshold(examples, texts, margins, "squad") > 2
    assert best_null_threshold(examples, texts, margins, "strict") < 1


@pytest.mark.parametrize(
    ("scorer", "prediction", "golds", "errors"),
    [
        ("squad", "1250", ["12.50"], 1),
        ("squad", "40.00", ["-40.00"], 1),
        ("squad", "C", ["C++"], 1),
        ("squad", "B", ["B-"], 1),
        ("squad", "A12", ["A/12"], 1),
        ("squad", "1250", ["12.50", "about 1250"], 1),
        ("squad", "1250", ["12.50", "1250"], 0),
        ("squad", "the Broncos", ["Broncos"], 0),
        ("squad", "the 12.50 fee", ["12.50 fee"], 0),
        ("squad", "May 5 2031", ["May 5, 2031"], 0),
        ("squad", "US", ["U.S."], 0),
        ("squad", "13", ["12.50"], 0),
        ("mlqa-zh", "2008年，北京", ["2008年北京"], 0),
        ("contains", "It is 12.50, due in 3 days.", ["12.50"], 0),
        ("contains", "It is -12.50.", ["12.50"], 1),
        ("strict", "1250", ["12.50"], 0),
    ],
)
def test_number_errors_are_those_that_em_hides(scorer, prediction, golds, errors):
    asked = replace(example("q"), answers=tuple(golds))
    assert score_examples([asked], {"q": prediction}, scorer)["number_errors"] == errors
