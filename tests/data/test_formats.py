import contextlib
import csv
import datetime
import gzip
import io
import os
import threading
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._data import limits
from debiasqa._data.corpus import load
from debiasqa._util.errors import DebiasQAError
from tests.data.samples import (
    CELLS,
    EXAMPLES,
    FLAT,
    HEADER,
    SQUAD,
    as_csv,
    as_json,
    as_lines,
    causes,
    read,
    row,
    workbook,
)


def binary(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def arrow(new_writer):
    def write(stream):
        with new_writer(stream, TABLE.schema) as writer:
            writer.write(TABLE)

    return binary(write)


def zipped(content):
    def write(stream):
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings.xml", content)

    return binary(write)


TABLE = pa.Table.from_pylist(FLAT)
TEXTS = {"csv": as_csv([HEADER, *CELLS]), "json": as_json(SQUAD, indent=1), "jsonl": as_lines(FLAT)}
FILES = {name: text.encode() for name, text in TEXTS.items()} | {
    "parquet": binary(lambda stream: pq.write_table(TABLE, stream)),
    "arrow file": arrow(pa.ipc.new_file),
    "arrow stream": arrow(pa.ipc.new_stream),
    "xlsx": binary(workbook([HEADER, *CELLS]).save),
}
TABLES = {
    "title": [["Questions, answers; context"], [], HEADER, *CELLS],
    "empty rows": [HEADER, [], *CELLS[:2], [""] * 5, [" "], *CELLS[2:], []],
    "repeated header": [HEADER, *CELLS[:2], HEADER, *CELLS[2:]],
    "index column": [["", *HEADER], *([number, *cells] for number, cells in enumerate(CELLS))],
    "trailing separators": [HEADER, *([*cells, "", ""] for cells in CELLS)],
    "reversed columns": [cells[::-1] for cells in (HEADER, *CELLS)],
    "decimal offsets": [HEADER, *([*cells[:4], f"{cells[4]}.0"] for cells in CELLS)],
}
DELIMITED = {
    **{
        name: as_csv([HEADER, *CELLS], delimiter=d)
        for name, d in {"semicolon": ";", "tab": "\t", "pipe": "|"}.items()
    },
    "sep line": "sep=;\n" + as_csv([HEADER, *CELLS], delimiter=";"),
    "comment": '# Saved by "me\n' + TEXTS["csv"],
    "old Mac line ends": as_csv([HEADER, *CELLS], lineterminator="\r", quoting=csv.QUOTE_ALL),
    "space after comma": as_csv([HEADER, *CELLS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "pandas": pd.DataFrame(FLAT).to_csv(),
    "pandas from Arrow": TABLE.to_pandas().to_csv(),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", FILES)
def test_formats_are_told_by_content(tmp_path, name, pack):
    assert read(tmp_path, pack(FILES[name])).examples == EXAMPLES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", TEXTS)
def test_encodings(tmp_path, caplog, name, encoding):
    assert read(tmp_path, TEXTS[name].encode(encoding)).examples == EXAMPLES
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("write", [as_csv, workbook])
@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_tables_as_people_save_them(tmp_path, rows, write):
    corpus = read(tmp_path, write(rows))
    assert (corpus.examples, corpus.repaired) == (EXAMPLES, 0)


@pytest.mark.parametrize("text", DELIMITED.values(), ids=DELIMITED)
def test_dialects(tmp_path, text):
    assert read(tmp_path, text).examples == EXAMPLES


def test_tsv_without_quoting_keeps_its_quotation_marks(tmp_path, caplog):
    corpus = read(tmp_path, 'context\tquestion\tanswer\n"Go," she said.\tWho?\tshe\n')
    assert corpus.examples[0].context == '"Go," she said.'
    assert "quotation marks were read as text" in caplog.text


def test_an_unquoted_comma_is_caught(tmp_path):
    [(name, cause)] = causes(tmp_path, "question,answer,context\nWho?,Ann,Ann came, and left.\n")
    assert (name, cause[:10]) == ("q1", "more cells")


@pytest.mark.parametrize("number", [1, 2, 5])
def test_a_broken_line_costs_only_itself(tmp_path, caplog, number):
    lines = TEXTS["jsonl"].splitlines()
    lines.insert(number - 1, '{"id": "cut", "conte')
    assert read(tmp_path, "\r\n".join(lines), on_invalid="skip").examples == EXAMPLES
    assert f"(line {number}): line is not valid JSON" in caplog.text


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (1969, "General", "1969"),
        (7, "000", "007"),
        (3.5, "0.00", "3.50"),
        (0.45, "0%", "45%"),
        (1250, "#,##0", "1,250"),
        (1250, '"$"#,##0.00_);[Red]("$"#,##0.00)', "$1,250.00"),
        (5, '0 "km"', "5 km"),
        (5, r"0\ \k\m", "5 km"),
        (5.25, 'General" ft; about"', "5.25 ft; about"),
        (5, '0"%"', "5%"),
        (12, '"No. "000', "No. 012"),
        (3, '0"年"', "3年"),
        (-5, '"$"0.00', "-$5.00"),
        (-5, "0;(0)", "(5)"),
        (5, "+0;-0", "+5"),
        (0, '0;-0;"none"', "none"),
        (0.5, "#.0#", ".5"),
        (0.07, "0.0%", "7.0%"),
        (1_500_000, '0.0,," million"', "1.5 million"),
        (1234567, r"#,##0\ [$€-407]", "1,234,567 €"),
        (1250, '_("$"* #,##0_);_("$"* (#,##0);_("$"* "-"??_);_(@_)', "$1,250"),
        (1.1 * 3, "General", "3.3"),
        (7, "@", "7"),
        ("five", '@" km"', "five km"),
        ("five", '0 "km"', "five"),
    ],
)
def test_xlsx_cells_read_as_excel_shows_them(tmp_path, value, style, shown):
    book = workbook([HEADER, ["x", f"It is {shown} now.", "Q?", value, 6]])
    book.active["D2"].number_format = style
    corpus = read(tmp_path, book)
    assert (corpus.examples[0].answers, corpus.repaired) == ((shown,), 0)


def test_xlsx_escapes_carriage_returns(tmp_path):
    corpus = read(tmp_path, workbook([HEADER, ["x", "One._x000D_\nTwo.", "Q?", "Two", 6]]))
    assert (corpus.examples[0].context, corpus.repaired) == ("One.\r\nTwo.", 0)


@pytest.mark.parametrize(
    ("value", "cause"), [(datetime.date(1969, 3, 1), "made it a date"), ("#NAME?", "spreadsheet error")]
)
def test_xlsx_cells_that_lost_their_text(tmp_path, value, cause):
    assert cause in causes(tmp_path, workbook([HEADER, [*CELLS[0][:3], value]]))[0][1]


def test_xlsx_reads_every_visible_table_and_names_the_other_sheets(tmp_path, caplog):
    book = workbook([["Read me first"]])
    for title, rows in {"One": CELLS[:2], "Two": CELLS[2:], "Old": CELLS}.items():
        sheet = book.create_sheet(title)
        for cells in (HEADER, *rows):
            sheet.append(cells)
    book["Old"].sheet_state = "hidden"
    assert read(tmp_path, book).examples == EXAMPLES
    assert "Old, Sheet." in caplog.text


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[FILES["csv"]], daemon=True).start()
    assert load(pipe).examples == EXAMPLES


REFUSED = {
    "empty": (b"", "no questions"),
    "header only": (as_csv([HEADER]), "no questions"),
    "empty list": ("[]", "no questions"),
    "empty data": ({"data": []}, "no questions"),
    "empty workbook": (workbook([]), "no questions"),
    "cut json": (TEXTS["json"][:-20], r"not valid JSON.*line \d+"),
    "json under a comment": ("// note\n" + TEXTS["json"], "not valid JSON.*line 1 "),
    "open quote": (as_csv([HEADER]) + 'x,"Never closed,Q?,a,0\n', "line 2 has a stray quotation mark"),
    "cut gzip": (gzip.compress(FILES["csv"])[:-20], "gzip file is damaged"),
    "cut parquet": (FILES["parquet"][:-20], "Parquet file is damaged"),
    "cut xlsx": (FILES["xlsx"][:-20], "not a readable xlsx"),
    "zip": (zipped("text"), "not a readable xlsx"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(100), "binary"),
    "deep lists": ("[" * 40 + "]" * 40, "nested deeper"),
    "very deep lists": ("[" * 200_000, "nested deeper"),
    "deep answers": ([row(answer="[" * 40 + "]" * 40, answer_start=None)], "nested deeper"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(DebiasQAError, match=f"Cannot read .*questions: .*{message}"):
        read(tmp_path, content, on_invalid="skip")


@pytest.mark.parametrize("pack", [gzip.compress, zipped])
def test_bombs(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR", limits.MIB)
    with pytest.raises(DebiasQAError, match="300 times its size"):
        read(tmp_path, pack(b" " * 4 * limits.MIB))


@pytest.mark.parametrize(
    ("limit", "value", "name"),
    [
        *(("FILE_BYTES", 100, name) for name in FILES),
        *(("DOCUMENT_BYTES", 60, name) for name in (*TEXTS, "xlsx")),
        *(("QUESTIONS", 3, name) for name in FILES),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, value, name):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DebiasQAError, match="more than the limit"):
        read(tmp_path, FILES[name])


def test_passage_length_limit(tmp_path):
    longest = "a" * limits.PASSAGE_CHARACTERS
    rows = [HEADER, ["fits", longest, "Q?", "a", 1], ["long", longest + "a", "Q?", "a", 1]]
    assert causes(tmp_path, as_csv(rows)) == [
        ("long", "passage is longer than the limit of 2,000,000 characters")
    ]


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(sorted(FILES)), st.integers(0, 9999), st.integers(0, 20), st.binary(max_size=4))
def test_damage_never_gives_a_traceback(tmp_path_factory, name, at, cut, added):
    at %= len(FILES[name])
    with contextlib.suppress(DebiasQAError):
        read(tmp_path_factory.getbasetemp(), FILES[name][:at] + added + FILES[name][at + cut :])


@pytest.mark.parametrize(
    ("value", "style", "cause"),
    [
        (2.5, "0", "hides some of its digits"),
        (0.125, "0%", "hides some of its digits"),
        (1250, '0,"k"', "hides some of its digits"),
        (1500, "0.0E+00", "is not supported"),
        (1.5, "# ?/?", "is not supported"),
        (5551234, "000-0000", "is not supported"),
        (5, "[DBNum1]General", "is not supported"),
        (5, "[$-2000401]0", "is not supported"),
        (5, "0*-", "is not supported"),
        (5, '[>1]0 "days";0 "day"', "has a condition"),
        (5, ";;;", "blank answer"),
    ],
)
def test_an_xlsx_number_that_cannot_be_shown_is_invalid(tmp_path, value, style, cause):
    book = workbook([HEADER, ["x", f"It is {value} now.", "Q?", value, 6]])
    book.active["D2"].number_format = style
    assert cause in causes(tmp_path, book)[0][1]


def test_an_xlsx_date_in_a_regional_format_is_not_read_as_a_number(tmp_path):
    book = workbook([HEADER, ["x", "It is 25263 now.", "Q?", 25263, 6]])
    book.active["D2"].number_format = "0"
    book.active["D2"]._style.numFmtId = 31
    assert "regional number format" in causes(tmp_path, book)[0][1]


def test_a_format_in_a_column_that_is_not_read_does_no_harm(tmp_path):
    book = workbook([[*HEADER, "rating"], [*CELLS[0], 2.5]])
    book.active["F2"].number_format = "0"
    assert read(tmp_path, book).examples == EXAMPLES[:1]


@pytest.mark.parametrize("row", [CELLS[1], ["Story", "question", "answer"]])
def test_a_sheet_of_questions_without_a_header_stops_the_reading(tmp_path, row):
    book = workbook([HEADER, CELLS[0]])
    book.create_sheet("More").append(row)
    with pytest.raises(DebiasQAError, match="the sheet More seems to hold questions"):
        read(tmp_path, book)
