"""The ways in which files of fields say that one is absent."""

import pandas as pd
import pytest

from tests.data.samples import CAFE, as_csv, as_lines, causes, read, row

ASKED = {"id": "y", "context": CAFE, "question": "Who paid?"}
ABSENT = [
    {"answers": {"text": [""], "answer_start": [-1]}},
    {"answers": {"answer_start": [-1, -1], "text": ["", " "]}},
    {"answers": [{"text": "", "answer_start": -1}]},
    {"answer": {"text": None, "start": -1}},
    {"answer": {"text": "", "start": -1, "end": -1}},
    {"answer": {"text": "", "answerable": False}},
    {"answer": [-1, -1]},
    {"answer": "", "answer_start": -1},
    {"answer": None, "answer_start": -1.0},
    {"start": -1, "end": -1},
    {"answer": "", "answerable": False},
    {"answer": None, "Is Answerable": "no"},
    {"answer": "N/A", "hasAnswer": 0},
    {"answers": {"text": [""], "answer_start": [0]}, "answerable": False},
    {"answer": "", "no_answer": True},
]


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("fields", ABSENT, ids=str)
def test_an_absent_field_is_unanswerable(tmp_path, fields, form):
    record = ASKED | fields
    if form == "parquet":
        content = pd.DataFrame([record]).to_parquet()
    else:
        content = as_lines([record]) if form == "jsonl" else as_csv([record, record.values()])
    (example,) = read(tmp_path, content).examples
    assert (example.answers, example.spans) == ((), ())


def test_an_empty_answer_at_minus_one_counts_as_a_repair(tmp_path):
    padded = row(answer=["1969", ""], answer_start=[23, -1])
    corpus = read(tmp_path, [padded, ASKED | ABSENT[0]])
    assert [example.answers for example in corpus.examples] == [("1969",), ()]
    assert corpus.repairs == {'an empty answer read as "no answer"': 2}


@pytest.mark.parametrize("flag", [True, "yes", None, 0.8, "partly"])
def test_an_answer_stands_unless_the_flag_is_false(tmp_path, flag):
    assert read(tmp_path, [row(answerable=flag)]).examples[0].spans == ((23, 27),)


def test_the_flag_may_have_another_name(tmp_path):
    corpus = read(tmp_path, [ASKED | {"answer": "", "found": False}], columns={"answerable": "found"})
    assert corpus.examples[0].answers == ()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"answer": "1969", "answerable": False}, "marked as not answerable, yet has an answer"),
        ({"answer": [], "answerable": True}, "no answer, yet marked as answerable"),
        ({"answer": "", "answerable": True}, "blank answer"),
        ({"answer": "", "answerable": "partly"}, "blank answer"),
        ({"answer": "", "answer_start": 0}, "blank answer"),
        ({"answer": "", "answer_start": -1, "is_impossible": False}, "no answer, yet is_impossible is false"),
        ({"answer": "1970", "answer_start": -1}, "answer is not in the passage"),
        ({"start": -1, "end": 27}, "span lies outside the passage"),
    ],
)
def test_doubtful_rows_stay_invalid(tmp_path, fields, cause):
    assert causes(tmp_path, [ASKED | fields]) == [("y", cause)]


def test_documents_that_lack_the_answer_keep_it(tmp_path):
    record = {"question": "When?", "answer": "1969", "paragraphs": ["It seats 40."], "answerable": False}
    assert read(tmp_path, [record]).examples[0].answers == ("1969",)


def test_a_result_stored_without_split_skips_the_rows_that_it_skipped(tmp_path):
    rows = [
        row(id=1, answerable=False),
        row(id=2, answer="", answer_start=-1),
        row(id=3, answer="", answerable=False),
        row(id=4, answer="It seats 40."),
    ]

    def ids(rows, **options):
        return [example.id for example in read(tmp_path, rows, **options).examples]

    assert ids(rows, on_invalid="skip", split=None) == ["1"]
    assert ids(rows, on_invalid="skip") == ids(rows[1:], split=None) == ["2", "3", "4"]
