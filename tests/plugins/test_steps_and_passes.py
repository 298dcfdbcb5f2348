"""groupdro and qfree, and what they and Just Train Twice need of the core."""

from math import exp, log

import pytest
import torch

import debiasqa
from debiasqa import DebiasQAError, Plugin, hookimpl
from debiasqa.testing import check_plugin, make_context
from debiasqa_plugins.groupdro import GroupDRO
from debiasqa_plugins.qfree import QuestionFree
from tests import tiny
from tests.helpers import stop, with_hook
from tests.plugins.test_targets import MIXED, plain


def test_groupdro():
    plugin = GroupDRO(GroupDRO.Options(eta=0.5))
    ctx = make_context(MIXED, plugin=plugin)
    assert ctx.answer_ranks().tolist() == [0, 0, 0, 1, -1]

    def weights():
        return plugin.targets(plain(ctx), ctx).weights.tolist()

    # Two groups of weight 1/2, with 3/4 and 1/4 of the answers.
    assert weights() == pytest.approx([2 / 3] * 3 + [2, 1])
    plugin.step(plugin.tally(torch.tensor([1.0, 2, 3, 4, 99]), ctx))
    second = exp(2) / (exp(1) + exp(2))
    assert weights() == pytest.approx([(1 - second) * 4 / 3] * 3 + [second * 4, 1])
    # The second group is absent, and counts with its last loss of 4.
    plugin.step({"loss": torch.tensor([8.0, 0, 0, 0, 0]), "count": torch.tensor([1.0, 0, 0, 0, 0])})
    assert weights()[3] == pytest.approx(4 * exp(4) / (exp(5) + exp(4)))


def test_ranks_follow_the_shortcut():
    examples = [tiny.example("Oak. Elm fir. Yew.", word, "what elm?", word) for word in ("fir", None)]
    assert make_context(examples).answer_ranks("overlap").tolist() == [0, -1]


def test_groupdro_depends_neither_on_the_micro_batch_nor_on_a_stop(recipe, tmp_path, monkeypatch):
    settings = recipe | {"model": tiny.save_model(tmp_path / "start", dropout=False)}
    settings |= {"plugins": "groupdro", "options": {"groupdro.eta": 0.5}}
    debiasqa.run(out=tmp_path / "whole", **settings)
    stop(monkeypatch, out=tmp_path / "split", **settings)
    debiasqa.run(out=tmp_path / "split", resume=True, micro_batch_size=2, **settings)
    whole, split = (tiny.weights(tmp_path / name)["groupdro/log_weights"] for name in ("whole", "split"))
    assert whole.std() > 0.01
    torch.testing.assert_close(split, whole)


def test_state_that_moves_with_each_micro_batch_fails_the_check():
    class Eager(Plugin):
        seen = 0

        @hookimpl
        def targets(self, targets):
            self.seen += 1
            return targets.weighted(torch.full_like(targets.weights, self.seen))

    check_plugin(GroupDRO, "splitting")
    with pytest.raises(AssertionError, match="Splitting a batch changes the gradient"):
        check_plugin(Eager, "splitting")


def test_qfree_subtracts_a_reading_that_no_question_can_change():
    examples = [tiny.example("Oak elm. Fir.", question=question) for question in ("what oak?", "yew fir?")]
    ctx = make_context(examples, "predict")
    logits = ctx.encode()
    assert not torch.allclose(logits[0], logits[1], atol=1e-3)
    # [CLS] what oak ? [SEP] oak elm . fir . [SEP]
    blind = ctx.encode(mask=torch.tensor([[True] + [False] * 3 + [True] * 7] * 2))
    torch.testing.assert_close(blind[0, :, 4:], blind[1, :, 4:])
    torch.testing.assert_close(
        QuestionFree(QuestionFree.Options(alpha=0.5)).inference(logits, ctx), logits - blind / 2
    )
    torch.testing.assert_close(ctx.encode(input_ids=ctx.input_ids.flip(0)), logits.flip(0))
    with pytest.raises(ValueError, match="shape and type"):
        ctx.encode(mask=ctx.mask.long())


def test_a_second_pass_has_the_batchs_embedding_and_a_gradient(install):
    def loss(self, logits, ctx):
        again = ctx.encode()
        assert again.requires_grad
        return {"gap": (again - logits).abs().amax((1, 2))}

    install(consistent=with_hook("loss", loss))
    system = tiny.System("rp,consistent")
    assert system.losses(tiny.batch(system, MIXED))["consistent.gap"] == 0


def test_a_teacher_takes_settings_and_scores_the_training_set(recipe, tmp_path):
    teachers = []

    class Twice(Plugin):
        @hookimpl
        def prepare(self, run):
            teachers.extend(run.teacher(epochs=epochs, lr=1e-2) for epochs in (1, 8))

    debiasqa.run(plugins=[Twice], out=tmp_path / "run", epochs=1, **recipe)
    short, long = teachers
    assert list(short.losses) == [example.id for example in tiny.examples(25, seed=1)]
    assert sum(long.losses.values()) < sum(short.losses.values())
    assert len(long.mistakes) < len(short.mistakes)
    # A wrong best token has at least the label's probability, so the label has at most half.
    assert all(short.losses[id_] >= log(2) / 2 for id_ in short.mistakes)
    with pytest.raises(DebiasQAError, match="no setting 'epoch'"):
        debiasqa.run(
            plugins=[with_hook("prepare", lambda self, run: run.teacher(epoch=1))],
            out=tmp_path / "b",
            **recipe,
        )
