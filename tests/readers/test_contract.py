"""What every kind of reader must do, through the functions that take one."""

import json
import os
import pickle
from pathlib import Path

import pandas as pd
import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._readers.onnx.network import require
from tests import tiny

STORED = Path(__file__).parents[1] / "stored/release-0dd9d0d"
EXAMPLES = tiny.examples(13, seed=2)


def second_word(question, context):
    return (context if isinstance(context, str) else context[-1]).split()[1]


def own_words(question, context):
    return f"the {question.split()[1]} tree"


@pytest.fixture(
    params=[STORED / "start", STORED / "confident", STORED / "export", second_word, own_words, "openai:mock"],
    ids=["checkpoint", "run", "export", "function", "free text", "language model"],
)
def model(request):
    if request.param == "openai:mock":
        request.getfixturevalue("chat").reply = lambda prompt: " ".join(prompt.split()[-2:])
    return request.param


def test_answers_keep_their_order_and_do_not_depend_on_each_other(model):
    answerer, pairs = Answerer(model), [(e.question, e.context) for e in EXAMPLES]
    answers = answerer.answer_many(pairs)
    assert [answer.id for answer in answers] == list(map(str, range(13)))
    assert [answer.text for answer in answers] == [answerer.answer(*pair).text for pair in pairs]
    for answer, (_, context) in zip(answers, pairs, strict=True):
        assert answer.start is None or context[answer.start : answer.end] == answer.text
    assert answerer.answer_many([]) == []


def test_an_evaluation_scores_the_same_answers_and_can_be_verified(model, recipe, tmp_path):
    result = debiasqa.evaluate(model, eval=recipe["eval"], out=tmp_path)
    answers = debiasqa.predict(model, input=recipe["eval"], whole_words=False)
    assert debiasqa.score(recipe["eval"], answers, scorer=result["scorer"])["scores"] == result["scores"]
    assert debiasqa.leaderboard(tmp_path, verify=True)["verified"] == 1
    assert debiasqa.compare(tmp_path, answers)["sets"]["test"]["changed"] == []


def test_documents_are_answered_evaluated_verified_and_audited(model, recipe, tmp_path):
    texts = [example.context for example in EXAMPLES[:3]]
    for answer in Answerer(model).answer_documents("what oak?", texts, top_k=2):
        assert answer.start is None or texts[answer.document][answer.start : answer.end] == answer.text
    rows = [
        {"question": e.question, "documents": [e.context, *texts], "answers": e.answers} for e in EXAMPLES
    ]
    (data := tmp_path / "lists.json").write_text(json.dumps(rows))
    result = debiasqa.evaluate(model, eval=data, out=tmp_path / "out")
    assert (
        debiasqa.score(data, debiasqa.predict(model, input=data, whole_words=False), scorer=result["scorer"])[
            "scores"
        ]
        == result["scores"]
    )
    assert debiasqa.leaderboard(tmp_path / "out", verify=True)["verified"] == 1
    assert debiasqa.audit(data, model=model, max_eval=2)["model"]["questions"] == 2


def test_it_can_be_audited(model, recipe):
    assert debiasqa.audit(recipe["eval"], model=model, max_eval=4)["model"]["questions"] == 4


def test_it_can_be_pickled(model):
    answerer = Answerer(model)
    copy = pickle.loads(pickle.dumps(answerer))
    assert copy.answer("what oak?", "Elm oak. Fir.") == answerer.answer("what oak?", "Elm oak. Fir.")


def test_a_table_is_not_taken_for_a_list_of_passages(model):
    with pytest.raises(DebiasQAError, match="Pass the column"):
        Answerer(model).answer_documents("what oak?", pd.DataFrame({"oak": ["Elm fir."]}))


def test_a_function_is_not_asked_again_and_refuses_plugins_for_logits(recipe, caplog):
    answers = {}
    first = debiasqa.evaluate(second_word, eval=recipe["eval"], answers=answers, plugins="reorder")
    assert "`plugins` has no effect on a function" in caplog.text
    assert (
        debiasqa.evaluate(lambda *_: 1 / 0, eval=recipe["eval"], answers=answers)["scores"] == first["scores"]
    )
    rows = [{"question": "what?", "context": "Elm oak fir.", "answer": "oak"}]
    for table in (pd.DataFrame(rows), iter(rows)):
        [scores] = debiasqa.evaluate(second_word, eval=table)["scores"].values()
        assert scores["all"]["f1"] == 100
    with pytest.raises(DebiasQAError, match="'cfeqa' needs the logits"):
        debiasqa.audit(recipe["eval"], model=second_word, plugins="cfeqa", options={"cfeqa.alpha": 1})
    with pytest.raises(DebiasQAError, match="cfeqa"):
        Answerer(second_word, options={"cfeqa.alpha": 1})


@pytest.mark.parametrize(("chosen", "effective"), [(None, "1"), ("0", "0")])
def test_onnxruntime_starts_without_telemetry_unless_the_user_chose(monkeypatch, chosen, effective):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    if chosen:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", chosen)
    monkeypatch.setattr("importlib.import_module", lambda _: os.environ["ORT_DISABLE_TELEMETRY"])
    assert require("onnxruntime") == effective
