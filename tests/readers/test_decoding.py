from math import e

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._windows.batching import collate
from debiasqa._windows.decoding import pair_up, ranked
from tests import tiny
from tests.tiny import cut


@settings(max_examples=60)
@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 6), st.integers(1, 5))
def test_the_best_spans_are_those_that_a_double_loop_finds(seed, length, max_answer, n):
    generator = torch.Generator().manual_seed(seed)
    start, end = logits = torch.randn(2, length, generator=generator)
    allowed = torch.rand(length, generator=generator) < 0.8
    pairs = [
        (i, j)
        for i in range(length)
        for j in range(i, min(length, i + max_answer))
        if allowed[i] and allowed[j]
    ]
    expected = sorted(pairs, key=lambda pair: -(start[pair[0]] + end[pair[1]]))[:n]
    first, last = ranked(pair_up(logits.where(allowed, -torch.inf).numpy(), max_answer), n)
    assert list(zip(first.tolist(), last.tolist(), strict=True)) == expected


def decode(example, peaks, n_best=1, **shape):
    """Answer from logits that are 0 but for `peaks`: {(window, token): start and end logit}."""
    windows = cut([example], **shape)
    batch = collate(windows, np.arange(len(windows)))
    logits = torch.zeros(len(windows), 2, batch.mask.shape[1])
    for (window, token), value in peaks.items():
        logits[window, :, token] = value
    return tiny.decoded(windows, logits, n_best)[0]


def test_the_answer_comes_from_the_passage_even_if_the_question_scores_higher():
    answer = decode(tiny.example("Oak  elm"), {(0, 1): 50, (0, 5): 1})
    assert (answer.text, answer.start, answer.end) == ("elm", 5, 8)
    assert answer.score == pytest.approx(e**2 / (e**2 + e + 1))


def test_the_best_window_wins_and_overlaps_are_listed_once():
    # The windows hold oak elm ash fir, and ash fir yew bay.
    peaks = {(0, 7): 2, (1, 5): 2.1, (1, 7): 3, (0, 0): 4, (1, 0): 3.5}
    answer = decode(tiny.example("oak elm ash fir yew bay"), peaks, n_best=4, max_length=9, advance=2)
    assert [span.text for span in answer.n_best[:3]] == ["bay", "fir yew bay", "fir"]
    assert len({(span.start, span.end) for span in answer.n_best}) == 4
    assert answer.null_margin == pytest.approx(7 - 6)
    assert Postprocessor(1.0)(answer) == Postprocessor(None)(answer) == answer
    silent = Postprocessor(0.5)(answer)
    assert (silent.text, silent.start, silent.end, silent.n_best) == ("", None, None, answer.n_best)


def test_scores_are_shares_of_all_the_passages_spans_each_counted_once():
    # The windows hold oak elm, elm ash and ash fir: four single words and three pairs.
    answer = decode(
        tiny.example("oak elm ash fir"), {(0, 4): 1, (2, 5): 1}, n_best=99, max_length=7, advance=1
    )
    total = 2 * e**2 + 2 * e + 3
    assert [span.score * total for span in answer.n_best] == pytest.approx([e**2, e**2, e, e, 1, 1, 1])
    assert answer.text == "oak"


def test_a_stripped_accent_stays_in_the_answer():
    assert decode(tiny.example("oak cafe\u0301 elm"), {(0, 5): 5}).text == "cafe\u0301"


def test_a_passage_without_tokens_gets_an_empty_answer():
    answer = decode(tiny.example("\u200b"), {})
    assert (answer.text, answer.start, answer.null_margin) == ("", None, None)
