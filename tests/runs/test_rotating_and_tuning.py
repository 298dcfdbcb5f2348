from collections import Counter

import pytest
import torch

import debiasqa
from debiasqa import Answerer, DebiasQAError, Plugin, PluginOptions, Tuning, hookimpl
from debiasqa._runs.inputs import Selection, hold_back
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
        {"option": "point.word", "chosen": "elm", "values": ["oak", "elm", "ash"], "f1": [0, 100, 0]}
    ]
    assert (result["data"]["train"]["questions"], result["data"]["tuning"]["questions"]) == (18, 2)
    assert Answerer(tmp_path / "run").answer("what?", "ash elm oak").text == "elm"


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
