"""Small files that stand for a great deal of data. Each is refused by the limit that it passes."""

import csv
import gzip

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from debiasqa._data import limits
from debiasqa._data.align import align
from debiasqa._data.corpus import load
from debiasqa._data.formats import xlsx
from debiasqa._data.records import Answer, RowError
from debiasqa._util.errors import DebiasQAError
from tests.data.samples import CELLS, EXAMPLES, FLAT, HEADER, as_lines, read


@pytest.fixture
def no_row_is_read(monkeypatch):
    monkeypatch.setattr("debiasqa._data.rows._read_row", None)


@pytest.mark.parametrize("nested", [False, True])
def test_a_parquet_passage_counts_once_for_each_row_that_shares_it(tmp_path, no_row_is_read, nested):
    column = pa.DictionaryArray.from_arrays([0] * 3000, ["a" * 20_000_000])
    column = pa.StructArray.from_arrays([column], ["text"]) if nested else column
    table = pa.table({"context": column, "question": ["Who?"] * 3000})
    pyarrow.parquet.write_table(
        table,
        tmp_path / "a.parquet",
        compression="zstd",
        store_schema=False,
        dictionary_pagesize_limit=1 << 30,
    )
    with pytest.raises(DebiasQAError, match="limit of 512 MiB"):
        load(tmp_path / "a.parquet")


@pytest.mark.parametrize("item", ["{}", "[]", "0"])
def test_json_values_are_counted_before_they_are_built(tmp_path, monkeypatch, item):
    monkeypatch.setattr(limits, "JSON_VALUES", 100)
    monkeypatch.setattr("debiasqa._data.formats.json_text._DECODER", None)
    with pytest.raises(DebiasQAError, match="limit of 100 JSON values"):
        read(tmp_path, "[{}" + f",{item}" * 200 + "]")


@pytest.mark.parametrize(
    "content", ["context,question,answer\n" + "a,b,a\n" * 4, as_lines(FLAT)], ids=["csv", "jsonl"]
)
def test_rows_are_counted_before_they_are_read(tmp_path, monkeypatch, content):
    monkeypatch.setattr(limits, "QUESTIONS", 4)
    assert len(read(tmp_path, content + "\n" * 9).examples) == 4
    monkeypatch.setattr(limits, "QUESTIONS", 3)
    monkeypatch.setattr("debiasqa._data.rows._read_row", None)
    with pytest.raises(DebiasQAError, match="limit of 3 questions"):
        read(tmp_path, content)


def test_blank_lines_count(tmp_path, no_row_is_read):
    (tmp_path / "a.gz").write_bytes(gzip.compress(as_lines(FLAT).encode() + b"\n" * 63 * limits.MIB, 1))
    with pytest.raises(DebiasQAError, match="limit of 20,000,000 lines"):
        load(tmp_path / "a.gz")


def test_a_worksheet_is_read_only_as_wide_as_its_head(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for number, row in enumerate([HEADER, *CELLS], 1):
        book.active.append(row)
        book.active.cell(number, 16384).number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    cells, shown = [], xlsx._shown
    monkeypatch.setattr(xlsx, "_shown", lambda cell: cells.append(cell) or shown(cell))
    assert load(tmp_path / "a.xlsx").examples == EXAMPLES
    assert len(cells) == 25


def test_the_search_for_an_answer_is_bounded():
    answer, passage = "a" * 1_000_000, "a" * 2_000_000
    assert align(Answer(answer), passage).span is None
    for given, text in (
        (Answer(answer, 1_500_000), passage),
        (Answer("a  " * 100_000 + "b"), "b" + " a" * 900_000),
    ):
        with pytest.raises(RowError, match="limit of 100,000,000 steps"):
            align(given, text)


def test_a_long_question_is_named_and_the_csv_modules_limit_is_left_alone(tmp_path):
    before = csv.field_size_limit()
    corpus = read(tmp_path, f"id,context,question,answer\nlong,a,{'b' * 9_000_000},a\n", on_invalid="skip")
    assert [(row.id, row.cause) for row in corpus.invalid] == [
        ("long", "question is longer than the limit of 100,000 characters")
    ]
    assert csv.field_size_limit() == before
