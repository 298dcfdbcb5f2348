"""The hooks `orders` and `measure`, and the plugins that use them."""

import random

import numpy as np
import pytest
from scipy.stats import ttest_rel

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa.testing import check_plugin
from debiasqa_plugins.place import _p_value, _smoothed
from tests.helpers import lists, read, seeing, sees_last, with_hook


def orders(plugins, options=None, documents="abcde"):
    seen = []
    answerer = Answerer(lambda _, texts: seen.append("".join(texts)) or "", plugins=plugins, options=options)
    answerer.answer_documents("Why?", list(documents))
    return seen


def f1(result):
    return next(iter(result["scores"].values()))["all"]["f1"]


@pytest.mark.parametrize(
    ("plugins", "options", "expected"),
    [
        ("reorder", {}, ["acedb"]),
        ("reorder", {"reorder.order": "reversed", "reorder.top": 3}, ["cba"]),
        ("reread", {}, ["abcde", "bcdea", "cdeab", "deabc", "eabcd"]),
        ("reread", {"reread.max_readings": 2}, ["abcde", "cdeab"]),
        ("place", {"place.curve": [30, 10, 20, 50, 40]}, ["cedab"]),
        ("place", {"place.curve": "12,9,31"}, ["cdeba"]),
        ("place", {"place.curve": [40]}, ["abcde"]),
        ("place,reorder", {"place.curve": [0, 1], "reorder": {"order": "same", "top": 2}}, ["ba"]),
    ],
)
def test_the_orders_that_a_reader_gets(plugins, options, expected):
    assert orders(plugins, options) == expected


@pytest.mark.parametrize("name", ["place", "reorder", "reread"])
def test_they_pass_the_checks(name):
    check_plugin(name)
    assert orders(name, {"place.curve": [1, 2]} if name == "place" else {}, "a") == ["a"]


@pytest.mark.parametrize(
    ("replies", "winner", "share"),
    [
        (["elm", "An oak.", "oak"], "An oak.", 2 / 3),
        (["elm", "oak", "fir"], "elm", 1 / 3),
        (["elm", "old oak", "oak tree"], "old oak", 1 / 3),
    ],
)
def test_readings_vote(replies, winner, share):
    answerer = Answerer(lambda _, texts: replies[int(texts[0])], plugins="reread")
    [answer] = answerer.answer_documents("Why?", list("012"))
    assert (answer.text, answer.score) == (winner, share)


def test_an_answer_names_its_document_in_the_retrievers_order():
    answerer = Answerer(
        lambda _, texts: texts[0][2:], plugins="reorder", options={"reorder.order": "reversed"}
    )
    [answer] = answerer.answer_documents("Why?", ["a elm", "b fir", "c oak"])
    assert (answer.text, answer.document, answer.start) == ("oak", 2, 2)


def test_smoothing_and_the_test_of_flatness_match_their_formulas():
    assert _smoothed(np.array([10.0, 40, 70, 10])) == pytest.approx([80 / 5, 240 / 6, 330 / 6, 110 / 5])
    # Means of 2, 3 and 7: F = (3 × 14 / 2) / (4 / 4) = 21, and with 2 and 4 degrees p = (1 + F/2)^-2.
    assert _p_value(np.array([[1.0, 4, 7], [3, 2, 7], [2, 3, 7]])) == pytest.approx(11.5**-2)
    two = np.random.default_rng(0).random((9, 2))
    assert _p_value(two) == pytest.approx(ttest_rel(*two.T).pvalue)


def test_place_moves_the_best_document_to_the_only_place_that_is_read():
    result = debiasqa.evaluate(seeing(4), eval=lists(5), plugins="place", calibrate=lists(8, first=10))
    assert (f1(result), f1(result["without_inference_plugins"]), result["saw_eval_inputs"]) == (100, 0, False)
    assert orders("place", result["config"]["options"])[0][3] == "a"


def test_place_keeps_the_order_for_a_reader_that_errs_at_random():
    def curve(seed):
        draw = random.Random(seed).random
        result = debiasqa.evaluate(
            lambda *asked: seeing(1, 2, 3)(*asked) if draw() < 0.5 else "",
            eval=lists(1, 3),
            plugins="place",
            calibrate=lists(20, 3, first=1),
        )
        return result["config"]["options"]["place.curve"]

    assert sum(len(curve(seed)) > 1 for seed in range(20)) <= 2


def test_a_saved_folder_brings_its_model_prompt_and_places(chat, tmp_path):
    chat.reply, prompt = sees_last, "Look:\n\n{documents}\n\n{question}"
    debiasqa.evaluate(
        "openai:mock",
        eval=lists(2),
        plugins="place",
        calibrate=lists(6, first=10),
        prompt=prompt,
        out=tmp_path,
    )
    [row], before = lists(1, first=99), len(chat.requests)
    [answer] = Answerer(tmp_path).answer_documents(row["question"], row["documents"])
    [request] = chat.requests[before:]
    assert (answer.text, answer.document, request["model"]) == ("code99", 0, "mock")
    assert request["messages"][0]["content"].startswith("Look:")
    assert (
        f1(debiasqa.evaluate(tmp_path, eval=[row])),
        f1(debiasqa.evaluate(tmp_path, eval=[row], plugins="none")),
    ) == (100, 0)


def test_an_extractive_model_reads_each_document_alone(finished, recipe, tmp_path):
    debiasqa.evaluate(
        finished[0], eval=lists(2), plugins="place", calibrate=lists(4, first=10), out=tmp_path / "placed"
    )
    assert len(read(tmp_path / "placed")["config"]["options"]["place.curve"]) == 1
    texts = ["Elm oak fir.", "Ash yew pine."]
    assert {a.document for a in Answerer(tmp_path / "placed").answer_documents("what?", texts, top_k=9)} == {
        0,
        1,
    }
    first_only = Answerer(finished[0], plugins="reorder", options={"reorder.top": 1})
    assert {a.document for a in first_only.answer_documents("what?", texts, top_k=9)} == {0}
    with pytest.raises(DebiasQAError, match="orders documents, which an export cannot"):
        debiasqa.export(tmp_path / "placed", out=tmp_path / "export")
    with pytest.raises(DebiasQAError, match="must first measure"):
        debiasqa.run(plugins="place", out=tmp_path / "run", **recipe)


def test_a_plugin_cannot_see_which_document_is_gold():
    given = []
    plugin = with_hook("orders", lambda self, example: given.append(example))
    debiasqa.evaluate(seeing(1), eval=lists(1), plugins=[plugin])
    assert {(e.answers, e.position, e.with_gold_at(0)) for e in given} == {((), None, None)}


@pytest.mark.parametrize("returned", [[], [[]], [0, 1], [[0, 0]], [[5]], [[-1]], [[0.0]], "01"])
def test_a_wrong_order_names_its_plugin(returned):
    with pytest.raises(DebiasQAError, match=r"Plugin 'made' returned .* from orders"):
        orders([with_hook("orders", lambda self: returned)])
