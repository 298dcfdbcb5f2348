from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._data.align import align
from debiasqa._data.records import Answer, RowError

COUNTS = {
    "CRLF line ends": ("a\n" * 20, lambda text: text.replace("\n", "\r\n")),
    "LF line ends": ("a\r\n" * 20, lambda text: text.replace("\r\n", "\n")),
    "UTF-16 units": ("😀" * 20, lambda text: text.encode("utf-16-le")[::2]),
    "UTF-8 bytes": ("北京" * 20, str.encode),
    "with composed accents": ("e\u0301" * 20, lambda text: normalize("NFC", text)),
    "with decomposed accents": ("한" * 10 + "ệ\u0301й" * 10 + "한", lambda text: normalize("NFD", text)),
}


@pytest.mark.parametrize("cause", COUNTS)
def test_an_offset_in_other_units_chooses_the_right_occurrence(cause):
    filler, count = COUNTS[cause]
    before = f"cat {filler} "
    found = align(Answer("cat", len(count(before))), f"{before}cat and a cat")
    assert found.span == (len(before), len(before) + 3)
    assert [repair.endswith(cause) for repair in found.repairs] == [True]


PASSAGE = "The cat sat on the mat, and the cat slept."


@pytest.mark.parametrize(
    ("text", "start", "span", "repair"),
    [
        ("cat", 32, (32, 35), None),
        ("The", 0, (0, 3), None),
        (" cat ", 31, (32, 35), None),
        (" cat", 32, (32, 35), "offset off by a few characters"),
        ("cat", 29, (32, 35), "offset off by a few characters"),
        ("cat", 6, (4, 7), "offset off by a few characters"),
        ("mat", 900, (19, 22), "offset wrong, found from the text"),
        ("mat", None, (19, 22), "offset missing, found from the text"),
        ("mat", 0, (19, 22), "offset missing, found from the text"),
        ("cat", None, None, None),
        ("cat", 0, None, None),
    ],
)
def test_offsets(text, start, span, repair):
    assert align(Answer(text, start), PASSAGE) == (text.strip(), span, (repair,) if repair else ())


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("café", "cafe\u0301"),
        ("cafe\u0301", "café"),
        ("a\nb", "a\r\nb"),
        ("a b", "a\xa0b"),
        ("a\\nb", "a\nb"),
    ],
)
def test_the_answer_takes_the_spelling_of_the_passage(text, spelling):
    found = align(Answer(text, 4), f"The {spelling} here")
    assert (found.text, found.span, len(found.repairs)) == (spelling, (4, 4 + len(spelling)), 1)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(" ", 3), "blank answer"),
        (Answer("dog", 4), "not in the passage"),
        (Answer("cat", 18), "occurs more than once"),
        (Answer("at", 7), "occurs more than once"),
        (Answer(None, 40, 43), "outside the passage"),
        (Answer(None, 7, 4), "outside the passage"),
    ],
)
def test_no_clear_reading(answer, cause):
    with pytest.raises(RowError, match=cause):
        align(answer, PASSAGE)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.text("ab é😀\r\n", min_size=1, max_size=30), st.data())
def test_a_span_always_holds_its_text_and_a_right_offset_is_never_moved(context, data):
    start = data.draw(st.integers(0, len(context) - 1))
    text = context[start : start + data.draw(st.integers(1, 6))]
    claimed = data.draw(st.sampled_from([start, None]) | st.integers(0, 40))
    try:
        found = align(Answer(text, claimed), context)
    except RowError:
        assert claimed != start or text.isspace()
        return
    assert found.text == text.strip()
    assert found.span is None or context[slice(*found.span)] == found.text
    if claimed == start:
        assert (found.span[0], found.repairs) == (start + text.index(found.text), ())
