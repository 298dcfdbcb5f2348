from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._evaluation.metrics import score_answer, score_examples
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._util.errors import DebiasQAError
from tests.helpers import example, unanswerable


@pytest.mark.parametrize(
    ("language", "prediction", "golds", "em", "f1"),
    [
        ("en", "The  Denver Broncos!", ["denver broncos"], 1, 1),
        ("en", "red fox", ["quick red dog", "a red fox cub"], 0, 4 / 5),
        ("en", "go go go", ["go stop"], 0, 2 / 5),
        ("en", "well-known", ["well known"], 0, 0),
        ("en", "theatre", ["atre"], 0, 0),
        ("en", "“Paris”", ["Paris"], 0, 0),  # The official scorer knows ASCII punctuation only.
        ("en", "北京", ["北京大学"], 0, 0),
        ("en", "", ["Paris"], 0, 0),
        ("en", "", [], 1, 1),
        ("en", "Paris", [], 0, 0),
        ("de", "„die Stadt“", ["eine Stadt"], 1, 1),
        ("de", "the Stadt", ["Stadt"], 0, 2 / 3),
        ("es", "¿los gatos?", ["Gatos"], 1, 1),
        ("ar", "الكتاب", ["كتاب"], 1, 1),
        ("vi", "những con mèo", ["con mèo"], 1, 1),
        ("hi", "नई दिल्ली।", ["दिल्ली"], 0, 2 / 3),
        ("zh", "北京", ["北京大学"], 0, 2 / 3),
        ("zh", "2008 年。", ["2008年"], 1, 1),
        ("ja", "東京", ["東京タワー"], 0, 4 / 7),
        ("th", "น้ำ", ["แม่น้ำ"], 0, 2 / 3),  # น้ ำ against แ ม่ น้ ำ: a mark stays on its letter.
        ("fr", "« Paris »", ["Paris"], 1, 1),
    ],
)
def test_worked_answers(language, prediction, golds, em, f1):
    assert score_answer(prediction, golds, language) == pytest.approx((em, f1))


@pytest.mark.parametrize(
    ("reply", "golds", "right"),
    [
        ("It was **the Denver  Broncos**.", ["Panthers", "Denver Broncos"], 1),
        ("Broncos of Denver", ["Denver Broncos"], 0),
        ("It has 212 steps", ["12"], 0),
        ("Ann’s boat, in the US", ["Ann"], 1),
        ("Ann’s boat, in the US", ["U.S."], 1),
        ("他住在北京市。", ["北京"], 1),
        ("The end.", ["the"], 0),
        ("", [], 1),
        ("Oak", [], 0),
        ("A", ["A"], 1),
        ("a.", ["A"], 1),
        ("C", ["A"], 0),
        ("It is class A, the best.", ["A"], 1),
        ("It has an **A** rating", ["A"], 1),
        ("A is the class.", ["A"], 1),
        ("A (the best)", ["A"], 1),
        ("It is a class C device.", ["A"], 0),
        ("A device of class C. A good one.", ["A"], 0),
        ("It lacks vitamin C", ["vitamin A"], 0),
        ("a vitamin a deficiency", ["the vitamin A"], 1),
        ("Gate B-12", ["A-12"], 0),
        ("Gate A 12", ["A-12"], 1),
        ("once upon a time", ["Once Upon A Time"], 1),
        ("Tale of Two Cities", ["A Tale of Two Cities"], 1),
        ("Her name is An.", ["An"], 1),
        ("It is an owl.", ["An"], 0),
        ("A", [], 0),
    ],
)
def test_contains_looks_for_a_gold_answers_whole_words(reply, golds, right):
    assert score_answer(reply, golds, "contains") == (right, right)


def test_under_contains_a_lone_letter_is_an_answer_among_unanswerable_questions():
    assert score_answer("A", ["A"], "contains", squad_v2=True) == (1, 1)
    assert score_answer("", ["A"], "contains", squad_v2=True) == (0, 0)


def test_a_gold_that_normalises_to_nothing_follows_the_sets_version():
    dot = replace(example("dot"), answers=(".", "Paris"))
    only_dot = replace(example("only"), answers=(".",))
    assert score_examples([dot], {"dot": ""})["all"] == {"n": 1, "em": 100, "f1": 0, "strict": 0}
    for question, value in ((dot, 0), (only_dot, 100)):
        scores = score_examples([question, unanswerable("u")], {question.id: "", "u": ""})
        assert scores["answerable"] == {"n": 1, "em": value, "f1": value, "strict": 0}


def test_slices():
    unplaced = replace(example("d"), spans=())
    examples = [example("a"), example("b", answer_in=2), example("c", answer_in=6), unplaced]
    scores = score_examples(examples, {"a": "item01", "b": "item02 and more", "d": "item01"})
    empty = {"n": 0, "em": None, "f1": None, "strict": None}
    assert scores == {
        "all": {"n": 4, "em": 50, "f1": 62.5, "strict": 50},
        "first": {"n": 1, "em": 100, "f1": 100, "strict": 100},
        "later": {"n": 2, "em": 0, "f1": 25, "strict": 0},
        "by_sentence": {
            "1": {"n": 1, "em": 100, "f1": 100, "strict": 100},
            "2": {"n": 1, "em": 0, "f1": 50, "strict": 0},
            "3": empty,
            "4": empty,
            "5+": {"n": 1, "em": 0, "f1": 0, "strict": 0},
        },
        "by_question": {"What is item01?": {"n": 2, "em": 100, "f1": 100, "strict": 100}},
        "number_errors": 0,
    }


def test_a_missing_prediction_is_not_an_abstention():
    scores = score_examples([unanswerable("said"), unanswerable("missing")], {"said": ""})
    assert scores["unanswerable"] == {"n": 2, "em": 50, "f1": 50, "strict": 50}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(), st.text(), st.sampled_from(["en", "de", "zh", "th"]))
@pytest.mark.slow
def test_scores_are_symmetric_and_bounded(one, other, language):
    em, f1 = score_answer(one, [other], language, squad_v2=True)
    assert 0 <= em <= f1 <= 1
    assert score_answer(other, [one], language, squad_v2=True) == (em, f1)
    assert score_answer(one, [other, one], language)[0] == 1


@pytest.mark.parametrize(
    ("language", "name"),
    [("en", "squad"), ("EN-gb", "squad"), ("zh_Hans", "mlqa-zh"), ("de", "mlqa-de"), ("th", "mlqa-style-th")],
)
def test_scorer_names(language, name):
    assert choose_scorer(language, None) == choose_scorer("en", name) == name


@pytest.mark.parametrize("language", ["", "english", "e", "en us", "eng", "cn"])
def test_bad_language_codes_are_refused(language):
    with pytest.raises(DebiasQAError, match="language code"):
        choose_scorer(language, None)


def test_korean_f1_counts_characters():
    # The prediction has the 4 characters of the gold answer and a particle: P = 4/5, R = 1.
    assert score_answer("부산 항구는", ["《부산 항구》"], "ko") == pytest.approx((0, 8 / 9))
    assert score_answer("부산 항구는", ["부산 항구"], "mlqa-style-ko") == pytest.approx((0, 1 / 2))
    with pytest.raises(DebiasQAError, match="no scorer 'bleu'"):
        choose_scorer("en", "bleu")
