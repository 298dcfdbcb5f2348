"""Which null threshold a model answers with, and when it must stop for lack of the right one."""

import shutil
from pathlib import Path

import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._model.pretrained import Pretrained
from tests import tiny

EXAMPLES = [tiny.example(word, word if n % 2 else None, id=word) for n, word in enumerate(tiny.WORDS[:12])]
SHORT = [(example.question, example.context) for example in EXAMPLES]


def save_abstaining(folder):
    """A foreign checkpoint that prefers "no answer" for some of `SHORT`."""
    model, tokenizer = tiny.model().eval(), tiny.tokenizer()
    inputs = tokenizer(*map(list, zip(*SHORT, strict=True)), return_tensors="pt")
    with torch.no_grad():
        hidden = model.bert(**inputs).last_hidden_state
        # A head at right angles to the mean lead of "no answer" makes the margins add up to 0.
        lead, head = (hidden[:, 0] - hidden[:, 4]).mean(0), model.qa_outputs.weight
        head -= torch.outer(head @ lead, lead) / (lead @ lead)
    Pretrained(model, tokenizer, None).save(folder)
    return folder


def texts(model, **settings):
    return [answer.text for answer in Answerer(model, device="cpu", **settings).answer_many(SHORT)]


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    return save_abstaining(tmp_path_factory.mktemp("foreign"))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "mixed.jsonl"
    return tiny.write_rows(path, tiny.examples(40, seed=7, unanswerable=0.4))


@pytest.fixture(scope="module")
def chosen(tmp_path_factory, recipe, mixed):
    """A run with cfeqa whose threshold was chosen on its own questions."""
    out, options = tmp_path_factory.mktemp("chosen"), {"cfeqa.form": "rotated"}
    result = debiasqa.run(plugins="cfeqa", options=options, out=out, epochs=1, **recipe | {"train": mixed})
    assert result["null_threshold"] not in (None, 0)
    return out


def test_a_foreign_checkpoint_answers_as_evaluate_scores_it(foreign, tmp_path):
    data = tiny.write_rows(tmp_path / "test.jsonl", EXAMPLES)
    debiasqa.evaluate(foreign, eval=data, out=tmp_path / "scored", device="cpu")
    answers = Answerer(foreign, device="cpu").answer_many(SHORT)
    assert [a.text for a in answers] == list(tiny.predictions(tmp_path / "scored").values())
    assert [a.text == "" for a in answers] == [a.null_margin > 0 for a in answers]
    assert {a.text == "" for a in answers} == {True, False}
    assert all(texts(foreign, null_threshold=1e6))


def test_a_saved_pipeline_stays_foreign(foreign, tmp_path):
    debiasqa.pipeline(model=foreign, device="cpu").save_pretrained(tmp_path)
    assert "" in texts(tmp_path) == texts(foreign)
    again = debiasqa.pipeline(model=tmp_path, device="cpu")
    assert all(again(*pair)["answer"] for pair in SHORT)


def test_adapting_a_foreign_checkpoint_saves_its_threshold(foreign, recipe, tmp_path):
    data = tiny.write_rows(tmp_path / "test.jsonl", EXAMPLES[1::2])
    given = recipe | {"model": foreign, "eval": data, "lr": 1e-9}
    result = debiasqa.run(preset="adapt", out=tmp_path / "run", **given)
    assert result["null_threshold"] == result["starting_model"]["null_threshold"] == 0
    assert "" in texts(tmp_path / "run") == texts(foreign)


def test_a_confidence_for_a_foreign_checkpoint_is_fitted_with_its_threshold(foreign, recipe, tmp_path):
    debiasqa.evaluate(foreign, eval=recipe["eval"], fit_confidence=recipe["train"], out=tmp_path)
    assert "" in texts(tmp_path) == texts(foreign)
    assert Answerer(tmp_path).answer(*SHORT[0]).confidence is not None


def test_calibrating_a_plugin_leaves_a_foreign_checkpoint_its_scores_and_its_threshold(
    foreign, recipe, tmp_path
):
    data, out = tiny.write_rows(tmp_path / "test.jsonl", EXAMPLES[1::2]), tmp_path / "out"
    plugin = {"plugins": "cfeqa", "options": {"cfeqa.alpha": 0}, "calibrate": recipe["train"]}
    result = debiasqa.evaluate(foreign, eval=data, out=out, **plugin)
    assert result["scores"] == debiasqa.evaluate(foreign, eval=data)["scores"]
    assert "" in texts(out) == texts(foreign)


def test_a_new_span_head_that_never_met_no_answer_gets_no_threshold(recipe, tmp_path):
    given = {"model": tiny.model().bert, "tokenizer": tiny.tokenizer(), "lr": 1e-9, "max_length": None}
    assert debiasqa.run(out=tmp_path, epochs=1, **recipe | given)["null_threshold"] is None
    assert Answerer(tmp_path / "model")._model.postprocessor.null_threshold is None


def test_a_bare_model_stops_unless_the_weights_alone_are_asked_for(chosen, recipe, tmp_path):
    copy = shutil.copytree(chosen / "model", tmp_path / "copy")
    lacks = r"lacks that run's plugin 'cfeqa', null threshold, max_length of 64\..*`plugins='none'`"
    for use in (
        lambda: Answerer(copy),
        lambda: debiasqa.pipeline(model=copy),
        lambda: debiasqa.evaluate(copy, eval=recipe["eval"]),
        lambda: debiasqa.audit(recipe["eval"], model=copy),
    ):
        with pytest.raises(DebiasQAError, match=lacks):
            use()
    with pytest.raises(DebiasQAError, match=r"lacks that run's null threshold\. "):
        Answerer(copy, plugins="reread", max_length=64)
    assert texts(copy, plugins="none") == texts(chosen, plugins="none", null_threshold=0)


def test_a_bare_model_of_the_first_release_is_known_by_the_result_beside_it():
    with pytest.raises(DebiasQAError, match="lacks that run's plugin 'cfeqa'"):
        Answerer(Path(__file__).parents[1] / "stored/format-1/finished/model")


@pytest.mark.parametrize(
    "change",
    [
        {"options": {"cfeqa.alpha": 1}},
        {"plugins": "cfeqa,reread"},
        {"sweep": "cfeqa.alpha=1,2"},
        {"calibrate": "train"},
    ],
)
def test_a_threshold_is_refused_for_what_it_was_not_chosen_for(chosen, recipe, mixed, change):
    given = {"eval": recipe["eval"], "device": "cpu"} | change
    if "calibrate" in change:
        given["calibrate"] = recipe["train"]
    with pytest.raises(DebiasQAError, match=r"was chosen for other.*--calibrate"):
        debiasqa.evaluate(chosen, **given)
    assert debiasqa.evaluate(chosen, null_threshold=3, **given)["null_threshold"] == 3
    assert "threshold" in debiasqa.evaluate(chosen, **given | {"calibrate": mixed})["data"]


def test_answering_and_further_training_refuse_it_too(chosen, recipe, tmp_path):
    with pytest.raises(DebiasQAError, match="was chosen for other"):
        Answerer(chosen, options={"cfeqa.alpha": 1})
    with pytest.raises(DebiasQAError, match="was not chosen for plugin 'cfeqa'"):
        debiasqa.run(plugins="cfeqa", out=tmp_path, **recipe | {"model": chosen})
