import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from debiasqa._util.errors import DebiasQAError
from tests.data.samples import CELLS, EXAMPLES, FLAT, HEADER, as_csv, as_json, as_lines, read, row, save

# Model-written.
TEXTS = {
    "gbk": ("这座图书馆建于一九八二年，位于河边。馆内收藏了三十万册图书。", "图书馆位于哪里？", "河边"),
    "cp874": ("ห้องสมุดแห่งนี้ตั้งอยู่ริมแม่น้ำ และเปิดให้บริการทุกวันตั้งแต่เช้า", "ห้องสมุดตั้งอยู่ที่ไหน", "ริมแม่น้ำ"),
    "cp1252": (
        "La bibliothèque a été bâtie près du canal. L’entrée coûte 3 €.",
        "Où est-elle ?",
        "près du canal",
    ),
    "cp1251": ("Библиотека стоит у реки. Она открыта каждый день с утра.", "Где стоит библиотека?", "у реки"),
    "cp932": (
        "この図書館は川のそばにあります。毎朝九時に開きます。",
        "図書館はどこにありますか？",
        "川のそば",
    ),
}


@pytest.mark.parametrize("encoding", TEXTS)
@pytest.mark.slow
def test_a_csv_from_excel_reads_as_in_utf8(tmp_path, caplog, encoding):
    text = as_csv([["context", "question", "answer"], TEXTS[encoding]])
    clean = read(tmp_path, text).examples
    assert "was read as" not in caplog.text
    assert read(tmp_path, text.encode(encoding), encoding=encoding).examples == clean
    assert "was read as" not in caplog.text
    assert read(tmp_path, text.encode(encoding)).examples == clean
    assert "was read as" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    english = [["It stands by the river. " * 100, "Where?", "the river"]] * 200
    text = as_csv([["context", "question", "answer"], *english, TEXTS["cp1252"]])
    assert read(tmp_path, text.encode(encoding)).examples[-1].context == TEXTS["cp1252"][0]


@pytest.mark.parametrize("encoding", TEXTS)
def test_a_mostly_english_file_names_the_guess_and_reads_right_once_told(tmp_path, caplog, encoding):
    english = [["It stands by the river.", "Where?", "the river"]] * 30
    content = as_csv([["context", "question", "answer"], *english, TEXTS[encoding]]).encode(encoding)
    assert read(tmp_path, content, encoding=encoding).examples[-1].context == TEXTS[encoding][0]
    assert "was read as" not in caplog.text
    read(tmp_path, content)
    assert re.search(r"was read as \S+\. If that is wrong, pass `encoding`", caplog.text)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=20))
def test_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    passage = f"In 1969 {text}"
    assert read(tmp_path, as_lines([row(context=passage, answer_start=3)])).examples[0].context == passage


@pytest.mark.parametrize("text", [as_csv([HEADER, *CELLS], quoting=1), as_lines(FLAT)], ids=["csv", "jsonl"])
def test_a_byte_order_mark_is_no_text_under_a_named_encoding(tmp_path, text):
    assert read(tmp_path, text.encode("utf-8-sig"), encoding="UTF8").examples == EXAMPLES


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "not all in utf-8"), ("klingon", "no encoding named"), ("base64", "no encoding named")],
)
def test_a_wrong_encoding_is_refused(invoke, tmp_path, encoding, message):
    content = as_csv([HEADER, *CELLS]).encode("cp1252")
    with pytest.raises(DebiasQAError, match=message):
        read(tmp_path, content, encoding=encoding)
    assert message in invoke("audit", save(tmp_path, content), "--encoding", encoding).stderr


@pytest.mark.parametrize("indent", range(3))
def test_utf8_in_one_long_line(tmp_path, indent):
    passage = "1969" + "图书馆" * 40_000
    text = " " * indent + as_json([row(context=passage, answer_start=0)])
    assert read(tmp_path, text).examples[0].context == passage
