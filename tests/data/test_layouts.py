import pandas as pd
import pytest

from debiasqa._util.errors import DebiasQAError
from tests.data.samples import (
    CAFE,
    CELLS,
    EXAMPLES,
    FLAT,
    HEADER,
    PARAGRAPHS,
    SQUAD,
    as_csv,
    as_json,
    as_lines,
    causes,
    read,
    row,
)

FRAME = pd.DataFrame(FLAT)
LAYOUTS = {
    "squad": SQUAD,
    "squad without title or version": {"data": [{"paragraphs": PARAGRAPHS}]},
    "squad articles": SQUAD["data"],
    "squad articles by line": as_lines({"paragraphs": [paragraph]} for paragraph in PARAGRAPHS),
    "squad in capitals": as_json(SQUAD)
    .replace('"qas"', '"QAS"')
    .replace('"text"', '"Text"')
    .replace('"data"', '"Data"'),
    "simpletransformers": PARAGRAPHS,
    "passages with ids of their own": [{"id": "passage", **paragraph} for paragraph in PARAGRAPHS],
    "flat": FLAT,
    "flat by line": as_lines(FLAT),
    "flat as jq prints it": "\n".join(as_json(record, indent=2) for record in FLAT),
    "flat array with a row on each line": "[\n" + ",\n".join(map(as_json, FLAT)) + "\n]",
    "flat under data": {"version": 1, "data": FLAT},
    "flat under another name": {"examples": FLAT},
    "flat by id": {record["id"]: {k: v for k, v in record.items() if k != "id"} for record in FLAT},
    "flat with plain answers": [dict(zip(HEADER, cells, strict=True)) for cells in CELLS],
    "columns as lists": FRAME.to_dict("list"),
    **{f"pandas {o}": FRAME.to_json(orient=o) for o in ("columns", "index", "records", "split", "table")},
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_examples(tmp_path, content):
    corpus = read(tmp_path, content)
    assert (corpus.examples, corpus.repairs, corpus.repaired, corpus.invalid) == (EXAMPLES, {}, 0, [])


@pytest.mark.parametrize(
    "fields",
    [
        {"answers": []},
        {"answers": "[]", "context": "An empty list is []."},
        {"answers": {"text": [], "answer_start": []}},
        {"answers": "{'text': array([], dtype=object), 'answer_start': array([], dtype=int32)}"},
        {"answers": [], "is_impossible": True, "plausible_answers": [{"text": "Zoë", "answer_start": 0}]},
        {"answers": [{"text": "", "answer_start": -1}], "is_impossible": True},
        {"answer": "", "answer_start": "", "is_impossible": "TRUE"},
    ],
)
def test_unanswerable(tmp_path, fields):
    example = read(tmp_path, [row(), {"context": CAFE, "question": "Why?", **fields}]).examples[1]
    assert (example.answers, example.spans) == ((), ())


def test_haystack_export(tmp_path):
    answer = {"answer_id": 5, "text": "1969", "answer_start": 23, "answer_end": 27, "answer_category": None}
    qas = [
        {"question": "When?", "id": 262, "answers": [answer], "is_impossible": False},
        {"question": "Who?", "id": 263, "answers": [], "is_impossible": False},
    ]
    export = {"data": [{"paragraphs": [{"qas": qas, "context": CAFE, "document_id": 9}]}]}
    assert [(e.id, e.spans) for e in read(tmp_path, export, on_invalid="skip").examples] == [
        ("262", ((23, 27),))
    ]
    assert causes(tmp_path, export) == [("263", "no answer, yet is_impossible is false")]


MRQA_PASSAGE = "[DOC] [TLE] Team [PAR] The 49ers won. [PAR] 49ers fans sang."
MRQA_QUESTION = {"id": "old", "qid": "new", "question": "Who?", "answers": ["the Niners", "San Francisco"]}


@pytest.mark.parametrize(
    "content",
    [
        as_lines(
            [
                {"header": {"dataset": "Sample", "split": "dev"}},
                {
                    "id": "",
                    "context": MRQA_PASSAGE,
                    "qas": [
                        MRQA_QUESTION
                        | {"detected_answers": [{"text": "Niners", "char_spans": [[44, 48], [27, 31]]}]}
                    ],
                },
            ]
        ),
        MRQA_QUESTION
        | {
            "context": MRQA_PASSAGE,
            "detected_answers": {"text": ["Niners"], "char_spans": [{"start": [44, 27], "end": [48, 31]}]},
        },
    ],
    ids=["official", "hub"],
)
def test_mrqa_trains_on_spans_and_scores_on_answers(tmp_path, content):
    corpus = read(tmp_path, content)
    (example,) = corpus.examples
    assert (example.id, example.context, corpus.repaired) == ("new", MRQA_PASSAGE, 0)
    assert (example.answers, example.spans) == (("the Niners", "San Francisco"), ((44, 49), (27, 32)))
    assert (example.training_position, example.position) == ("3", "2")


def test_label_studio_gold_is_the_live_annotations(tmp_path):
    def marks(*values, **fields):
        return {"result": [{"type": "labels", "value": value} for value in values], **fields}

    def task(number, *annotations):
        guess = marks({"start": 0, "end": 3, "text": "Zoë"})
        data = {"text": CAFE, "question": "When?"}
        return {"id": number, "data": data, "annotations": list(annotations), "predictions": [guess]}

    cancelled = marks({"start": 4, "end": 10, "text": "opened"}, was_cancelled=True)
    tasks = [
        task(1, cancelled, marks({"start": 23, "end": 27, "text": "1969"}, {"choices": ["easy"]})),
        task(2, marks({"start": 19, "end": 27})),
        task(3, cancelled),
        task(4),
        task(5, marks({"start": 23, "end": 900})),
    ]
    examples = read(tmp_path, tasks, on_invalid="skip").examples
    assert [(e.id, e.answers, e.spans) for e in examples] == [
        ("1", ("1969",), ((23, 27),)),
        ("2", ("in 1969",), ((20, 27),)),
    ]
    assert causes(tmp_path, tasks) == [
        ("3", "answer: no span was annotated"),
        ("4", "answer: no span was annotated"),
        ("5", "span lies outside the passage"),
    ]
    assert len(read(tmp_path, tasks, labelled=False).examples) == 5


@pytest.mark.parametrize(
    "cell",
    [
        '{"text": ["1969", "Zo\\u00eb"], "answer_start": [23, 0]}',
        "{'text': ['1969', 'Zoë'], 'answer_start': [23, 0]}",
        "{'text': array(['1969',\n 'Zoë'], dtype=object), 'answer_start': array([23,  0], dtype=int32)}",
        "{'text': [np.str_('1969'), 'Zoë'], 'answer_start': [np.int64(23), 0.0]}",
        "[{'answer_start': 23, 'text': '1969'}\n {'answer_start': 0, 'text': \"Zoë\"}]",
        "{'text': ['1969' 'Zoë'], 'answer_start': [23  0]}",
        "['1969', 'Zoë']",
    ],
)
def test_answers_saved_into_one_cell(tmp_path, cell):
    (example,) = read(tmp_path, as_csv([["context", "question", "answers"], [CAFE, "Q?", cell]])).examples
    assert (example.answers, example.spans) == (("1969", "Zoë"), ((23, 27), (0, 3)))


def test_a_cell_is_never_evaluated(tmp_path):
    marker = tmp_path / "ran"
    assert causes(tmp_path, [row(answer=f"[open({str(marker)!r}, 'w')]")]) == [
        ("x", "answer is not in the passage")
    ]
    assert not marker.exists()


@pytest.mark.parametrize("answer", ["[12]", "[]", "{'a': 1}", "NA", "None", "007"])
def test_an_answer_that_looks_like_data_stays_text(tmp_path, answer):
    corpus = read(tmp_path, as_csv([HEADER, ["x", f"See {answer} here.", "Q?", answer, 4]]))
    assert corpus.examples[0].answers == (answer,)


@pytest.mark.parametrize(
    "header",
    [
        ["ID", " Context ", "QUESTION", "Answer", "Answer Start"],
        ["qid", "passage", "query", "answerText", "answerStart"],
        ["id", "context", "question", "answers.text", "answers.answer_start"],
        ["id", "context", "question", "text", "start"],
        ["id", "text", "question", "answer", "answer-start"],
    ],
)
def test_usual_column_names(tmp_path, header):
    corpus = read(tmp_path, as_csv([header, *CELLS]))
    assert (corpus.examples, corpus.repaired) == (EXAMPLES, 0)


def test_own_column_names_win_over_the_usual_ones(tmp_path):
    header = ["No", "Story", "Q", "A", "At", "context"]
    columns = {"id": "no", "context": "Story", "question": "Q", "answer": "A", "answer_start": "At"}
    rows = [[*cells, "decoy"] for cells in CELLS]
    for content in (as_csv([header, *rows]), [dict(zip(header, cells, strict=True)) for cells in rows]):
        assert read(tmp_path, content, columns=columns).examples == EXAMPLES


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (
            "Story;Q;answer\na;b;a",
            None,
            "found: 'Story', 'Q', 'answer'.*`columns={'context': 'NAME', 'question': 'NAME'}`",
        ),
        ([{"Story": "a", "question": "b", "answer": "a"}], None, "no 'context' column.*'Story'"),
        ([{"context": "a", "question": "b"}], None, "no 'answer' column"),
        (
            {"data": [{"paragraphs": [{"context": "a", "qas": [{"question": "b"}]}]}]},
            None,
            "no 'answer' column",
        ),
        (FLAT, {"id": "Key"}, "no 'Key' column"),
        (FLAT, {"contxt": "Story"}, "Did you mean 'context'"),
        (FLAT, {"context": "A", "question": "a"}, "one column to two fields"),
    ],
)
def test_missing_columns_are_an_error_even_when_skipping(tmp_path, content, columns, message):
    with pytest.raises(DebiasQAError, match=message):
        read(tmp_path, content, columns=columns, on_invalid="skip")


def test_a_name_given_twice_is_a_fault_only_if_needed(tmp_path):
    assert not causes(tmp_path, as_csv([[*HEADER, "note", "note"], [*CELLS[0], "a", "b"]]))
    fault = [("007", "question: two columns are named 'question'")]
    assert causes(tmp_path, as_csv([[*HEADER, "Question"], [*CELLS[0], "Other?"]])) == fault
    assert causes(tmp_path, as_json(FLAT[0])[:-1] + ', "question": "Other?"}') == fault


@pytest.mark.parametrize(
    ("text", "words"), [("The Rams", "Rams"), ("$5", "$5"), ("won", "won"), ("at home.", "at home.")]
)
def test_mrqa_spans_follow_a_passage_that_lost_its_indent(tmp_path, text, words):
    passage = "The Rams won $5 at home."
    start = passage.index(words)
    spans = [{"start": [start + 1], "end": [start + len(words)]}]
    row = {"qid": "a", "question": "Who?", "context": passage, "answers": [text]}
    corpus = read(tmp_path, row | {"detected_answers": {"text": [text], "char_spans": spans}})
    assert corpus.examples[0].spans == ((start, start + len(words)),)
    assert corpus.repairs == {"span counted before the passage was stripped": 1}
