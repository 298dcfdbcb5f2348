from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._data.example import Example
from debiasqa._shortcuts.rotation import openings, rotate


def passage(parts, *answers):
    context = "".join(parts)
    spans = tuple((context.index(a), context.index(a) + len(a)) for a in answers)
    return Example("q", "?", context, tuple(accumulate(map(len, parts[:-1]), initial=0)), answers, spans)


def sentences(example):
    return [example.context[a:b] for a, b in pairwise((*example.sentence_starts, len(example.context)))]


def test_a_worked_rotation():
    rotated = rotate(passage(["Ann ran. ", "Bo sat. ", "Cy hid."], "Ann", "Cy"), 1)
    assert rotated == passage(["Bo sat. ", "Cy hid. ", "Ann ran."], "Ann", "Cy")
    assert (rotated.training_position, rotated.position) == ("3", "2")


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["One.\n\n", "Two."], "Two.\n\nOne."),
        (["One. ", "Two.\n"], "Two.\nOne."),
        (["One.", "no mark"], "no mark One."),
        (["北京。", "上海。"], "上海。北京。"),
        (["北京。", "上海"], "上海 北京。"),
    ],
)
def test_seams(parts, expected):
    assert rotate(passage(parts), 1).context == expected


@pytest.mark.parametrize("first", [-1, 1, 3])
def test_an_answer_is_never_split(first):
    example = passage(["See St. ", "Paul. ", "It is old."], "St. Paul")
    assert openings(example) == [0, 2]
    with pytest.raises(ValueError, match="cannot start"):
        rotate(example, first)


@st.composite
def examples(draw):
    parts = draw(st.lists(st.text("ab. \n。北😀", min_size=1, max_size=6), min_size=1, max_size=6))
    bare = passage(parts)
    ends = st.lists(st.integers(0, len(bare.context)), min_size=2, max_size=2, unique=True)
    spans = tuple(tuple(sorted(pair)) for pair in draw(st.lists(ends, max_size=3)))
    answers = tuple(bare.context[a:b] for a, b in spans)
    return Example("q", "?", bare.context, bare.sentence_starts, answers, spans)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(examples())
def test_rotation_keeps_answers_and_sentences(example):
    assert rotate(example, 0) == example
    before = [sentence.strip() for sentence in sentences(example)]
    for first in openings(example):
        rotated = rotate(example, first)
        assert tuple(rotated.context[a:b] for a, b in rotated.spans) == example.answers
        assert rotated.sentence_starts[0] == 0
        assert all(sentences(rotated))
        assert [sentence.strip() for sentence in sentences(rotated)] == before[first:] + before[:first]
        assert len(rotated.context) <= len(example.context) + 1
        assert len(openings(rotated)) == len(openings(example))
