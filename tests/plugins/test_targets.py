"""reweight, confreg, and the hooks that they need."""

from math import log

import pytest
import torch

import debiasqa
from debiasqa import DebiasQAError, Plugin, PluginOptions, Targets, hookimpl
from debiasqa.testing import check_plugin, make_context
from debiasqa_plugins.confreg import ConfidenceRegularization
from debiasqa_plugins.reweight import Reweight
from tests import tiny

# Three answers in sentence 1, one in sentence 2, and none. Tokens: [CLS] what ? [SEP] oak . elm . [SEP]
MIXED = [tiny.example("Oak. Elm.", answer, id=str(n)) for n, answer in enumerate(["Oak"] * 3 + ["Elm", None])]


def plain(ctx):
    distribution = torch.nn.functional.one_hot(ctx.labels, ctx.mask.shape[1]).float()
    return Targets(distribution=distribution, weights=torch.ones(len(ctx.mask)))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        # 1 - β is 1/4, 1/4, 1/4 and 3/4, with the mean 3/8.
        ({}, [2 / 3, 2 / 3, 2 / 3, 2, 1]),
        (Reweight.forms["focal"], [1 / 16, 1 / 16, 1 / 16, 9 / 16, 3 / 16]),
    ],
)
def test_reweight(options, weights):
    plugin = Reweight(Reweight.Options(**options))
    ctx = make_context(MIXED, plugin=plugin)
    assert plugin.targets(plain(ctx), ctx).weights.tolist() == pytest.approx(weights)


def test_confreg():
    plugin = ConfidenceRegularization()
    ctx = make_context(MIXED, plugin=plugin)
    teacher = torch.zeros(5, 2, 9)
    teacher[..., 4] = log(16)
    plugin._teacher = lambda _: teacher
    found = plugin.targets(plain(ctx), ctx).distribution
    # The teacher's odds are 16 to 1 against each of 8 other tokens. 16^(1/4) is 2, and 16^(3/4) is 8.
    assert found[0, 0].tolist() == pytest.approx([0.1] * 4 + [0.2] + [0.1] * 4)
    assert found[3, 1].tolist() == pytest.approx([1 / 16] * 4 + [0.5] + [1 / 16] * 4)


def test_the_span_loss_follows_the_targets_after_the_logits_hook(install):
    class Half(Plugin):
        @hookimpl
        def logits(self, logits):
            return torch.zeros_like(logits).index_fill(2, torch.tensor(4), log(8)) + 0 * logits

        @hookimpl
        def targets(self, targets):
            soft = (targets.distribution + targets.distribution.roll(1, -1)) / 2
            return targets.with_distribution(soft).weighted(torch.tensor([3.0, 0.0]))

    install(half=Half)
    system = tiny.System("half")
    loss = system.losses(tiny.batch(system, MIXED[:2]))["span"]
    assert loss.item() == pytest.approx(3 * (log(16 / 8) + log(16)) / 2 / 2)


@pytest.mark.parametrize(("name", "warning"), [("reweight", "change little"), ("confreg", "nearly flat")])
@pytest.mark.slow
def test_wholly_biased_data_is_warned_of(recipe, tmp_path, caplog, name, warning):
    debiasqa.run(plugins=name, out=tmp_path / "mixed", **recipe)
    assert warning not in caplog.text
    debiasqa.run(plugins=name, answer_sentence=1, out=tmp_path / "biased", **recipe)
    assert warning in caplog.text


@pytest.mark.parametrize("beside", ["", "rotate"])
@pytest.mark.slow
def test_the_teacher_is_the_run_with_no_plugin_and_is_not_saved(recipe, tmp_path, beside):
    debiasqa.run(out=tmp_path / "teacher", **recipe)
    for name, options in {"own": {}, "named": {"confreg.teacher": str(tmp_path / "teacher")}}.items():
        debiasqa.run(plugins=f"confreg,{beside}", options=options, out=tmp_path / name, **recipe)
    own, named, teacher = (tiny.weights(tmp_path / name) for name in ("own", "named", "teacher"))
    torch.testing.assert_close(own, named)
    assert own.keys() == teacher.keys()
    assert not torch.allclose(own["qa_outputs.weight"], teacher["qa_outputs.weight"])
    assert not (tmp_path / "own/.teachers").exists()


def test_each_window_gets_its_own_teachers_logits(recipe, tmp_path):
    teacher, differences = tiny.model().eval(), []

    class Compare(Plugin):
        @hookimpl
        def prepare(self, run):
            self._teacher = run.teacher(recipe["model"])

        @hookimpl
        def loss(self, ctx):
            direct = teacher(ctx.input_ids, ctx.mask.long(), ctx.token_types).end_logits
            differences.append((self._teacher(ctx)[:, 1] - direct)[ctx.mask].abs().max().item())

    debiasqa.run(plugins=[Compare, "rotate"], out=tmp_path, **recipe)
    assert len(differences) == 10
    assert max(differences) < 1e-4


def teachers_answers(recipe, out, teacher):
    """Return the best span of each window by a teacher's logits, and how far "no answer" outscores it."""
    found = {}

    class Ask(Plugin):
        @hookimpl
        def prepare(self, run):
            self._teacher = run.teacher(str(teacher))

        @hookimpl
        def loss(self, ctx):
            for example, (start, end), inside in zip(
                ctx.examples, self._teacher(ctx), ctx.passage_mask, strict=True
            ):
                allowed = (inside[:, None] & inside).triu().tril(29)
                best = (start[:, None] + end)[allowed].max().item()
                found[example.question, example.context] = best, (start[0] + end[0]).item() - best

    debiasqa.run(plugins=[Ask], out=out, epochs=1, **recipe)
    return found


@pytest.mark.parametrize(
    ("plugins", "options"),
    [
        ("cfeqa", {"cfeqa.alpha": 2}),
        ("cfeqa", {"cfeqa.alpha": 1, "cfeqa.space": "embeddings"}),
        ("reread", {}),
    ],
    ids=str,
)
def test_a_teacher_answers_with_its_inference_plugins(recipe, tmp_path, plugins, options):
    teacher = tmp_path / "teacher"
    debiasqa.run(plugins=plugins, options=options, out=teacher, epochs=1, **recipe)
    found = teachers_answers(recipe, tmp_path / "student", teacher)
    answered, plain = (
        [
            answer.logit
            for answer in debiasqa.Answerer(teacher, plugins=chosen, whole_words=False).answer_many(
                list(found)
            )
        ]
        for chosen in (plugins, "none")
    )
    assert [best for best, _ in found.values()] == pytest.approx(answered, abs=1e-4)
    assert answered != pytest.approx(plain, abs=1e-3)


def test_a_runs_model_alone_is_no_teacher(recipe, finished, tmp_path):
    with pytest.raises(DebiasQAError, match=r"lacks that run's plugin 'cfeqa'.*Open the run's folder"):
        teachers_answers(recipe, tmp_path, finished[0] / "model")


def test_a_teacher_says_no_answer_where_its_threshold_does(recipe, tmp_path):
    margins = {}
    for threshold in (0, 3):
        teacher = tmp_path / f"teacher{threshold}"
        debiasqa.run(null_threshold=threshold, out=teacher, epochs=1, **recipe)
        found = teachers_answers(recipe, tmp_path / f"student{threshold}", teacher)
        margins[threshold] = [margin for _, margin in found.values()]
    assert margins[3] == pytest.approx([margin - 3 for margin in margins[0]], abs=1e-4)


def test_a_teacher_with_another_vocabulary_is_refused(recipe, tmp_path):
    tiny.model().save_pretrained(tmp_path / "other")
    type(tiny.tokenizer())(
        vocab={word: n for n, word in enumerate(reversed(tiny.VOCABULARY))}
    ).save_pretrained(tmp_path / "other")
    with pytest.raises(DebiasQAError, match="another vocabulary"):
        debiasqa.run(
            plugins="confreg",
            options={"confreg.teacher": str(tmp_path / "other")},
            out=tmp_path / "run",
            **recipe,
        )


def test_a_model_kept_in_a_plugin_is_warned_of_and_survives_the_checks(caplog):
    shared = tiny.model()

    class Keeper(Plugin):
        @hookimpl
        def setup(self):
            self.teacher = shared.requires_grad_(False)

        @hookimpl
        def loss(self, logits):
            return {"size": logits[:, 0, 0].square()}

    check_plugin(Keeper)
    assert shared.device.type == "cpu"
    assert "call run.teacher()" in caplog.text


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_model_kept_in_a_plugin_has_dropout_only_if_it_is_trained(install, is_trained):
    class Keeper(Plugin):
        @hookimpl
        def setup(self):
            self.kept = tiny.model().requires_grad_(is_trained)

    install(keeper=Keeper)
    [plugin] = tiny.System("keeper").model.train().stack.plugins
    assert (plugin.training, plugin.kept.bert.embeddings.dropout.training) == (True, is_trained)


def test_the_context_tells_which_text_each_token_is():
    ctx = make_context(MIXED[2:4])
    assert [example.id for example in ctx.examples] == ["2", "3"]
    assert ctx.token_types[0].tolist() == [0] * 4 + [1] * 5
    assert ctx.offsets[1, ctx.labels[1, 0]].tolist() == [5, 8]
    assert (ctx.offsets[~ctx.passage_mask] == -1).all()
    assert [example.spans for example in make_context(MIXED[:1], "predict").examples] == [()]


class Lift(Plugin):
    class Options(PluginOptions):
        by: float = 1.0

    @hookimpl
    def setup(self):
        self.scale = torch.nn.Parameter(torch.ones(()))

    @hookimpl
    def logits(self, logits):
        return self.scale * logits

    @hookimpl
    def inference(self, logits, ctx):
        return logits + self.options.by * (ctx.sentence_index == 1)[:, None]


def test_a_class_or_an_instance_is_a_plugin(recipe, tmp_path):
    instance = Lift(Lift.Options(by=3))
    by_class = debiasqa.run(plugins=[Lift, "lm"], options={"lift.by": 3}, out=tmp_path / "a", **recipe)
    by_instance = debiasqa.run(plugins=[instance, "lm"], out=tmp_path / "b", **recipe)
    assert [by_class[key] == by_instance[key] for key in ("scores", "plugins")] == [True, True]
    assert not hasattr(instance, "scale")
    assert (
        debiasqa.evaluate(tmp_path / "a", plugins=Lift, eval=recipe["eval"])["scores"] == by_class["scores"]
    )
    with pytest.raises(DebiasQAError, match="memory of another call"):
        debiasqa.run(out=tmp_path / "a", resume=True)
    edited = type("Lift", (Lift,), {"logits": hookimpl(lambda self, logits: logits)})
    with pytest.raises(DebiasQAError, match="code of plugin 'lift' changed"):
        debiasqa.run(
            plugins=[edited, "lm"], options={"lift.by": 3}, out=tmp_path / "a", resume=True, **recipe
        )
    with pytest.raises(DebiasQAError, match=r"must be a subclass of debiasqa\.Plugin"):
        debiasqa.run(plugins=[dict], **recipe)
