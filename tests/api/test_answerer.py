"""Whole words, many passages and loaded models."""

import copy
from itertools import combinations
from math import exp

import numpy as np
import pytest
import torch
from transformers import BertModel

import debiasqa
from debiasqa import Answerer, DebiasQAError, Example
from debiasqa._windows.decoding import Spans
from debiasqa._windows.words import whole_words
from tests import tiny

PLURALS = "Oaks elms ash. Firs yews bays."


@pytest.fixture(scope="module")
def answerer(finished):
    return Answerer(finished[0], device="cpu", null_threshold=1e6)


def test_answers_are_whole_words_each_listed_once_unless_asked_otherwise(answerer, finished):
    # The passage has eight words, counting its full stops, and thirteen tokens.
    spans = answerer.answer("what?", PLURALS, n_best=1000).n_best
    assert len({(span.start, span.end) for span in spans}) == len(spans) == 8 * 9 / 2
    assert not any(span.text.startswith("s") or span.text.endswith(("Oak", "yew")) for span in spans)
    pieces = Answerer(finished[0], whole_words=False).answer("what?", PLURALS, n_best=1000).n_best
    assert len(pieces) == 13 * 14 / 2


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        (["or", "landa", ","], ["orlanda", "orlanda", ","]),
        (["北京", "大学", "很", "大"], ["北京", "大学", "很", "大"]),
        (["これ", "は", "ペン"], ["これ", "は", "ペン"]),
        (["กิน", "ข", "้าว"], ["กิน", "ข้าว", "ข้าว"]),
        (["서", "울"], ["서울", "서울"]),
    ],
)
def test_what_a_tokenizer_takes_for_one_word_ends_at_punctuation_and_in_unspaced_scripts(pieces, words):
    text, ends = "".join(pieces), np.cumsum(list(map(len, pieces)))
    spans = Spans(None, None, np.append(0, ends[:-1]), ends, np.zeros(len(ends)), Example("", "", text, (0,)))
    widened = whole_words(spans)
    assert [text[start:end] for start, end in zip(widened.starts, widened.ends, strict=True)] == words


def test_evaluate_keeps_to_tokens_unless_asked(finished, tmp_path):
    examples = [tiny.example(" ".join(f"{w}s" for w in tiny.WORDS[n : n + 4]), id=str(n)) for n in range(9)]
    data = {
        "eval": tiny.write_rows(tmp_path / "test.jsonl", examples),
        "null_threshold": 1e6,
        "device": "cpu",
    }
    cut = []
    for number, whole in enumerate((None, True)):
        debiasqa.evaluate(finished[0], whole_words=whole, out=tmp_path / str(number), **data)
        cut.append(
            any(
                text[0] == "s" or text[-1] != "s"
                for text in tiny.predictions(tmp_path / str(number)).values()
            )
        )
    assert cut == [True, False]


def test_the_n_best_can_be_kept_apart(answerer):
    best = answerer.answer("what?", PLURALS * 9, n_best=6, overlapping=False)
    assert (best.text, len(best.n_best)) == (answerer.answer("what?", PLURALS * 9).text, 6)
    assert all(a.end <= b.start or b.end <= a.start for a, b in combinations(best.n_best, 2))


def test_documents_rank_by_their_lead_over_no_answer_and_share_one_softmax(answerer):
    documents = ["oak elm", " ", "\u200b", "ash", "", "fir yew bay"]
    leads = {
        (number, span.text): -span.null_margin
        for number in (0, 3, 5)
        for span in answerer.answer("what?", documents[number], n_best=9).n_best
    }
    found = answerer.answer_documents("what?", iter(documents), top_k=99, overlapping=True)
    assert [(answer.document, answer.text) for answer in found] == sorted(leads, key=leads.get, reverse=True)
    total = sum(map(exp, leads.values()))
    assert [a.score for a in found] == pytest.approx(
        [exp(leads[a.document, a.text]) / total for a in found], rel=1e-4
    )
    assert answerer.answer_documents("what?", documents) == found[:1]
    assert answerer.answer_documents("what?", [" ", "\u200b"]) == []


def test_documents_obey_the_null_threshold_and_must_be_a_list(finished, answerer):
    assert Answerer(finished[0], null_threshold=-1e6).answer_documents("what?", ["oak"]) == []
    with pytest.raises(DebiasQAError, match="list of passages, not a str"):
        answerer.answer_documents("what?", "oak")


def test_the_logit_is_the_models_own(tiny_model):
    answer = Answerer(tiny_model, max_length=64, null_threshold=1e6).answer("what?", "oak")
    output = tiny.model().eval()(**tiny.tokenizer()("what?", "oak", return_tensors="pt"))
    assert answer.logit == pytest.approx((output.start_logits + output.end_logits)[0, 4].item(), abs=1e-5)


def test_a_loaded_model_gives_what_its_folder_gives_and_stays_as_it_was(recipe, tmp_path):
    model = tiny.model().train()
    before = copy.deepcopy(model.state_dict())
    both = {"loaded": {"model": model, "tokenizer": tiny.tokenizer()}, "folder": {"model": recipe["model"]}}
    results = [
        (
            debiasqa.run(plugins="lm", out=tmp_path / name, **recipe | given)["training"],
            debiasqa.evaluate(eval=recipe["eval"], device="cpu", **given)["scores"],
            debiasqa.audit(recipe["train"], device="cpu", **given)["model"]["f1"],
            Answerer(device="cpu", **given).answer("what?", PLURALS),
            debiasqa.pipeline(device="cpu", **given)("what?", PLURALS),
        )
        for name, given in both.items()
    ]
    assert results[0] == results[1]
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert model.training
    assert not model.bert._forward_hooks
    assert all(parameter.grad is None for parameter in model.parameters())
    with pytest.raises(DebiasQAError, match="began from a loaded BertForQuestionAnswering"):
        debiasqa.run(out=tmp_path / "loaded", resume=True)


def test_a_loaded_encoder_can_be_trained_but_not_asked(recipe, tmp_path):
    given = {"model": BertModel(tiny.model().config), "tokenizer": tiny.tokenizer()}
    assert debiasqa.run(out=tmp_path, **recipe | given)["training"]["steps"] == 10
    with pytest.raises(DebiasQAError, match="no trained span head"):
        Answerer(**given)


@pytest.mark.parametrize(("model", "message"), [(7, "not a int"), (tiny.model(), "Pass it as tokenizer=")])
def test_what_is_no_usable_model_gets_a_short_message(model, message):
    with pytest.raises(DebiasQAError, match=message):
        Answerer(model)
