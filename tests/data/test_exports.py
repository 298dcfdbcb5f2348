"""What annotation tools and public sets write, on texts of our own."""

import pytest

import debiasqa
from debiasqa._data.corpus import Invalid
from debiasqa._util.errors import DebiasQAError
from tests.data.samples import CAFE, as_csv, as_lines, causes, read, row

PASSAGE = "The mill was built in 1842. Ada Holm bought it. It has 4 sails."
ADA = (("Ada Holm",), ((28, 36),))
ASKED = {"id": "x", "context": PASSAGE, "question": "Who bought it?"}


def gold(tmp_path, *rows, **options):
    return [(e.answers, e.spans) for e in read(tmp_path, as_lines(rows), **options).examples]


@pytest.mark.parametrize(
    "fields",
    [
        {"answer": [[28, 36, "ANSWER"]]},
        {"answer": [28, 36]},
        {"answer": "(28, 36)"},
        {"answer": [{"start_offset": 28, "end_offset": 36, "label": 1}]},
        {"answer_start": 28, "answer_end": 36},
        {"answer": "accept", "spans": [{"start": 28, "end": 36, "label": "ANSWER"}]},
        {"answer": "ada holm", "answer_start": 28},
        {"answer": "ADA HOLM"},
    ],
    ids=str,
)
def test_ways_to_give_one_span(tmp_path, fields):
    assert gold(tmp_path, ASKED | fields) == [ADA]


def test_two_numbers_that_the_passage_holds_are_two_answers(tmp_path):
    assert gold(tmp_path, ASKED | {"answer": [4, 1842]})[0][0] == ("4", "1842")


def test_a_passage_with_a_list_of_questions(tmp_path):
    question = {"question": "Who?", "answer": "Ada Holm"}
    assert gold(tmp_path, {"id": "p", "context": PASSAGE, "questions": [question] * 2}) == [ADA] * 2
    assert gold(tmp_path, {"data": [{"paragraphs": {"context": PASSAGE, "qas": [question]}}]}) == [ADA]


@pytest.mark.parametrize(
    "fields",
    [
        {"context": f"{PASSAGE} ANSWERNOTFOUND", "answer": "ANSWERNOTFOUND"},
        {"context": f"{PASSAGE} CANNOTANSWER", "answer": "CANNOTANSWER", "answer_start": 64},
        {"context": f"{PASSAGE} CANNOTANSWER", "answer": [[64, 76]]},
        {"answer": "<No Answer>"},
        {"answer": {"text": "", "start": -1, "end": -1, "unanswerable": True}},
    ],
    ids=str,
)
def test_ways_to_say_no_answer(tmp_path, fields):
    assert gold(tmp_path, ASKED | fields) == [((), ())]


def test_the_words_of_a_marker_in_prose_are_an_answer(tmp_path):
    fields = {"context": "She knocked, and got no answer", "answer": "no answer"}
    assert gold(tmp_path, ASKED | fields) == [(("no answer",), ((21, 30),))]


def test_a_rejected_prodigy_task_is_recorded_and_stops_nothing(tmp_path, caplog):
    spans = [{"start": 28, "end": 36}]
    tasks = [ASKED | {"id": verdict, "answer": verdict, "spans": spans} for verdict in ("accept", "reject")]
    corpus = read(tmp_path, as_lines(tasks))
    assert [e.id for e in corpus.examples] == ["accept"]
    assert corpus.invalid == [Invalid("reject", "answer: the annotator rejected the task")]
    assert "skipped 1 of 2" in caplog.text


@pytest.mark.parametrize("key", ["annotations", "completions"])
def test_label_studio(tmp_path, key):
    results = [[{"value": {"start": 28, "end": 36, "text": "Ada Holm"}}], []]
    tasks = [{"id": n, "data": ASKED, key: [{"result": result}]} for n, result in enumerate(results)]
    assert gold(tmp_path, *tasks) == [ADA, ((), ())]


def test_rows_of_one_question_are_joined(tmp_path):
    rows = [row(), row(), row(answer="in 1969", answer_start=20)]
    corpus = read(tmp_path, rows)
    assert [e.answers for e in corpus.examples] == [("1969", "in 1969")]
    assert set(corpus.repairs) == {"a repeated row counted once", "several rows joined as one question"}


def test_a_further_wording_counts_in_scoring_only(tmp_path):
    assert gold(tmp_path, ASKED | {"answer": ["Mrs Holm", "Ada Holm"]}) == [
        (("Mrs Holm", "Ada Holm"), ADA[1])
    ]


def test_a_whole_word_wins_over_part_of_one(tmp_path):
    assert gold(tmp_path, ASKED | {"answer": "4"}) == [(("4",), ((55, 56),))]


def test_a_tokenized_answer_takes_the_passages_spelling(tmp_path):
    fields = {"context": "It doesn't leak, she says.", "answer": "does n't leak , she"}
    assert gold(tmp_path, ASKED | fields) == [(("doesn't leak, she",), ((3, 20),))]


def test_a_drifted_offset_chooses_an_occurrence_only_if_the_others_are_far(tmp_path):
    far, near = (PASSAGE + " So it goes." * n + " Ada Holm left." for n in (20, 0))
    fields = ASKED | {"answer": "Ada Holm", "answer_start": 40}
    assert gold(tmp_path, fields | {"context": far}) == [ADA]
    assert "occurs more than once" in causes(tmp_path, [fields | {"context": near}])[0][1]


@pytest.mark.parametrize(
    ("fields", "language", "warning"),
    [
        ({"answer": "969", "answer_start": 24}, "en", "inside a word"),
        ({}, "de", "ordinal number"),
        ({}, "am", "unreliable"),
        ({"sentence_starts": [0, 29]}, "de", None),
        ({}, "en", None),
    ],
)
def test_doubts(tmp_path, caplog, fields, language, warning):
    read(tmp_path, [row(**fields)], language=language)
    assert (warning in caplog.text) if warning else not caplog.text


def test_a_refusal_shows_every_column(tmp_path):
    header = [*(f"extra{n}" for n in range(30)), "remarks", "question", "answer"]
    with pytest.raises(DebiasQAError, match="'remarks'"):
        read(tmp_path, as_csv([header, [*"x" * 30, CAFE, "When?", "1969"]]))


@pytest.mark.parametrize("as_table", [False, True])
def test_only_submitted_argilla_responses_are_gold(tmp_path, as_table):
    ada, mill = [{"label": "a", "start": 28, "end": 36}], [{"label": "a", "start": 4, "end": 8}]
    responses = [
        ([mill, ada, mill], ["draft", "submitted", "discarded"]),
        ([[]], ["submitted"]),
        ([ada], ["draft"]),
    ]
    rows = [
        ASKED
        | {"id": str(n), "span.responses": spans, "span.responses.status": statuses, "span.suggestion": mill}
        for n, (spans, statuses) in enumerate(responses)
    ]
    content = as_csv([list(rows[0]), *(one.values() for one in rows)]) if as_table else as_lines(rows)
    for columns in (None, {"answer": "span.responses"}):
        corpus = read(tmp_path, content, on_invalid="skip", columns=columns)
        assert [(e.answers, e.spans) for e in corpus.examples] == [ADA, ((), ())]
        assert corpus.invalid == [Invalid("2", "answer: no response was submitted")]


@pytest.mark.parametrize("order", [1, -1])
def test_a_question_is_answerable_if_any_annotator_found_an_answer(tmp_path, order):
    rows = [ASKED | {"answer": "Ada Holm"}, ASKED | {"answer": "ANSWERNOTFOUND"}, ASKED | {"answer": []}]
    corpus = read(tmp_path, as_lines(rows[::order]))
    assert [(e.answers, e.spans) for e in corpus.examples] == [ADA]
    assert corpus.repairs['an answer kept over another row\'s "no answer"'] == 1


def test_a_rows_only_list_of_questions_is_found_under_any_name(tmp_path):
    asked = [{"query": "Who bought it?", "answers": ["Ada Holm"]}]
    assert gold(tmp_path, {"passage": PASSAGE, "tags": [{"name": "mill"}], "QA pairs": asked}) == [ADA]
    with pytest.raises(DebiasQAError, match="no 'question'"):
        gold(tmp_path, {"passage": PASSAGE, "easy": asked, "hard": asked})


def test_questions_that_need_several_spans_are_refused(tmp_path):
    tagged = {"question": ["who", "came"], "context": ["Ada", "and", "Bo"], "label": ["B", "O", "B"]}
    with pytest.raises(DebiasQAError, match="several spans"):
        read(tmp_path, {"data": [tagged]})
    with pytest.raises(DebiasQAError, match="several spans"):
        debiasqa.score([ASKED | {"answer": "Ada Holm"}], {"x": ["Ada", "Holm"]})
