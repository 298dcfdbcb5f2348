from collections import Counter

import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError, Plugin, PluginOptions, Tuning, hookimpl
from debiasqa._model.backbone import Backbone
from debiasqa._runner.inputs import Selection, hold_back
from tests import tiny

FIRST = [tiny.example("Oak elm. Ash fir. Yew bay.", "elm", id=str(number)) for number in range(300)]


def test_rotate_spreads_the_answers_anew_for_each_epoch_and_seed():
    stack = tiny.System("rotate", {"rotate.share": 1}).stack
    rotated = stack.examples(FIRST, 0, 0)
    assert {(e.context, e.spans) for e in rotated} == {
        ("Oak elm. Ash fir. Yew bay.", ((4, 7),)),
        ("Yew bay. Oak elm. Ash fir.", ((13, 16),)),
        ("Ash fir. Yew bay. Oak elm.", ((22, 25),)),
    }
    assert all(70 < count < 130 for count in Counter(e.position for e in rotated).values())
    assert (
        stack.examples(FIRST, 0, 0) == rotated != stack.examples(FIRST, 1, 0) != stack.examples(FIRST, 1, 1)
    )


def test_rotate_can_leave_a_share_as_written():
    rotated = tiny.System("rotate", {"rotate.share": 0.25}).stack.examples(FIRST, 0, 0)
    assert 225 < sum(e.position == "1" for e in rotated) < 275  # 3/4 + 1/4 · 1/3 of 300 is 250.


def test_rotate_refuses_data_that_it_cannot_change():
    with pytest.raises(DebiasQAError, match="no training passage has a second sentence"):
        tiny.System("rotate").stack.examples([tiny.example("oak elm", "elm")], 0, 0)


def test_each_epoch_trains_on_its_own_examples_with_their_own_prior(install, recipe, tmp_path):
    seen = []

    class Watch(Plugin):
        @hookimpl
        def examples(self, epoch):
            return [tiny.example("oak. elm", ["oak", "elm"][epoch])] * (1 + 6 * epoch)

        @hookimpl
        def loss(self, ctx):
            seen.append((len(ctx.labels), ctx.labels[0, 0].item(), ctx.answer_prior()[0, 0, 4].item()))

    install(watch=Watch)
    debiasqa.run(plugins="watch", out=tmp_path, **recipe)
    assert sorted(seen) == [(1, 4, 1), (1, 6, 0), (6, 6, 0)]


def test_cfeqa_calibrates_on_rotated_passages_unless_told_not_to(finished, recipe, tmp_path):
    data = {"eval": recipe["eval"], "calibrate": recipe["train"], "device": "cpu"}
    debiasqa.evaluate(finished[0], options={"cfeqa.rotate": False}, out=tmp_path, **data)
    assert not torch.allclose(tiny.weights(tmp_path)["cfeqa/mean"], tiny.weights(finished[0])["cfeqa/mean"])


class Point(Plugin):
    """Answers with the word that it is told to."""

    class Options(PluginOptions):
        word: str = "auto"

    def tuning(self):
        return Tuning(option="word", values=["oak", "elm", "ash"]) if self.options.word == "auto" else None

    @hookimpl
    def inference(self, logits, ctx):
        return logits + 100 * (ctx.input_ids == tiny.VOCABULARY.index(self.options.word))[:, None]


def test_tuning_picks_the_best_value_on_training_passages_whatever_the_test_set_wants(
    install, recipe, tmp_path
):
    install(point=Point)
    files = {
        role: tiny.write_rows(
            tmp_path / f"{role}.jsonl",
            [tiny.example(f"Oak elm. Then ash {role} {n}.", word, id=str(n)) for n in range(20)],
        )
        for role, word in (("train", "elm"), ("eval", "ash"))
    }
    result = debiasqa.run(plugins="point", out=tmp_path / "run", **recipe | files)
    assert result["tuned"] == [
        {
            "option": "point.word",
            "asked": "auto",
            "chosen": "elm",
            "values": ["oak", "elm", "ash"],
            "f1": [0, 100, 0],
        }
    ]
    assert (result["data"]["train"]["questions"], result["data"]["tuning"]["questions"]) == (18, 2)
    assert Answerer(tmp_path / "run").answer("what?", "ash elm oak").text == "elm"


@pytest.mark.parametrize(
    ("options", "bias", "alphas", "f1"),
    [
        ({}, 0, (0, 0), 100),
        ({}, 40, (0.75, 1.25), 99.5),  # One question of the 200 is missed.
        ({"cfeqa.tokens": "passage"}, 0, (0, 0), 100),
        ({"cfeqa.tokens": "passage"}, 40, (0.75, 1.25), 100),
    ],
)
def test_a_fitted_alpha_takes_away_a_planted_bias_and_leaves_a_sound_model_alone(
    tiny_model, tmp_path, monkeypatch, options, bias, alphas, f1
):
    """The model finds the word that the question names, and its logits fall by `bias` over 100 tokens."""
    forward = Backbone.forward

    def planted(self, batch, *arguments):
        place = torch.arange(batch.mask.shape[1])
        logits = 4.0 * (batch.input_ids == batch.input_ids[:, 2:3]) - bias * place / 100
        return forward(self, batch, *arguments)._replace(logits=logits[:, None].expand(-1, 2, -1))

    monkeypatch.setattr(Backbone, "forward", planted)
    train, test = (tiny.write_rows(tmp_path / f"{n}.jsonl", tiny.examples(200, seed=n)) for n in (1, 2))
    result = debiasqa.evaluate(
        tiny_model, plugins="cfeqa", options=options, calibrate=train, eval=test, max_answer=1
    )
    assert alphas[0] <= result["config"]["options"]["cfeqa.alpha"] <= alphas[1]
    assert result["scores"]["2"]["all"]["f1"] == f1
    assert (result["without_inference_plugins"]["scores"]["2"]["all"]["f1"] < 90) == bool(bias)


def test_the_default_holds_no_question_out_and_sees_no_test_input(recipe, tmp_path):
    result = debiasqa.run(plugins="cfeqa", epochs=1, out=tmp_path, **recipe)
    assert (set(result["data"]), result["data"]["train"]["questions"]) == ({"train", "eval/test"}, 25)
    assert (result["tuned"][0]["asked"], result["saw_eval_inputs"]) == ("fit", False)


def test_with_no_answer_to_fit_by_alpha_is_the_papers(tiny_model, recipe, tmp_path, caplog):
    unplaced = [{"question": "what?", "context": "Oak elm. Ash elm.", "answer": "elm"}]
    for settings in ({"calibrate": unplaced}, {"options": {"cfeqa.source": "eval"}}):
        result = debiasqa.evaluate(tiny_model, plugins="cfeqa", eval=recipe["eval"], **settings)
        assert (result["config"]["options"]["cfeqa.alpha"], result["tuned"]) == (2, [])
    assert "No question has an answer to choose cfeqa.alpha by, so it is 2" in caplog.text


def test_alpha_auto_includes_zero_and_is_saved_as_a_number(finished, recipe, tmp_path):
    auto = {"options": {"cfeqa.alpha": "auto"}, "device": "cpu"}
    result = debiasqa.evaluate(
        finished[0], eval=recipe["eval"], calibrate=recipe["train"], out=tmp_path, **auto
    )
    [tuned] = result["tuned"]
    assert (tuned["values"][0], result["config"]["options"]["cfeqa.alpha"]) == (0, tuned["chosen"])
    assert debiasqa.evaluate(tmp_path, eval=recipe["eval"], device="cpu")["scores"] == result["scores"]
    with pytest.raises(DebiasQAError, match="`calibrate`"):
        debiasqa.evaluate(finished[0], eval=recipe["eval"], **auto)
    with pytest.raises(DebiasQAError, match="not calibrated"):
        Answerer(finished[0], **auto)


def test_holding_back_spare_passages_leaves_the_training_sample_alone():
    pool = Selection("", "", tiny.examples(50), {}, {})
    kept, held = hold_back(pool, 20, 10)
    assert (kept, len(held.examples)) == (pool.sampled(20), 10)
    assert not {e.context for e in kept.examples} & {e.context for e in held.examples}
