"""`reread` on one passage, for a function or a language model."""

import re

import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError, Example
from debiasqa._readers.rearranging import rearranged
from debiasqa._shortcuts.rotation import rotate
from debiasqa.testing import check_plugin
from tests import tiny
from tests.helpers import example, with_hook

PASSAGE = "Oak. Elm. Fir. Yew."


def first_sentence_only(question, context):
    wanted = re.search(r"item\d+", question)[0]
    return wanted if wanted in context.split(".")[0] else ""


def passages(plugins, context, **settings):
    """Return the passages that a function is asked on."""
    seen = []
    Answerer(lambda _, text: seen.append(text) or "", plugins=plugins, **settings).answer("Why?", context)
    return seen


def f1(result):
    return next(iter(result["scores"].values()))["all"]["f1"]


@pytest.fixture
def data(tmp_path):
    return tiny.write_rows(tmp_path / "data.jsonl", [example(n, 4, answer_in=1 + n % 4) for n in range(12)])


def test_a_function_that_sees_only_its_first_sentence_is_cured(data, caplog):
    result = debiasqa.evaluate(first_sentence_only, eval=data, plugins="reread")
    assert (f1(result), f1(result["without_inference_plugins"])) == (100, 25)
    assert "no effect" not in caplog.text

    plain, cured = (
        debiasqa.audit(data, model=first_sentence_only, plugins=plugins)["model"]
        for plugins in ("none", "reread")
    )
    assert [score["value"] for score in plain["f1"].values()] == [100, 0, 0, 0]
    assert [score["value"] for score in cured["f1"].values()] == [100] * 4


def test_offsets_are_into_the_passage_as_written(data):
    asked = example(7, 4, answer_in=3)
    answer = Answerer(first_sentence_only, plugins="reread").answer(asked.question, asked.context)
    assert ((answer.start, answer.end), answer.score) == (asked.spans[0], 1 / 4)
    rows = debiasqa.predict(first_sentence_only, input=data, plugins="reread")["answers"]
    assert (rows[7]["start"], rows[7]["end"]) == example(7, 4, answer_in=4).spans[0]


def test_a_language_model_is_cured_and_each_reading_is_one_request(chat, data, caplog):
    def reply(prompt):
        _, context, question = prompt.split("\n\n")
        return first_sentence_only(question, context) or "No answer."

    chat.reply = reply
    with pytest.raises(DebiasQAError, match="takes 48 calls in all, and `max_calls` is 47"):
        debiasqa.evaluate("openai:mock", eval=data, plugins="reread", max_calls=47)
    assert not chat.requests
    result = debiasqa.evaluate("openai:mock", eval=data, plugins="reread", max_calls=48)
    assert (f1(result), len(chat.requests), result["usage"]["data"]["calls"]) == (100, 48, 48)
    assert "will be called 48 times" in caplog.text


def test_the_estimate_for_several_sets_counts_the_readings(data, caplog):
    debiasqa.evaluate(first_sentence_only, eval=[data, data], plugins="reread")
    assert f"at most {2 * 12 * (4 + 1)} times" in caplog.text


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("Oak. Elm. Fir.", ["Oak. Elm. Fir.", "Elm. Fir. Oak.", "Fir. Oak. Elm."]),
        ("One sentence.", ["One sentence."]),
        (
            "ACME STORE\nTotal\n12.50\nCash 20.00",
            [
                "ACME STORE\nTotal\n12.50\nCash 20.00",
                "Total\n12.50\nCash 20.00\nACME STORE",
                "Cash 20.00\nACME STORE\nTotal\n12.50",
            ],
        ),
    ],
)
def test_the_passages_that_a_reader_gets(context, expected):
    assert passages("reread", context) == expected


def test_max_readings_bounds_the_calls():
    assert passages("reread", PASSAGE, options={"reread.max_readings": 2}) == [PASSAGE, "Fir. Yew. Oak. Elm."]


@pytest.mark.parametrize(
    ("context", "starts"),
    [("Oak.  Elm.\nFir.", (0, 6, 11)), (" Oak. Elm.\n", (0, 6)), ("橡树。榆树。杉树。", (0, 3, 6))],
)
def test_its_rotations_are_the_audits(context, starts):
    asked = Example("q", "Why?", context, starts)
    for first in range(len(starts)):
        order = [*range(first, len(starts)), *range(first)]
        assert rearranged(asked, order) == rotate(asked, first)


def test_the_readings_do_not_depend_on_the_gold_answer(tmp_path):
    def readings(answer):
        seen = []
        data = tiny.write_rows(tmp_path / "one.jsonl", [tiny.example(PASSAGE, answer)])
        debiasqa.evaluate(lambda _, text: seen.append(text) or "", eval=data, plugins="reread")
        return seen

    assert readings("Elm. Fir") == readings("Oak") == passages("reread", PASSAGE)


@pytest.mark.parametrize(
    ("replies", "winner", "share"),
    [
        (["elm", "An oak.", "oak", "fir"], "An oak.", 2 / 4),
        (["elm", "old oak", "oak tree", "fir"], "elm", 1 / 4),
        (["elm", "oak", "oak", "Elm."], "elm", 2 / 4),
        (["", "elm", "old oak", "oak tree"], "old oak", 1 / 4),
        (["", "", "", ""], "", 1),
        (["1250", "12.50", "12.50", "1,250"], "12.50", 2 / 4),
        (["40.00", "-40.00", "-40.00.", "4000"], "-40.00", 2 / 4),
        (["the", "A", "a", "oak"], "A", 2 / 4),
    ],
)
def test_the_vote(replies, winner, share):
    by_opening = dict(zip(["Oak", "Elm", "Fir", "Yew"], replies, strict=True))
    answer = Answerer(lambda _, text: by_opening[text[:3]], plugins="reread").answer("Why?", PASSAGE)
    assert (answer.text, answer.score) == (winner, share)


def test_the_vote_on_a_list_keeps_numbers_apart_and_counts_no_answer():
    def answers(*replies):
        answerer = Answerer(lambda _, texts: replies[int(texts[0])], plugins="reread")
        return [answer.text for answer in answerer.answer_documents("Why?", list("012"))]

    assert answers("40", "-40", "-40") == ["-40"]
    assert answers("oak", "", "") == []


def test_a_plugin_for_documents_is_not_given_sentences(caplog):
    plugin = with_hook("orders", lambda self: 1 / 0)
    assert passages([plugin], PASSAGE) == [PASSAGE]
    assert "no effect on a function that is given one passage" in caplog.text
    assert passages([plugin, "reorder", "reread"], PASSAGE) == passages("reread", PASSAGE)


def test_a_plugin_that_asks_for_sentences_may_put_them_in_any_order(data):
    given = []

    def backwards(self, example):
        given.append(example)
        return [list(range(len(example.documents)))[::-2]]

    plugin = with_hook("orders", backwards, orders_sentences=True)
    assert passages([plugin], PASSAGE) == ["Yew. Elm."]
    debiasqa.evaluate(first_sentence_only, eval=data, plugins=[plugin])
    assert {(one.answers, one.spans, one.position) for one in given} == {((), (), None)}
    check_plugin(plugin, "outputs")


def test_rotate_names_the_flag_for_lines(recipe, tmp_path):
    train = tiny.write_rows(tmp_path / "train.jsonl", [tiny.example("oak elm", "elm")])
    with pytest.raises(DebiasQAError, match="--split lines"):
        debiasqa.run(plugins="rotate", out=tmp_path / "run", **recipe | {"train": train})
