"""The audit of the order of documents, and audits as gates."""

import json
import random

import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests.helpers import lists, seeing, write_lists

ALL = range(1, 21)


def audited(reader, rows, **keywords):
    return debiasqa.audit(rows, model=reader, **keywords)["model"]


def test_the_data_alone_is_counted_by_its_first_gold_document():
    found = debiasqa.audit([*lists(2, 12, 11), *lists(1, 3, first=2), *lists(1, 3, None, first=3)])
    assert (found["shortcut"], found["documents"], found["no_gold_document"]) == ("order", 30, 1)
    assert found["gold_document"] == {"1": 1, "12": 2}
    assert "model='MODEL'" in found["conclusion"]["advice"]


@pytest.mark.parametrize("blind", [[20], [1], range(9, 14)])
def test_a_reader_that_is_blind_somewhere_is_biased(blind):
    model = audited(seeing(*set(ALL) - set(blind)), lists(15, 20))
    assert list(model["f1"]) == list(model["em"]) == ["1", "3", "5", "7", "9", "12", "14", "16", "18", "20"]
    assert {int(k) for k, f1 in model["f1"].items() if not f1["value"]} == set(blind) & set(
        map(int, model["f1"])
    )
    assert model["verdict"]["level"] == "biased"


def test_the_end_of_lists_of_many_lengths_is_tested():
    rows = [row for length in range(2, 12) for row in lists(3, length, first=10 * length)]
    model = audited(lambda question, documents: seeing(*ALL)(question, documents[:-1]), rows)
    assert (model["questions"], model["f1"]["last"]["value"], model["verdict"]["level"]) == (30, 0, "biased")


@pytest.mark.slow
def test_a_reader_that_errs_at_random_is_seldom_called_biased():
    def level(seed):
        draw = random.Random(seed).random
        return audited(lambda *asked: seeing(*ALL)(*asked) * (draw() < 0.6), rows)["verdict"]["level"]

    rows = lists(30, 10)
    assert list(map(level, range(40))).count("biased") <= 2


def test_other_documents_with_the_answer_do_not_hide_a_blind_place():
    rows = [row | {"documents": [*row["documents"], row["documents"][0] + " Yes."]} for row in lists(15, 3)]
    assert audited(seeing(1, 2, 3), rows)["f1"]["4"]["value"] == 0


def test_the_real_lists_are_tried_in_other_orders(tmp_path):
    rows = lists(30, 5, gold_at=1)
    rows[0]["documents"][1] += " <script>"
    found = debiasqa.audit(rows, model=seeing(5), report=tmp_path / "page.html")
    model, page = found["model"], (tmp_path / "page.html").read_text()
    gains = {name: order["gain"]["value"] for name, order in model["orders"].items()}
    assert 0 < gains.pop("shuffled") < 50
    assert gains == {"reversed": 0, "best at both ends": 100, "top three": 0}
    assert "'best at both ends' gains 100.0" in found["conclusion"]["reason"]
    assert "gold alone" in page
    assert "Other orders of the real lists" in page
    assert "<script>" not in page


def test_an_even_reader_is_told_that_order_does_not_matter():
    model = audited(seeing(*ALL), lists(60))
    assert {name: score["value"] for name, score in model["references"].items()} == {
        "gold alone": 100,
        "no documents": 0,
    }
    assert model["verdict"]["level"] == "fine"
    assert "no order that was tried beats the retriever's" in model["verdict"]["reason"]


def distracted(share):
    """A reader that finds the answer in every place, but for a share of the questions only in short lists."""

    def reader(question, documents):
        number = int(question.rstrip("?").split()[-1])
        if len(documents) > 3 and number % 100 < share:
            return "doors"
        return seeing(*ALL)(question, documents)

    return reader


@pytest.mark.parametrize(
    ("share", "level"), [(59, "biased"), (33, "biased"), (9, "inconclusive"), (4, "fine")]
)
def test_a_gain_from_another_order_counts_where_there_is_no_gap(share, level):
    model = audited(distracted(share), lists(300, 4))
    assert (model["gap"]["value"], model["orders"]["top three"]["gain"]["value"]) == (0, share)
    assert model["verdict"]["level"] == level
    assert "no need" not in model["verdict"]["headline"]
    assert "'top three'" in model["verdict"]["reason"]


def test_a_plugin_that_gains_nothing_does_not_hide_a_better_order():
    verdict = audited(distracted(59), lists(100, 4), plugins="reorder")["verdict"]
    assert verdict["level"] == "biased"
    assert "'top three'" in verdict["headline"]


@pytest.mark.parametrize("questions", [1, 2])
def test_a_gain_on_few_questions_stays_within_what_is_possible(questions):
    for order in audited(distracted(1), lists(questions, 4))["orders"].values():
        assert (order["gain"]["low"], order["gain"]["high"]) == (-100, 100)


def test_max_gap_sets_the_limit():
    def weak_in_place_2(question, documents):
        return seeing(1, *[2] * (question[-2] not in "0123"))(question, documents)

    levels = [audited(weak_in_place_2, lists(200, 2), max_gap=gap)["verdict"]["level"] for gap in (None, 60)]
    assert levels == ["biased", "fine"]
    with pytest.raises(DebiasQAError, match="`max_gap` is 0"):
        debiasqa.audit(lists(2), max_gap=0)


def test_max_calls_lowers_the_number_of_questions():
    answers = {}
    assert audited(seeing(1), lists(30), max_calls=60, answers=answers)["questions"] == 5
    assert len(answers) <= 60


def test_max_calls_counts_the_readings_of_a_plugin_that_rereads():
    answers = {}
    model = audited(seeing(1), lists(30), max_calls=60, answers=answers, plugins="reread")
    assert 30 < len(answers) <= 60
    assert model["questions"] + model["left_out"]["not in the sample"] == 30


def test_single_passages_get_distractors_and_lists_get_the_audit_by_sentence():
    rows = [
        {"question": r["question"], "context": r["documents"][0], "answers": r["answers"]} for r in lists(20)
    ]
    assert list(audited(seeing(1), rows, distractors=3)["f1"]) == ["1", "2", "3", "4"]
    with pytest.raises(DebiasQAError, match="Pass `distractors`"):
        debiasqa.audit(rows, shortcut="order")
    found = debiasqa.audit([*lists(3), *lists(1, gold_at=None, first=3)], shortcut="position")
    assert (found["answer_sentence"]["1"], found["invalid"]) == (3, 1)


def test_an_unknown_verdict_is_refused(invoke):
    assert "Did you mean 'biased'" in invoke("audit", "demo:test", "--fail-on", "bias").stderr


@pytest.mark.parametrize(("order", "limit", "status"), [("ab", 24, 3), ("ab", 25, 0), ("ba", 0, 0)])
def test_compare_fails_if_b_is_too_far_below_a(invoke, tmp_path, order, limit, status):
    for name, right in (("a", 4), ("b", 3)):
        (tmp_path / name).write_text(json.dumps({f"q{n}": f"code{n}" * (n < right) for n in range(4)}))
    data = write_lists(tmp_path / "data.json", 4)
    done = invoke(
        "compare", *(tmp_path / name for name in order), "--data", data, "--fail-if-worse", limit, "--json"
    )
    assert (done.exit_code, json.loads(done.stdout)["sets"]["data"]["documents"]) == (status, 20)
