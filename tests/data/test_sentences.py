import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._data.sentences import sentence_starts


@pytest.mark.parametrize(
    ("text", "language", "starts"),
    [
        ("", "en", (0,)),
        (" \n ", "en", (0,)),
        ("  Zoë 😀 left. Dr. Ito came.", "en", (0, 14)),
        ("One.\r\n\r\n\r\nTwo.\n\n", "en", (0, 10)),
        ("北京大学。很好。", "zh_CN", (0, 5)),
        ("Er kam am 3. Mai an. Dann ging er.", "DE-at", (0, 21)),
        ("[DOC] [TLE] Title [PAR] First one. [PAR] Second.", "en", (0, 24, 41)),
    ],
)
def test_offsets_are_characters_into_the_text(text, language, starts):
    assert sentence_starts(text, language) == starts


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["Word", "é", "😀", ". ", "!", "。", " ", "\n", "\r\n", '"', "(", "\0"])).map(
        "".join
    )
)
def test_starts_ascend_from_zero_and_no_sentence_is_blank(text):
    starts = sentence_starts(text)
    assert starts[0] == 0
    assert list(starts) == sorted(set(starts))
    assert not text.strip() or all(
        text[a:b].strip() for a, b in zip(starts, [*starts[1:], None], strict=True)
    )
