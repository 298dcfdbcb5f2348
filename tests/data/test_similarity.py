"""The search for distractors."""

import random

import numpy as np
import pytest

import debiasqa
from debiasqa._data import distractors
from debiasqa._data.similarity import PassageIndex, _tf_idf


def texts(count, length, seed):
    rng = random.Random(seed)
    words = [f"w{n}" for n in range(40)]
    return [" ".join(rng.choices(words, k=length)) for _ in range(count)]


@pytest.mark.parametrize("length", [2, 15])
def test_the_ranking_is_that_of_sorting_every_passage(length):
    """Stored results were made so. Short passages have many ties."""
    passages = texts(400, length, seed=0)
    (vocabulary, weights), index = _tf_idf(passages), PassageIndex(passages)
    for question in [*texts(50, 6, seed=1), "unknown"]:
        columns = sorted({vocabulary[word] for word in question.split() if word in vocabulary})
        similarity = weights[:, columns].sum(axis=1)
        assert list(index.search(question)) == np.argsort(-similarity, kind="stable").tolist()
        assert index.similarity.tolist() == similarity.tolist()


def test_a_depth_keeps_the_passages_in_which_a_word_weighs_most():
    index = PassageIndex(["oak elm ash", "oak", "fir", "oak elm"], depth=2)
    assert list(index.search("oak")) == [1, 3, 0, 2]
    assert np.flatnonzero(index.similarity).tolist() == [1, 3]


@pytest.mark.parametrize(("passages", "found"), [(20, 20), (40, 10), (100, 4), (1000, 2)])
def test_past_the_depth_a_more_common_word_finds_fewer_passages(passages, found):
    index = PassageIndex([f"oak w{n}" for n in range(passages)], depth=20)
    index.search("oak")
    assert np.count_nonzero(index.similarity) == found


@pytest.mark.parametrize("answer", ["code{}", "site"], ids=["own answers", "one answer in every passage"])
def test_an_audits_work_grows_no_faster_than_the_rows(monkeypatch, answer):
    monkeypatch.setattr("debiasqa._audit.audit._SEARCH_DEPTH", 10)
    work = []
    passages_with = PassageIndex._passages_with
    answer_span = distractors.answer_span

    def counted(index, word):
        numbers, weights = passages_with(index, word)
        work.append(len(numbers))
        return numbers, weights

    monkeypatch.setattr(PassageIndex, "_passages_with", counted)
    monkeypatch.setattr(distractors, "answer_span", lambda *given: work.append(1) or answer_span(*given))

    def work_for(count):
        work.clear()
        rows = [
            {
                "context": f"The site {n} has code{n}.",
                "question": f"The site {n}?",
                "answer": answer.format(n),
            }
            for n in range(count)
        ]
        debiasqa.audit(rows, distractors=2)
        return sum(work)

    assert 0 < work_for(300) <= 11 * work_for(30)
