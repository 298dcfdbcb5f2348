import contextlib
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._data.corpus import Invalid
from debiasqa._util.errors import DebiasQAError
from tests.data.samples import CAFE, CELLS, CODE, FLAT, HEADER, as_csv, as_lines, causes, read, row, save


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"answer": " "}, "blank answer"),
        ({"answer": None}, "blank answer"),
        ({"answer": "1970"}, "answer is not in the passage"),
        ({"answer": ["1971", "1970"], "answer_start": None}, "answer is not in the passage"),
        ({"answer": ["1969", "Zoë"]}, "answers and offsets differ in number"),
        ({"answer": True}, "answer is not text"),
        ({"answer": {"value": "1969"}}, "answer has no text"),
        ({"answer_start": 23.5}, "offset is not a whole number"),
        ({"answer_start": "about 23"}, "offset is not a whole number"),
        ({"is_impossible": True}, "marked is_impossible, yet has an answer"),
        ({"is_impossible": "maybe"}, "is_impossible is neither true nor false"),
        ({"question": "\n "}, "blank question"),
        ({"question": "Half \ud83d?"}, "question holds half of a Unicode surrogate pair"),
        ({"context": None}, "blank passage"),
        ({"context": {"a": "b"}}, "passage is not text"),
        ({"sentence_starts": [0, 30, 10]}, "sentence_starts are not ascending offsets into the passage"),
        ({"sentence_starts": [0, 900]}, "sentence_starts are not ascending offsets into the passage"),
    ],
)
def test_invalid_rows(tmp_path, fields, cause):
    corpus = read(tmp_path, [row(**fields)], on_invalid="skip")
    assert (corpus.examples, corpus.invalid) == ([], [Invalid("x", cause)])


def test_a_row_without_the_answer_field_is_not_unanswerable(tmp_path):
    assert causes(tmp_path, [row(), {"context": CAFE, "question": "Why?"}]) == [("q2", "no answer field")]


def test_stopping_lists_rows_and_the_way_on(tmp_path):
    with pytest.raises(DebiasQAError) as caught:
        read(tmp_path, as_lines([row(), *(row(id=f"bad{n}", answer="") for n in range(25))]))
    for part in (
        "25 of 26",
        "bad0 (line 2): blank answer",
        "15 more: blank answer (15)",
        "`skip_invalid=True`",
    ):
        assert part in str(caught.value)


def test_repairs_count_questions(tmp_path, caplog):
    rows = [
        row(id=1, answer=["1969", "1969", "seats"], answer_start=[22, 24, -1]),
        row(id=2, answer_start=21),
        row(),
    ]
    corpus = read(tmp_path, rows)
    assert corpus.repaired == 2
    assert corpus.repairs == {"offset off by a few characters": 2, "offset missing, found from the text": 1}
    assert "repaired 2 of 3 questions: offset off by a few characters (2)" in caplog.text


@pytest.mark.parametrize(
    "start", [1029, 1029.0, "1029", " 1029.0 ", "1029,0", "1.029", "1,029", "1 029", "1.029E+03"]
)
def test_spellings_of_an_offset(tmp_path, start):
    corpus = read(tmp_path, [row(context="a" * 2000, answer="a", answer_start=start)])
    assert corpus.examples[0].spans == ((1029, 1030),)


@pytest.mark.parametrize("start", [None, "", "NA", float("nan"), -1, 0])
def test_without_an_offset_a_repeated_answer_is_scored_but_not_placed(tmp_path, caplog, start):
    rows = [row(id=1, answer_start=start), row(id=2, answer="the", answer_start=start)]
    once, twice = read(tmp_path, rows).examples
    assert (once.spans, twice.answers, twice.spans, twice.position) == (((23, 27),), ("the",), (), None)
    assert "not for scores by position" in caplog.text


@pytest.mark.parametrize(("other_start", "spans"), [(23, ((0, 3),)), (0, ())])
def test_zero_is_a_placeholder_in_a_file_that_uses_it_as_one(tmp_path, other_start, spans):
    rows = [row(id=1, context="Ann met Ann.", answer="Ann", answer_start=0), row(answer_start=other_start)]
    assert read(tmp_path, rows).examples[0].spans == spans


def test_ids_are_made_or_read_as_text(tmp_path):
    rows = [row(id=None), row(id=7), row(id=8.0), row(id=" 007 "), row(id=0), row(id="")]
    assert [e.id for e in read(tmp_path, rows).examples] == ["q1", "7", "8", "007", "0", "q6"]


def test_every_row_with_a_repeated_id_is_refused(tmp_path):
    assert (
        causes(tmp_path, [row(id=1), row(), row(id="1", question="In which year?")])
        == [("1", "id is used more than once")] * 2
    )


def test_one_question_on_two_passages_is_two_examples(tmp_path):
    rows = [
        {"context": context, "question": "Which?", "answer": "ea" if context == CAFE else "NA"}
        for context in (CAFE, CODE)
    ]
    assert [(e.id, e.context) for e in read(tmp_path, rows).examples] == [("q1", CAFE), ("q2", CODE)]


def test_questions_are_stripped_and_passages_are_not(tmp_path):
    passage = "  Cafe\u0301\xa0of 1969.\r\n"
    (example,) = read(tmp_path, as_csv([HEADER, ["x", passage, " " * 2000 + "When\n", "1969", 11]])).examples
    assert (example.question, example.context, example.spans) == ("When", passage, ((11, 15),))


def test_unlabelled_answers_are_neither_needed_nor_checked(tmp_path):
    for rows in ([{"context": CAFE, "question": "Why?"}], [row(answer="absent", answer_start="?")]):
        assert [(e.answers, e.spans) for e in read(tmp_path, rows, labelled=False).examples] == [((), ())]


def test_all_unanswerable_is_worth_a_warning(tmp_path, caplog):
    read(tmp_path, [row(answer=[], answer_start=[])])
    assert "all count as unanswerable" in caplog.text


def test_examples_share_their_passage(tmp_path):
    first, second, *_ = read(tmp_path, as_csv([HEADER, *CELLS])).examples
    assert first.context is second.context
    assert first.sentence_starts is second.sentence_starts


@pytest.mark.parametrize(("starts", "position"), [(None, "1"), ([0, 200, 400], "3"), ("[200, 400]", "3")])
def test_text_without_sentence_marks(tmp_path, caplog, starts, position):
    rows = [row(context="ภาษาไทย " * 60 + "1969", answer_start=480, sentence_starts=starts)]
    assert read(tmp_path, rows, language="th").examples[0].position == position
    assert ("no sentence marks" in caplog.text) == (starts is None)


def test_loading_imports_no_heavy_library(tmp_path):
    code = "import sys; from debiasqa._data.corpus import load; load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, save(tmp_path, FLAT)], text=True).split()
    assert not {"torch", "datasets", "pyarrow", "openpyxl"} & set(modules)


KEYS = "id context question answers answer_start text start end data paragraphs qas annotations result value"
NAMES = st.sampled_from([*KEYS.split(), "detected_answers", "char_spans", "sentence_starts", "columns"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 23, 1.5, float("inf"), "", "1969", "[1", "[]", CAFE]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES | st.dictionaries(NAMES, VALUES, max_size=2).map(lambda fields: row(**fields)))
def test_any_json_gives_sound_examples_or_a_message(tmp_path_factory, value):
    with contextlib.suppress(DebiasQAError):
        for example in read(tmp_path_factory.getbasetemp(), [value], on_invalid="skip").examples:
            assert all(0 <= start < end <= len(example.context) for start, end in example.spans)
