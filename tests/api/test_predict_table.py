"""`predict` from a table of documents to a table of values."""

import csv
import datetime
import json
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests.chat_server import completion

STORED = Path(__file__).parents[1] / "stored/release-0dd9d0d"
FIELDS = {"total": "Total", "order": "Order"}
DOCUMENTS = [
    {"ref": "007", "text": 'Brisa "Paper"\r\nOrder PO-1\r\nTotal 1,180.00', "card": "12345678901234567890"},
    {"ref": "008", "text": "Café Hollin\nTotal -40.00", "card": " 1e5 "},
    {"ref": "009", "text": "=====\nOrder =1+1\nTotal 12.50", "card": ""},
]
VALUES = [("1,180.00", "PO-1"), ("-40.00", ""), ("12.50", "=1+1")]


def after_label(question, text):
    """Read the word after the one that is given as the question."""
    found = re.search(rf"{question} (\S+)", text)
    return found[1] if found else ""


def extract(documents, table="values.csv", model=after_label, **keywords):
    return debiasqa.predict(model, input=documents, table=table, **{"fields": FIELDS} | keywords)


def written(path="values.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(rows, name="docs.csv"):
    frame = pd.DataFrame(rows)
    if name.endswith(".csv"):
        frame.to_csv(name, index=False)
    elif name.endswith(".parquet"):
        frame.to_parquet(name)
    else:
        frame.to_json(name, orient="records", lines=name.endswith(".jsonl"))
    return name


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["docs.csv", "docs.jsonl", "docs.json", "docs.parquet"])
def test_each_document_keeps_its_row_and_gains_its_values(name):
    extract(save(DOCUMENTS, name))
    first, second, third = written()
    assert first == DOCUMENTS[0] | {
        "total": "1,180.00",
        "order": "PO-1",
        "total_start": "33",
        "total_end": "41",
        "total_score": "1.0",
        "total_confidence": "",
        "order_start": "21",
        "order_end": "25",
        "order_score": "1.0",
        "order_confidence": "",
        "fault": "",
    }
    assert list(first)[:5] == ["ref", "text", "card", "total", "order"]
    assert DOCUMENTS[1].items() <= second.items()
    assert (second["total"], second["order"], second["order_start"]) == ("-40.00", "", "")
    assert (third["text"], third["order"]) == ("'" + DOCUMENTS[2]["text"], "'=1+1")


@pytest.mark.parametrize("table", ["values.csv", "values.xlsx", "values.jsonl"])
def test_the_table_reads_back_to_the_same_values(table):
    extract(DOCUMENTS, table)
    questions = debiasqa.load_questions(table, fields=FIELDS)
    assert ["".join(row["answers"]["text"]) for row in questions] == [v for row in VALUES for v in row]
    assert questions[0]["context"] == DOCUMENTS[0]["text"]


def test_a_part_of_a_word_or_a_dash_reads_back_at_its_offset():
    fields = {"unit": "PCS", "dash": "-"}
    extract(
        [{"text": "Bun 12PCS -"}, {"text": "= 3PCS -"}], model=lambda question, _: question, fields=fields
    )
    questions = debiasqa.load_questions("values.csv", fields=fields)
    assert [row["answers"]["text"] for row in questions] == [["PCS"], ["-"]] * 2


def test_a_workbook_keeps_its_numbers_dates_and_notes_and_gets_no_formula():
    book = openpyxl.Workbook()
    book.active.append(["ref", "text", "day", "count", "card"])
    book.active.append([7, "Order =1+1", datetime.date(2024, 1, 5), 3, "12345678901234567890", "a note"])
    book.active["A2"].number_format = "000"
    book.save("docs.xlsx")
    extract("docs.xlsx")
    assert list(written()[0].values())[:6] == [
        "007",
        "Order =1+1",
        "2024-01-05",
        "3",
        "12345678901234567890",
        "a note",
    ]

    extract("docs.xlsx", "values.xlsx")
    _, cells = openpyxl.load_workbook("values.xlsx").active.rows
    day = datetime.datetime(2024, 1, 5)
    assert [cell.value for cell in cells[:8]] == [
        "007",
        "Order =1+1",
        day,
        3,
        "12345678901234567890",
        "a note",
        None,
        "=1+1",
    ]
    assert "f" not in {cell.data_type for cell in cells}


def test_columns_without_a_name_and_keys_of_some_rows_are_kept():
    pd.DataFrame({"text": ["Total 5"]}, index=["x1"]).to_csv("docs.csv")
    extract("docs.csv")
    assert written()[0]["Unnamed: 0"] == "x1"
    extract(
        [{"text": "Total 5", "n": float("nan")}, {"text": "Total 6", "tags": ["é"], "n": 2**70}], "more.csv"
    )
    assert [(row["tags"], row["n"]) for row in written("more.csv")] == [("", ""), ('["é"]', str(2**70))]


def test_a_column_that_has_a_fields_name_is_kept_under_another(caplog):
    extract([{"text": "Total 5 Order A", "Total": "4", "order": "", "fault": "torn", "fault_input": "x"}])
    [row] = written()
    assert (row["total"], row["Total_input"], row["order"]) == ("5", "4", "A")
    assert (row["fault"], row["fault_input"], row["fault_input_2"]) == ("", "x", "torn")
    assert "order_input" not in row
    assert "Total as Total_input, fault as fault_input_2." in caplog.text


def test_a_field_that_has_the_name_of_anothers_offset_keeps_its_value():
    extract([{"text": "Term 5y Ends 2030"}], fields={"term": "Term", "term_end": "Ends"})
    [row] = written()
    assert (row["term"], row["term_end"], row["term_end_2"]) == ("5y", "2030", "7")


def test_no_file_is_overwritten_unasked_and_the_input_never():
    def never(question, text):
        raise AssertionError

    source = save(DOCUMENTS)
    before = Path(source).read_bytes()
    Path("link.csv").symlink_to(source)
    Path("values.csv").write_text("corrected by hand")
    for message, keywords in [
        ("are the same file", {"table": "./docs.csv", "replace": True}),
        ("are the same file", {"table": "link.csv", "replace": True}),
        ("values.csv exists", {}),
        ("ends in .csv, .xlsx or .jsonl", {"table": "values.txt"}),
    ]:
        with pytest.raises(DebiasQAError, match=message):
            extract(source, model=never, **keywords)
    with pytest.raises(DebiasQAError, match="at most 32,767 characters, and 'text' in row 1"):
        extract([{"text": "word " * 7000}], "long.xlsx", never)
    assert (Path(source).read_bytes(), Path("values.csv").read_text()) == (before, "corrected by hand")
    extract(source, replace=True)
    assert len(written()) == 3


def test_blank_and_repeated_documents_keep_their_rows(caplog):
    rows = [
        {"id": id_, "text": text}
        for id_, text in zip("abaa", ["Total 5", " ", "Total 5", "Total 6"], strict=True)
    ]
    extract(save(rows))
    assert [(row["id"], row["total"], row["fault"]) for row in written()] == [
        ("a", "5", ""),
        ("b", "", "blank document"),
        ("a", "5", ""),
        ("a", "6", ""),
    ]
    assert "b (line 3): blank document" in caplog.text


@pytest.mark.parametrize("name", ["docs.csv", "docs.jsonl", "docs.parquet"])
def test_a_blank_document_keeps_its_row_in_a_table_of_one_column(name):
    extract(save({"text": ["Total 5", "", "Total 6"]}, name))
    assert [row["total"] for row in written()] == ["5", "", "6"]


@pytest.mark.parametrize(
    ("content", "cause", "total"),
    [
        ("text,n\nTotal 5,1\nTotal 6,2,3\nTotal 7,4\n", "more cells than the header", ""),
        ("text,n,n\nTotal 5,1,1\nTotal 6,2,3\nTotal 7,4,4\n", "two columns are named 'n'", "6"),
        ('{"text": "Total 5"}\n{"text": true}\n{"text": "Total 7"}\n', "document is not text", ""),
    ],
)
def test_a_row_that_cannot_be_read_stops_the_work_or_is_marked(content, cause, total):
    Path("docs.txt").write_text(content)
    with pytest.raises(DebiasQAError, match=rf"(?s)1 of 3 rows.*d2 \(line \d\): {cause}.*skip_invalid"):
        extract("docs.txt")
    assert not Path("values.csv").exists()
    extract("docs.txt", skip_invalid=True)
    assert [row["total"] for row in written()] == ["5", total, "7"]
    assert written()[1]["fault"].startswith(cause)


def test_a_failed_reply_or_a_reworded_value_is_not_taken_for_an_absent_or_a_found_one(chat):
    def reply(prompt):
        number = re.search(r"Total (\d+)", prompt)[1]
        replies = {"0": (200, completion(None, "content_filter")), "1": "one", "2": "no answer"}
        return replies.get(number, number)

    chat.reply = reply
    extract([{"text": f"Total {number}"} for number in range(25)], model="openai:mock", fields=["total"])
    assert [(row["total"], row["fault"]) for row in written()[:4]] == [
        ("", "total: refused"),
        ("one", "total: not in the document"),
        ("", ""),
        ("3", ""),
    ]


def test_a_function_that_fails_names_the_document_and_writes_nothing():
    with pytest.raises(DebiasQAError, match="failed on question d2:total"):
        extract(DOCUMENTS, model=lambda question, text: 1 / 0 if "Café" in text else "")
    assert list(Path().iterdir()) == []


def test_the_command_writes_a_table_prints_one_or_gives_json(invoke):
    model, text = STORED / "confident", "Oak [b]elm[/b] ash. Rye oat."
    flags = ["--field", "tree=what oak?", "--field", "crop"]
    value = debiasqa.Answerer(model).extract(text, {"tree": "what oak?"})["tree"]
    source = save([{"Scan": text}])

    done = invoke(
        "predict", model, "--input", source, "--columns", "context=Scan", *flags, "--table", "v.csv"
    )
    assert re.search(r"(?s)tree +what oak\? +\d +\d.*Saved to v.csv", done.stdout)
    [row] = written("v.csv")
    assert (row["tree"], float(row["tree_confidence"])) == (
        value.text,
        pytest.approx(value.confidence, abs=1e-3),
    )

    printed = json.loads(invoke("predict", model, "--context", text, *flags, "--json").stdout)
    assert printed["fields"] == {"tree": "what oak?", "crop": "What is the crop?"}
    shown = printed["documents"][0]["values"]["tree"]
    assert (shown["text"], shown["start"], shown["end"]) == (value.text, value.start, value.end)
    assert re.search(r"Value .* Confidence", invoke("predict", model, "--context", text, *flags).stdout)

    for message, mistake in {
        "Name them with --field.": ["--input", source, "--table", "w.csv"],
        "pass --field and no --question": ["--question", "what?", "--context", text, *flags],
        "Pass either": ["--context", text],
    }.items():
        assert message in " ".join(invoke("predict", model, *mistake).stderr.split())


def test_a_run_with_fields_extracts_unless_it_is_asked_a_question(recipe):
    rows = [{"text": f"Oak {tree}", "tree": tree} for tree in ("elm", "ash", "fir")]
    debiasqa.run(out="run", **recipe | {"train": rows[:2], "eval": rows[2:]}, fields=["tree"])
    for given in ({"context": "Oak yew"}, {"input": save(rows)}, {"input": iter(rows)}):
        assert list(debiasqa.predict("run", **given)["documents"][0]["values"]) == ["tree"]
    assert len(debiasqa.predict("run", input=recipe["eval"])["answers"]) == 13
    assert len(debiasqa.predict("run", question="what?", context="Oak yew")["answers"]) == 1


@pytest.mark.processes
def test_an_export_writes_a_table_without_a_large_library():
    script = """
import sys, debiasqa
debiasqa.predict(sys.argv[1], input="docs.csv", fields=["tree"], table="values.csv")
print({"torch", "transformers", "scipy", "pyarrow", "pandas"} & set(sys.modules))
"""
    save([{"text": "Oak elm"}])
    command = [sys.executable, "-c", script, STORED / "export"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"
    assert written()[0]["tree_score"]
