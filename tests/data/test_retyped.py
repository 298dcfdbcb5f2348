"""Answers that a person or a model typed again, in place of copying them."""

import pytest

from debiasqa._data.align import align_all
from debiasqa._data.records import Answer, RowError
from tests.data.samples import read

MARKS = "answer's quotation marks, dashes or dots spelled as in the passage"
STOP = "a full stop after the answer left out"
QUOTES = "quotation marks round the answer left out"
CASE = "answer's letter case spelled as in the passage"


@pytest.mark.parametrize(
    ("typed", "printed", "causes"),
    [
        ('the "Old Kiln"', "the “Old Kiln”", {MARKS}),
        ("the 'Old Kiln'", "the “Old Kiln”", {MARKS}),
        ('der "Alte Ofen"', "der „Alte Ofen“", {MARKS}),
        ('le "Four"', "le « Four »", {MARKS}),
        ("the potter’s shed", "the potter's shed", {MARKS}),
        ("doesn't leak", "doesn’t leak", {MARKS}),
        ("Hawai'i", "Hawaiʼi", {MARKS}),
        ("1914-1918", "1914–1918", {MARKS}),
        ("9-11 weeks", "9 – 11 weeks", {MARKS}),
        ("clay--not sand", "clay—not sand", {MARKS}),
        ("-12.5 degrees", "−12.5 degrees", {MARKS}),
        ("and so... on", "and so… on", {MARKS}),
        ("clay and sand.", "clay and sand", {STOP}),
        ("1,250.00.", "1,250.00", {STOP}),
        ("陶土。", "陶土", {STOP}),
        ("Clay and sand.", "clay and sand", {STOP, CASE}),
        ("The potter's shed.", "the potter’s shed", {STOP, CASE, MARKS}),
        ('the "Old Kiln."', "the “Old Kiln”", {STOP, MARKS}),
        ('"clay and sand".', "clay and sand", {STOP, QUOTES}),
    ],
)
def test_a_retyped_answer_takes_the_passages_spelling(typed, printed, causes):
    (found,) = align_all([Answer(typed)], f"See {printed} here")
    assert (found.text, found.span) == (printed, (4, 4 + len(printed)))
    assert set(found.repairs) == {*causes, "offset missing, found from the text"}


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("9-12 weeks", "9–11 weeks"),
        ("9-1", "9–11"),
        ("9-11", "9–11.5"),
        ("9-11", "3.9–11"),
        ("9-11", "−9–11"),
        ("-11 weeks", "9–11 weeks"),
        ("-40", "total – 40"),
        ("-40.", "40"),
        ("40.", "−40"),
        ("40.", "-$40"),
        ("50.", "12.50"),
        ("12.", "12.50"),
        ("5.", ".5"),
        ("1.", "1,250"),
        ("1250.", "12.50"),
        ("12. 50.", "12.50"),
        ("3.", "3/4"),
        ("a 6' pipe", "a 6″ pipe"),
        ("sand.", "sandstone"),
        ("No.", "no clay"),
        ('"."', "clay"),
    ],
)
def test_no_number_sign_or_word_is_changed(typed, printed):
    with pytest.raises(RowError, match="not in the passage"):
        align_all([Answer(typed)], f"See {printed} here")


def test_an_offset_chooses_among_retyped_occurrences():
    passage = "Ann’s cup and Ann’s jug"
    assert align_all([Answer("Ann's", 14)], passage) == [("Ann’s", (14, 19), (MARKS,))]
    assert align_all([Answer("Ann's")], passage) == [("Ann’s", None, (MARKS,))]


def test_only_the_occurrence_with_the_same_sign_counts():
    assert align_all([Answer("40.")], "from −40 to 40 degrees")[0].span == (12, 14)


def test_a_full_stop_is_not_taken_for_a_decimal_point():
    assert align_all([Answer("12.")], "12.50 for 12 cups")[0].span == (10, 12)


def test_an_exact_answer_leaves_a_further_wording_as_it_is():
    found = align_all([Answer("Ann's cup"), Answer("cup")], "Ann’s cup")
    assert [(answer.text, answer.span) for answer in found] == [("Ann's cup", None), ("cup", (6, 9))]


def test_loading_counts_retyped_answers_by_cause(tmp_path):
    typed = ["Ann's cup", "3-4 cups.", "3-5 cups"]
    rows = [{"context": "Ann’s cup holds 3–4 cups of tea", "question": "What?", "answer": t} for t in typed]
    corpus = read(tmp_path, rows, on_invalid="skip")
    assert [example.answers for example in corpus.examples] == [("Ann’s cup",), ("3–4 cups",)]
    assert (corpus.repairs[MARKS], corpus.repairs[STOP]) == (2, 1)
    assert [bad.id for bad in corpus.invalid] == ["q3"]
