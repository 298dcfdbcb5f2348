"""An extractive model over a retriever's documents."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

import debiasqa
from debiasqa import Answer, Answerer, DebiasQAError, Document, Example
from debiasqa._data import limits
from debiasqa._evaluation.confidence import judge
from debiasqa._readers import ranking
from debiasqa._readers.extractive.documents import joined
from debiasqa._readers.reader import Request
from tests import tiny

TEXTS = [example.context for example in tiny.examples(4, seed=5)]


@dataclass
class HaystackDocument:
    content: str | None
    meta: dict


def best(text, lead, share):
    """One document's only span."""
    span = Answer(id="", text=text, start=0, end=len(text), score=share, null_margin=-lead)
    return replace(span, n_best=(span,))


def join(answers):
    """Join the answers of documents, which are given by the document's text."""
    example = Example("1", "Q", "", (0,)).with_documents(map(Document, answers))
    by_pair = {("Q", text): answer for text, answer in answers.items()}
    return joined(example, range(len(answers)), by_pair, Request(2), "en")


def test_equal_answers_add_up_their_shares():
    # The documents' totals are 2 / 0.5, 4 / 0.8 and 3 / 1, which make 12.
    answers = {
        "a": best("the oak", math.log(2), 0.5),
        "b": best("elm", math.log(4), 0.8),
        "c": best("Oak", math.log(3), 1),
    }
    assert [(a.text, a.document, a.documents, a.score) for a in join(answers).n_best] == [
        ("Oak", 2, (0, 2), pytest.approx(5 / 12)),
        ("elm", 1, (1,), pytest.approx(4 / 12)),
    ]


@pytest.mark.parametrize(("one", "other"), [("12.50", "1250"), ("-40", "40"), ("5%", "5"), ("A+", "A-")])
def test_answers_that_differ_in_a_number_or_a_sign_stay_apart(one, other):
    answer = join({"a": best(one, math.log(3), 1), "b": best(other, 0, 1)})
    assert [(a.text, a.score) for a in answer.n_best] == [
        (one, pytest.approx(0.75)),
        (other, pytest.approx(0.25)),
    ]


def test_copies_of_a_passage_change_neither_scores_nor_answers(finished):
    answerer = Answerer(finished[0])
    one, five = (answerer.answer_documents("what oak?", TEXTS[:1] * count, top_k=3) for count in (1, 5))
    assert [(a.text, pytest.approx(a.score)) for a in one] == [(a.text, a.score) for a in five]
    assert five[0].documents == (0, 1, 2, 3, 4)


def test_document_objects_are_read_and_unreadable_ones_refused(finished):
    answerer = Answerer(finished[0])
    documents = [
        {"text": TEXTS[0], "title": "A", "url": "x"},
        SimpleNamespace(page_content=TEXTS[1], metadata={"source": "b"}),
        HaystackDocument(TEXTS[2], {"title": "C"}),
        *(" ", {"text": ""}, HaystackDocument("\n", {})),
        TEXTS[3],
    ]
    plain = [*TEXTS[:3], *[""] * 3, TEXTS[3]]
    assert answerer.answer_documents("what?", documents, top_k=9) == answerer.answer_documents(
        "what?", plain, top_k=9
    )
    too_long = "a" * (limits.PASSAGE_CHARACTERS + 1)
    unreadable = [HaystackDocument(None, {}), None, b"bytes", 7, "half \ud83d", {"id": 1}, too_long]
    for document in unreadable:
        with pytest.raises(DebiasQAError, match="Document 1 cannot be read"):
            answerer.answer_documents("what?", [TEXTS[0], document])


def test_a_fit_learns_what_marks_the_right_candidate_and_is_calibrated():
    rng = np.random.default_rng(0)

    def made(count):
        """The candidate with the larger second feature is right, by a logistic law. The first is noise."""
        for features in rng.normal(size=(count, 2, 2)):
            right = int(rng.random() > 1 / (1 + math.exp(2 * (features[1, 1] - features[0, 1]))))
            both = tuple(
                Answer(id="", text=text, start=0, end=1, score=0.5, _features=tuple(row))
                for text, row in zip(("oak", "elm"), features, strict=True)
            )
            yield Example("", "", "", (0,), (both[right].text,)), replace(both[0], _candidates=both)

    weights = ranking.fit(*zip(*made(1000), strict=True), "squad")
    tested = [(example, ranking.ranked(answer._candidates, weights)[0]) for example, answer in made(1000)]
    right = [float(best.text in example.answers) for example, best in tested]
    assert np.mean(right) > 0.8
    assert judge([best.confidence for _, best in tested], right)["ece"] < 0.05


def test_confidence_on_lists_is_saved_abstains_and_keeps_that_on_passages(finished, recipe, tmp_path):
    data = {"eval": recipe["eval"], "fit_confidence": recipe["train"]}
    debiasqa.evaluate(finished[0], out=tmp_path / "a", **data)
    with pytest.raises(DebiasQAError, match="needs a confidence for lists of documents"):
        Answerer(tmp_path / "a", min_confidence=1).answer_documents("what oak?", TEXTS)
    debiasqa.evaluate(finished[0], distractors=2, out=tmp_path / "lists", **data)
    with pytest.raises(DebiasQAError, match="needs a confidence for single passages"):
        Answerer(tmp_path / "lists", min_confidence=1).answer("what oak?", TEXTS[0])

    result = debiasqa.evaluate(tmp_path / "a", distractors=2, out=tmp_path / "b", **data)
    assert 0 <= result["confidence"]["by_set"]["test"]["ece"] <= 1
    assert debiasqa.leaderboard(tmp_path / "b", verify=True)["verified"] == 1
    answerer = Answerer(tmp_path / "b")
    confidences = [a.confidence for a in answerer.answer_documents("what oak?", TEXTS, top_k=3)]
    assert 1 > confidences[0] >= confidences[1] >= confidences[2] > 0
    assert answerer.answer("what?", TEXTS[0]) == Answerer(tmp_path / "a").answer("what?", TEXTS[0])
    assert (
        Answerer(tmp_path / "b", min_confidence=confidences[0] + 1e-3).answer_documents("what oak?", TEXTS)
        == []
    )
