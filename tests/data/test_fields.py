"""Tables with one row for each document, and a column for each field."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

from debiasqa import DebiasQAError
from debiasqa._data.corpus import load
from debiasqa._data.field_table import read_documents
from debiasqa._data.fields import as_fields, question_for
from debiasqa._data.occurrences import REPEATED
from debiasqa._shortcuts.rotation import openings

ROWS = [
    {"id": "a", "text": "Brisa Paper\nOrder PO-7714\nTotal 310.00", "order_no": "PO-7714", "total": "310.00"},
    {"id": "b", "text": "Hollin Foods\nCash sale\nTotal 42.75", "order_no": None, "total": "42.75"},
    {
        "id": "c",
        "text": "Marrow Glass\nOrder PO-9050\nTotal 1,180.00",
        "order_no": "PO-9050",
        "total": "1,180.00",
    },
]
FIELDS = ["order_no", "total"]
ANSWERS = [("PO-7714",), ("310.00",), (), ("42.75",), ("PO-9050",), ("1,180.00",)]


def answers(source, fields=FIELDS, **how):
    return [example.answers for example in load(source, fields=fields, **how).examples]


def column(*pairs):
    """Read one field from (document, cell) pairs."""
    return load([{"text": text, "value": cell} for text, cell in pairs], fields="value", on_invalid="skip")


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("invoice_no", "invoice number"),
        ("InvoiceDate", "invoice date"),
        ("Invoice #", "invoice number"),
        ("VATAmount", "VAT amount"),
        ("TOTAL", "total"),
        ("total.qty", "total quantity"),
        ("no_claims_bonus", "no claims bonus"),
        ("Größe", "größe"),
    ],
)
def test_a_question_is_made_from_the_name(name, asked):
    assert question_for(name) == f"What is the {asked}?"


def test_fields_are_names_or_pairs_and_keep_a_known_question():
    expected = {"total": "Is 1=1?", "date": "What is the date?"}
    assert as_fields([" total = Is 1=1? ", "date"]) == expected
    assert as_fields({"total": "Is 1=1?", "date": None}) == expected
    assert as_fields(["total", "date"], known={"Total": "Is 1=1?", "tax": "Tax?"}) == expected
    assert as_fields("Who signed?") == {"Who signed?": "Who signed?"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "is empty"),
        (["total", "Total"], "twice"),
        (["a=Who?", "b=Who?"], "Two fields have the question"),
        (["=Who?"], "blank name"),
        ([1], "list of names"),
        ({"a": ["Who?"]}, "list of names"),
    ],
)
def test_fields_that_cannot_be_told_apart_are_refused(given, message):
    with pytest.raises(DebiasQAError, match=message):
        as_fields(given)


def test_each_cell_is_a_question_and_an_empty_one_is_unanswerable():
    corpus = load(ROWS, fields=["order_no", "total=How much?"])
    assert [example.answers for example in corpus.examples] == ANSWERS
    assert [example.id for example in corpus.examples[:3]] == ["a:order_no", "a:total", "b:order_no"]
    assert [example.question for example in corpus.examples[:2]] == ["What is the order number?", "How much?"]
    assert corpus.examples[1].spans == ((32, 38),)
    assert corpus.repairs == {}


WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path),
    "t.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "semicolons.csv.gz": lambda frame, path: frame.to_csv(path, sep=";", index=False),
    "t.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "lists.json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"))),
} | {
    f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
    for orient in ("records", "columns", "index", "split", "table")
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_questions(name, tmp_path):
    WRITERS[name](pd.DataFrame(ROWS), tmp_path / name)
    assert load(tmp_path / name, fields=FIELDS).examples == load(ROWS, fields=FIELDS).examples
    _, documents = read_documents(tmp_path / name)
    assert [(row.id, row.text) for row in documents] == [(row["id"], row["text"]) for row in ROWS]


@pytest.mark.parametrize("content", ['text\nA\n""\nB\n', '{"text": "A"}\n{"text": ""}\n{"text": "B"}\n'])
def test_a_blank_document_keeps_its_row_in_a_table_of_one_column(content, tmp_path):
    (tmp_path / "t").write_text(content)
    _, documents = read_documents(tmp_path / "t")
    assert [(row.text, row.fault) for row in documents] == [("A", None), ("", "blank document"), ("B", None)]


def test_a_data_frame_may_hold_numbers_and_nan():
    frame = pd.DataFrame(ROWS).assign(total=[310.0, 42.75, 1180.0], order_no=[" PO-7714 ", pd.NA, "po-9050"])
    corpus = load(frame, fields=FIELDS)
    assert [example.answers for example in corpus.examples] == ANSWERS
    assert corpus.repairs == {
        "number or date written as in the document": 2,
        "value spelled as in the document": 1,
    }


@pytest.mark.parametrize("name", ["Document", "OCR text", "content", "Scan"])
def test_the_documents_are_found_by_a_usual_name_or_by_holding_the_values(name, tmp_path):
    frame = pd.DataFrame(ROWS).rename(columns={"text": name, "id": "file", "order_no": "Order No"})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert answers(tmp_path / "t.csv") == ANSWERS
    assert load(frame, fields="total").examples[1].id == "d2:total"


def test_columns_name_the_document_and_the_id():
    frame = pd.DataFrame(ROWS).rename(columns={"text": "Scan", "id": "file"}).assign(text="A note.")
    corpus = load(frame, fields=FIELDS, columns={"context": "Scan", "id": "file"})
    assert (corpus.examples[0].id, corpus.examples[0].answers) == ("a:order_no", ("PO-7714",))
    with pytest.raises(DebiasQAError, match=r"no 'Scans' column \(found: 'file', 'Scan'"):
        load(frame, fields=FIELDS, columns={"context": "Scans"})


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.jsonl"])
def test_a_misspelt_field_is_refused_with_the_columns(name, tmp_path):
    WRITERS[name](pd.DataFrame(ROWS), tmp_path / name)
    message = r"field 'totl'\. Did you mean 'total'\? Choose from: id, order_no, text, total\."
    with pytest.raises(DebiasQAError, match=message):
        load(tmp_path / name, fields=["order_no", "totl"])


def test_a_value_that_is_not_in_its_document_is_listed_by_row_and_field(tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "total"], ["Total 15.00", "5.00"], ["Sum 9", "8"], ["", "7"]])
    with pytest.raises(DebiasQAError) as refusal:
        load(tmp_path / "t.csv", fields="total")
    assert str(refusal.value).splitlines()[1:4] == [
        "  d1:total (line 2): value '5.00' occurs only inside a longer number or word",
        "  d2:total (line 3): value '8' is not in the document",
        "  d3:total (line 4): blank document",
    ]


@pytest.mark.parametrize(
    ("text", "cell", "expected"),
    [
        ("Total 12.50", 12.5, "12.50"),
        ("Total 12.50", "12.5", "12.50"),
        ("Total 12.50", Decimal("12.500"), "12.50"),
        ("Total 0.30", 0.1 + 0.2, "0.30"),
        ("Total 1,250", 1250, "1,250"),
        ("Total 1,250", "1250.0", "1,250"),
        ("Summe 1.250,50 EUR", 1250.5, "1.250,50"),
        ("Total 1 250,50", "1250,5", "1 250,50"),
        ("Total 1,25,000", 125000, "1,25,000"),
        ("Total Rp25.000", 25000, "25.000"),
        ("Total RM12.50.", "12.50", "12.50"),
        ("Total 1180.50", "1.180,50", "1180.50"),
        ("Total 1180.50", "1\u00a0180,50", "1180.50"),
        ("Total 310.00", "3.10E+02", "310.00"),
        ("On 2024-03-25", "25-Mar-24", "2024-03-25"),
        ("On 2024-03-25", "2024/3/25", "2024-03-25"),
        ("On 03/25/2024", "3/25/24", "03/25/2024"),
        ("Zip 01234", 1234, "01234"),
        ("VAT 15%", 0.15, "15%"),
        ("Paid 40.00, refund −40.00", -40, "−40.00"),
        ("Refund (40.00)", -40.0, "(40.00)"),
        ("Order PO-7714", 7714, "7714"),
        ("On 05/03/2024", datetime(2024, 3, 5), "05/03/2024"),
        ("On March 5th, 2024.", date(2024, 3, 5), "March 5th, 2024"),
        ("On 5-MAR-24", "2024-03-05 00:00:00", "5-MAR-24"),
        ("On 03/05/2024", "3/5/2024", "03/05/2024"),
        ("Annex\nANN", "Ann", "ANN"),
        ("Brisa\nPaper", "Brisa Paper", "Brisa\nPaper"),
        ("From O’Neil – Sons", "O'Neil - Sons", "O’Neil – Sons"),
        ("Region: NA", "NA", "NA"),
        ("合計1250円", 1250, "1250"),
        ("Mail @brisa", "'@brisa", "@brisa"),
        ("Total 9", ["9"], "9"),
    ],
)
def test_a_value_takes_its_documents_spelling(text, cell, expected):
    [example] = column((text, cell)).examples
    assert example.answers == (expected,)
    assert [text[start:end] for start, end in example.spans] == [expected]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("Total 15.00", "5.00"),
        ("Total 15.00", 5),
        ("Total 12.50", 12),
        ("Total 12.50", 1250),
        ("Total 1,250.00", "250.00"),
        ("Total 12,000", 12),
        ("Total 40.00", -40),
        ("On 2024-12-01", 12),
        ("Code 4B12", 12),
        ("Annex", "Ann"),
        ("Total 12.50", "12."),
        ("Agent 7", "007"),
        ("On 15/03/2024", date(2024, 3, 5)),
        ("From 05/03/2024 to 03/05/2024", date(2024, 3, 5)),
        ("Red and blue", ["Red", "blue"]),
        ("Total 9", float("inf")),
        ("Total 9", {"amount": 9}),
    ],
)
def test_another_value_is_never_taken_for_it(text, cell):
    corpus = column((text, cell))
    assert (corpus.examples, [row.id for row in corpus.invalid]) == ([], ["d1:value"])


def test_the_other_rows_show_how_a_column_was_written():
    both = "Items 5\nTotal 5.00"
    assert column((both, 5.0), ("Total 7.25", 7.25)).examples[0].answers == ("5.00",)
    assert column((both, "5"), ("Total 7.20", "7.2")).examples[0].answers == ("5.00",)
    assert column((both, 5), ("Items 7", 7)).examples[0].answers == ("5",)
    assert column((both, "5"), ("Total 7.20", "7.20")).examples[0].answers == ("5",)
    dates = column(("From 05/03/2024 to 03/05/2024", date(2024, 3, 5)), ("04/30/2024", date(2024, 4, 30)))
    assert dates.examples[0].answers == ("03/05/2024",)


def test_a_marker_is_an_absent_field_and_is_counted():
    corpus = column(("A - B", "-"), ("Banana", "n/a"), ("A", "  "), ("A", float("nan")))
    assert [example.answers for example in corpus.examples] == [()] * 4
    assert corpus.repairs == {'a marker read as "no answer"': 2}


def test_a_workbooks_dates_and_numbers_are_found(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Text", "Date", "Total", 2024, None, "Note"])
    book.active.append(["5 March 2024\nTotal 12.50", date(2024, 3, 5), 12.5, "x", "y"])
    book.save(tmp_path / "t.xlsx")
    assert answers(tmp_path / "t.xlsx", ["date", "total"]) == [("5 March 2024",), ("12.50",)]
    _, [row] = read_documents(tmp_path / "t.xlsx")
    assert (row.cells["2024"], row.cells["Unnamed: 4"], row.cells["Date"].stored.day) == ("x", "y", 5)


def test_every_whole_occurrence_is_kept_and_the_choice_is_counted():
    corpus = column(("Tea 5.00\nCake 15.00\nOff -5.00\nTotal 5.00", "5.00"))
    [example] = corpus.examples
    assert (example.answers, sorted(example.spans)) == (("5.00",), [(4, 8), (36, 40)])
    assert corpus.repairs == {REPEATED: 1}

    row = {
        "text": "Brisa Paper sells. Pay Brisa Paper.",
        "sentence_starts": [0, 6, 19, 29],
        "name": "Brisa Paper",
    }
    assert openings(load([row], fields="name").examples[0]) == [0, 2]


def test_an_offset_beside_a_value_wins_unless_the_value_was_changed():
    text = "Tea 5 x 12PCS\nCake 5\nTotal 5 - 9"
    pairs = [("5", "19"), ("PCS", 10), ("-", 29), ("9", 4)]
    rows = [{"text": text, "value": cell, "value_start": start} for cell, start in pairs]
    corpus = load(rows, fields="value")
    assert [example.spans for example in corpus.examples] == [
        ((19, 20), (4, 5), (27, 28)),
        ((10, 13),),
        ((29, 30),),
        ((31, 32),),
    ]
    assert corpus.repairs == {}


def test_a_file_of_questions_is_read_as_it_is(tmp_path):
    assert load("demo:test", fields=["title"]).examples == load("demo:test").examples
    rows = [{"title": "Tea", "context": "Tea costs 5.", "question": "How much?", "answer": "5"}]
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv")
    assert answers(tmp_path / "t.csv", ["title"]) == answers(tmp_path / "t.csv", ["total"]) == [("5",)]


def test_a_field_may_have_the_name_of_a_questions_column():
    rows = [{"text": "Form 7\nQ: Why?\nA: Rain", "id": "7", "question": "Why?", "answer": "Rain"}]
    corpus = load(rows, fields=["id", "question", "answer"])
    assert [(example.id, *example.answers) for example in corpus.examples] == [
        ("d1:id", "7"),
        ("d1:question", "Why?"),
        ("d1:answer", "Rain"),
    ]


def test_two_documents_with_one_id_are_refused():
    with pytest.raises(DebiasQAError, match=r"a:total \(row 1\): id is used more than once"):
        load([row | {"id": "a"} for row in ROWS], fields="total")


@pytest.mark.parametrize(("field", "start"), [("tea", 4), ("total", 15), ("amount", 25)])
def test_the_target_is_the_occurrence_after_its_label_or_else_the_last(field, start):
    [example] = load([{"text": "Tea 5.00\nTotal 5.00\nCash 5.00", field: "5.00"}], fields=field).examples
    assert (example.spans[0], len(example.spans)) == ((start, start + 4), 3)
