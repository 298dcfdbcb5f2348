"""In CSV, text stays text, and an amount stays an amount."""

import pytest

from debiasqa._util.spreadsheet import as_csv, guarded, unguarded


@pytest.mark.parametrize(
    "text", ["=1+1", "@SUM(A1)", "-2+3", "+1-555-0100", "-1+cmd|' /C calc'!A0", "\t=A1", "- item", "-A1"]
)
def test_a_formula_is_guarded_and_reads_back(text):
    assert guarded(text) == f"'{text}"
    assert unguarded(guarded(text)) == text


@pytest.mark.parametrize(
    "text",
    ["-40.00", "+5", "-$1,250.00", "-1.250,00 EUR", "- 5 %", "+44 20 7946 0958", "-", "'tis", "'-4", ""],
)
def test_an_amount_or_plain_text_stays_as_it_is(text):
    assert guarded(text) == unguarded(text) == text


def test_a_table_of_rows_follows_the_same_rule():
    assert as_csv([{"a": "-40.00", "b": "=A1", "c": -1}]) == "a,b,c\n-40.00,'=A1,-1\n"
