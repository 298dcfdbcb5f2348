"""Text without spaces is never scored by rules that split at spaces, unless the user names them."""

import pytest

import debiasqa
from debiasqa import DebiasQAError

# Model-written: a passage, its gold answer, and a prediction that is right but longer.
TEXTS = {
    "zh": ("这座图书馆位于河边。", "河边", "位于河边"),
    "ja": ("この図書館は川のそばにあります。", "川のそば", "川のそばに"),
    "th": ("ห้องสมุดอยู่กลางนคร", "นคร", "กลางนคร"),
    "ko": ("도서관은 강가에 있습니다.", "강가", "강가에"),
}
F1 = {"zh": 2 * 2 / 6, "ja": 2 * 4 / 9, "th": 2 * 3 / 10, "ko": 2 * 2 / 5}


def rows(code, english=0):
    passage, gold, _ = TEXTS[code]
    others = [{"context": "It is by the river.", "question": "Where?", "answer": "river"}] * english
    return [{"context": passage, "question": "Where?", "answer": gold}, *others]


def f1(data, predictions, **keywords):
    return debiasqa.score(data, predictions, **keywords)["scores"]["list"]["all"]["f1"]


@pytest.mark.parametrize("code", TEXTS)
def test_the_error_names_the_language_that_scores_it(code):
    predictions = [TEXTS[code][2]]
    for language in ("en", "de"):
        with pytest.raises(DebiasQAError, match=f"Pass `language='{code}'`"):
            f1(rows(code), predictions, language=language)
    assert f1(rows(code), predictions, language=code) == pytest.approx(100 * F1[code])
    assert f1(rows(code), predictions, scorer="squad") == 0


def test_the_rules_for_chinese_do_not_suit_thai():
    with pytest.raises(DebiasQAError, match="looks Thai"):
        f1(rows("th"), ["นคร"], language="zh")


def test_a_small_part_of_a_set_is_enough():
    with pytest.raises(DebiasQAError, match="1 of 20 questions"):
        f1(rows("zh", english=19), ["river"] * 20)
    assert f1(rows("zh", english=99), ["river"] * 100) == 99


def test_a_chinese_name_in_english_text_keeps_squads_rules():
    row = {
        "context": "The city is called 北京 by those who live there.",
        "question": "Name?",
        "answer": "北京",
    }
    assert f1([row], ["北"]) == 0


def test_an_audit_stops_only_if_it_scores_a_model():
    assert debiasqa.audit(rows("zh"))["questions"] == 1
    with pytest.raises(DebiasQAError, match="looks Chinese"):
        debiasqa.audit(rows("zh"), model=lambda question, passage: "河边")


def test_an_evaluation_stops_too():
    with pytest.raises(DebiasQAError, match="looks Chinese"):
        debiasqa.evaluate(lambda question, passage: "河边", eval=rows("zh"))
