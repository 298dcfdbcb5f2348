"""Entities, word positions, tables of documents and lists of answers, which only look like questions."""

import json
import shlex

import pandas as pd
import pytest

from debiasqa._util.errors import DebiasQAError
from tests.data.samples import as_csv, as_lines, read, row, save

TEXT = "Marta Quill moved to Osterby in March ."
WORDS = TEXT.split()
TRIPLES = [[0, 11, "person"], [21, 28, "town"]]
OBJECTS = [{"start": start, "end": end, "label": label} for start, end, label in TRIPLES]
TAGS = ["B-person", "I-person", "O", "O", "B-town", "O", "O", "O"]


def in_form(form, records):
    if form == "csv":
        return as_csv([records[0], *(record.values() for record in records)])
    if form == "parquet":
        return pd.DataFrame(records).to_parquet()
    return as_lines(records) if form == "jsonl" else {"data": records}


FORMS = ["json", "jsonl", "csv", "parquet"]
ENTITIES = {
    "spaCy": [[TEXT, {"entities": TRIPLES}]] * 2,
    "spaCy by line": as_lines([[TEXT, {"entities": TRIPLES}]] * 2),
    "spaCy with objects": [[TEXT, {"ents": OBJECTS}]],
    "spaCy's annotator": {"classes": ["person", "town"], "annotations": [[TEXT, {"entities": TRIPLES}]]},
    "bare pairs": [[TEXT, TRIPLES]],
    "Doccano": [{"id": 1, "text": TEXT, "label": []}, {"id": 2, "text": TEXT, "label": TRIPLES}],
    "Prodigy": [{"text": TEXT, "answer": "accept", "spans": OBJECTS}],
    "GLiNER": [{"ner": [[0, 1, "person"]], "tokenized_text": WORDS}],
    "words and spans": [{"sentence": WORDS, "marks": [["person", 0, 1]]}],
    "tags under any name": [{"text": WORDS, "gold": TAGS}],
    "a word on each row": "sentence,word,tag\n1,Marta,B-person\n1,moved,O\n",
    **{f"tags in {form}": in_form(form, [{"words": WORDS, "labels": TAGS}]) for form in FORMS},
    **{f"numbered tags in {form}": in_form(form, [{"tokens": WORDS, "ner_tags": [1, 0]}]) for form in FORMS},
}


@pytest.mark.parametrize("content", ENTITIES.values(), ids=ENTITIES)
def test_named_entities_are_refused_as_such(tmp_path, content):
    with pytest.raises(DebiasQAError, match=r"named entities.*one row for each entity"):
        read(tmp_path, content, on_invalid="skip")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("document", "words", "start", "end"),
    [
        ("text", "text", "start", "end"),
        ("Text", "text", "start_offset", "end_offset"),
        ("content", "content", "start", "end"),
        ("text", "note", "start", "end"),
    ],
)
def test_an_entitys_own_text_is_its_answer(tmp_path, form, document, words, start, end):
    text = f"{TEXT} Osterby is small ."
    entities = [{words: text[a:b], "type": label, end: b, start: a} for a, b, label in TRIPLES]
    content = in_form(form, [{"entities": entities, document: text}])
    corpus = read(tmp_path, content, columns={"question": "type", "context": document})
    assert [(e.context, e.question, e.answers, e.spans) for e in corpus.examples] == [
        (text, "person", ("Marta Quill",), ((0, 11),)),
        (text, "town", ("Osterby",), ((21, 28),)),
    ]
    assert not corpus.repairs


def test_the_refusal_names_the_label_to_ask(tmp_path):
    with pytest.raises(DebiasQAError, match=r"named entities.*`columns={'question': 'label'}`"):
        read(tmp_path, [{"text": TEXT, "entities": OBJECTS}])


def test_a_question_may_still_have_its_own_context(tmp_path):
    asked = {"question": "Where?", "context": "To Osterby .", "start": 3, "end": 10}
    (example,) = read(tmp_path, [{"context": TEXT, "qas": [asked]}]).examples
    assert (example.context, example.answers) == ("To Osterby .", ("Osterby",))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(
    ("start", "end", "columns"),
    [
        ("start_position", "end_position", None),
        ("startToken", "endToken", None),
        ("start", "end", None),
        ("first", "last", {"answer_start": "first", "answer_end": "last"}),
    ],
)
def test_word_positions_are_refused_as_such(tmp_path, form, listed, start, end, columns):
    places = [([0], [1]), ([4], [4]), ([], [])] if listed else [(0, 1), (4, 4), (6, 6)]
    records = [{"context": TEXT, "query": "Find it.", start: first, end: last} for first, last in places]
    with pytest.raises(DebiasQAError, match="word positions, but offsets must count characters"):
        read(tmp_path, in_form(form, records), columns=columns, on_invalid="skip")


def test_offsets_near_the_start_are_not_taken_for_word_positions(tmp_path):
    records = [
        {"context": TEXT, "question": question, "start": 0, "end": 5} for question in ("Who?", "Name?")
    ]
    assert [e.answers for e in read(tmp_path, records).examples] == [("Marta",)] * 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("document", "more"), [("text", ""), ("OCR text", " `columns={'context': 'OCR text'}`")]
)
def test_a_table_of_documents_is_told_its_fields(tmp_path, form, document, more):
    records = [{"person": "Marta Quill", "id": "d1", document: TEXT, "new town": "Osterby"}]
    with pytest.raises(DebiasQAError, match="one row for each document") as caught:
        read(tmp_path, in_form(form, records))
    assert f"`fields=['person', 'new town']`{more}." in str(caught.value)


def test_a_misnamed_question_column_gets_no_other_advice(tmp_path):
    with pytest.raises(DebiasQAError, match=r"'answer'\)\. Add a header"):
        read(tmp_path, [{"context": TEXT, "Q": "Who?", "answer": "Marta"}])


@pytest.mark.parametrize(
    ("passage", "answer"),
    [
        ("Turn the dial.", "Turn the dial."),
        (" Wait. Then stir!\n", "wait. Then stir"),
        ("转动旋钮。", "转动旋钮"),
    ],
)
def test_answers_that_are_their_whole_passage_get_a_warning(tmp_path, caplog, passage, answer):
    copied = {"context": passage, "question": "How?", "answer": answer}
    read(tmp_path, [copied, *(row(id=number) for number in range(10))])
    assert "whole passage" not in caplog.text
    read(tmp_path, [copied, copied, row()])
    assert "2 of 3 answers are the whole passage" in caplog.text


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_long_sentences_with_line_breaks_suggest_split(tmp_path, caplog, gap):
    passage = gap.join(["and the river ran on past the mill"] * 20) + " in 1969"
    read(tmp_path, [row(context=passage, answer_start=None)])
    assert "no sentence marks" in caplog.text
    assert ("`split='lines'`" in caplog.text) == (gap == "\n")


def test_the_flags_in_a_tables_refusal_work_as_printed(tmp_path, invoke):
    path = save(tmp_path, as_csv([["body", "person", "Marta's town"], [TEXT, "Marta Quill", "Osterby"]]))
    refusal = " ".join(invoke("audit", path).stderr.split())
    flags = shlex.split(refusal.partition("stand in the text: ")[2].partition(". Otherwise")[0])
    assert flags == ["--field", "person", "--field", "Marta's town", "--columns", "context=body"]
    assert json.loads(invoke("audit", path, *flags, "--json").stdout)["questions"] == 2
