"""Finding, checking and composing plugins."""

import pytest
import torch

import debiasqa
from debiasqa import Calibration, DebiasQAError, Plugin, hookimpl, hookspecs
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.registry import load
from debiasqa._store.settings import RunSettings
from tests import tiny
from tests.helpers import with_hook


def exercise(plugins, **settings):
    system = tiny.System(plugins, **settings)
    batch = tiny.batch(system, tiny.examples(2))
    return system.losses(batch), system.infer(batch, [system.stack, system.stack.without_inference()])


def test_chained_hooks_run_by_order_and_name_however_they_are_listed(install):
    install(
        a=with_hook("inference", lambda self, logits: logits + 1, order=1),
        b=with_hook("inference", lambda self, logits: logits * 2),
        c=with_hook("inference", lambda self, logits: logits - 5),
    )
    for listed in ("a,b,c", "c,a,b"):
        changed, plain = exercise(listed)[1][..., :5]
        torch.testing.assert_close(changed, plain * 2 - 5 + 1)


def test_loss_terms_are_named_and_averaged(install):
    install(mine=with_hook("loss", lambda self: {"each": torch.tensor([1.0, 2.0]), "one": torch.tensor(4.0)}))
    terms, _ = exercise("mine,er")
    assert list(terms) == ["span", "er.entropy", "mine.each", "mine.one"]
    assert (terms["mine.each"], terms["mine.one"]) == (1.5, 4)


def test_hooks_work_in_float32_under_mixed_precision_and_see_labels_only_in_training(install):
    seen = {}

    def embed(self, embedding, ctx):
        def change(x):
            seen[ctx.phase] = ((x @ x.mT).dtype, ctx.labels is not None)
            return x

        return embedding.map(change)

    def loss(self, logits, ctx):
        seen["loss"] = {logits.dtype, (ctx.hidden @ ctx.hidden.mT).dtype}

    install(mine=with_hook("embed", embed, loss=hookimpl(loss)))
    exercise("mine", runtime=Runtime(torch.device("cpu"), "bf16"))
    assert seen == {
        "train": (torch.float32, True),
        "predict": (torch.float32, False),
        "loss": {torch.float32},
    }


def test_an_in_place_edit_does_not_reach_the_scores_without_the_plugin(install):
    install(mine=with_hook("inference", lambda self, logits: logits.mul_(0)))
    torch.testing.assert_close(exercise("mine")[1][1], exercise("")[1][0])


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (with_hook("logits", lambda self, logits: 1 / 0), r"failed in logits\(\): ZeroDivisionError"),
        (with_hook("logits", lambda self, logits: logits[:, 0]), r"shape \[2, \d+\] on cpu from logits\(\)"),
        (with_hook("inference", lambda self, logits: logits.double()), "float64"),
        (with_hook("inference", lambda self, ctx: ctx.answer_prior()), "only in training"),
        (with_hook("loss", lambda self, logits: logits.sum()), "not a dict of tensors"),
        (with_hook("loss", lambda self, logits: {"x": logits}), "one value for each of the 2 windows"),
        (with_hook("embed", lambda self, embedding: embedding.position_ids), "not an Embedding"),
        (with_hook("embed", lambda self, embedding: embedding.map(lambda x: x[0])), r"from embed\(\)"),
        (with_hook("embed", lambda self, ctx: ctx.hidden), "only after `embed`"),
        (with_hook("calibrate", lambda self, logits: {"x": logits}), "ask for a pass"),
        (with_hook("loss", lambda self: None, calibration=lambda self: Calibration()), "ask for a pass"),
        (with_hook("loss", lambda self, outputs: None), "outputs"),
        (with_hook("los", lambda self: None), "unknown hook 'los'"),
        (with_hook("loss", lambda self: None, logits=lambda self: None), "does not mark it with @hookimpl"),
        (with_hook("loss", lambda self: None, needs={"wings"}), "needs wings"),
        (type("Empty", (Plugin,), {}), "implements no hook"),
        (dict, "must be a subclass"),
        ("no_such_module:Plugin", "cannot be imported"),
    ],
)
def test_a_faulty_plugin_is_named(install, kind, message):
    install(mine=kind)
    with pytest.raises(DebiasQAError, match=f"Plugin 'mine'.*{message}"):
        exercise("mine")


def test_a_broken_plugin_harms_no_other(install):
    install(broken="no_such_module:Plugin")
    listed = {plugin["name"]: plugin for plugin in debiasqa.list_plugins()}
    assert "no_such_module" in listed["broken"]["error"]
    assert listed["lm"]["hooks"] == ["logits", "loss", "setup"]
    assert exercise("lm")[0]["span"].isfinite()


def test_two_packages_cannot_share_a_name(install):
    install(lm="elsewhere:Plugin")
    with pytest.raises(DebiasQAError, match="Two installed plugins are named 'lm'"):
        load("lm")


def test_given_options_win_over_a_form_and_a_form_over_the_preset():
    assert load("cfeqa", forms=("paper", "authors")).options["source"] == "eval"
    assert load("cfeqa", {"source": "train"}, forms=("paper",)).options["source"] == "train"
    options = load("lm", {"form": "clark", "offset": "8"}, forms=("paper", "authors")).options
    assert (options["bias"], options["offset"]) == ("log", 8.0)
    assert load("lm", {"form": "clark", "offset": "none"}).options["offset"] is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bp", {"bias": "prob", "prior": "sentence"}),
        ("cfeqa", {"alpha": 2, "space": "logits", "source": "eval", "rotate": False, "tokens": "all"}),
        ("er", {"weight": 8}),
        ("lm", {"bias": "prob", "prior": "sentence", "offset": None, "entropy_weight": 0}),
    ],
)
def test_the_paper_preset_keeps_the_authors_forms_whatever_the_defaults(name, expected):
    assert load(name, forms=RunSettings(preset="paper").forms).options.items() >= expected.items()


@pytest.mark.parametrize("form", ["authors", "paper", "rotated"])
def test_the_forms_of_cfeqa_have_a_fixed_alpha_and_the_plain_mean(form):
    assert load("cfeqa", {"form": form}).options.items() >= {"alpha": 2, "min_count": 10}.items()


def test_evaluation_inputs_are_never_rotated():
    assert load("cfeqa").plugin.calibration().rotate
    assert not load("cfeqa", {"source": "eval"}).plugin.calibration().rotate


def test_tryfirst_and_trylast_go_before_the_order(install):
    def made(function, **marks):
        return type("Made", (Plugin,), {"inference": hookimpl(**marks)(function)})

    install(
        a=made(lambda self, logits: logits + 1, trylast=True),
        b=made(lambda self, logits: logits * 2),
        c=made(lambda self, logits: logits - 5, tryfirst=True),
    )
    changed, plain = exercise("a,b,c")[1][..., :5]
    torch.testing.assert_close(changed, (plain - 5) * 2 + 1)


@pytest.mark.parametrize(
    "loss",
    [
        lambda self, logits, ctx=None, scale=1.0: {"windows": torch.tensor(scale * len(ctx.mask))},
        lambda self, *, ctx: {"windows": torch.tensor(1.0 * len(ctx.mask))},
    ],
)
def test_an_optional_or_keyword_argument_is_passed(install, loss):
    install(mine=with_hook("loss", loss))
    assert exercise("mine")[0]["mine.windows"] == 2


@pytest.mark.parametrize(
    ("acts_in", "phases", "is_inference"),
    [(None, {"train", "predict"}, False), ("training", {"train"}, False), ("prediction", {"predict"}, True)],
)
def test_a_plugin_can_declare_its_role(install, acts_in, phases, is_inference):
    seen = set()
    install(mine=with_hook("embed", lambda self, ctx: seen.add(ctx.phase), acts_in=acts_in))
    exercise("mine")
    assert (seen, load("mine").role.is_inference) == (phases, is_inference)


def test_a_role_that_the_hooks_contradict_is_refused(install):
    install(mine=with_hook("loss", lambda self: None, acts_in="prediction"))
    with pytest.raises(DebiasQAError, match="has a hook for training"):
        load("mine")


@pytest.mark.parametrize("hook", hookspecs.__all__)
def test_no_unmarked_hook_is_ignored(install, hook):
    marked = "inference" if hook == "loss" else "loss"
    install(mine=with_hook(marked, lambda self: None, **{hook: lambda self: None}))
    with pytest.raises(DebiasQAError, match=rf"defines {hook}\(\) but does not mark it.*another name"):
        load("mine")


@pytest.mark.parametrize("interface", [1, 4, 99])
def test_an_attribute_named_interface_changes_nothing(install, interface):
    install(mine=with_hook("embed", lambda self: None, acts_in="training", interface=interface))
    assert load("mine").role.acts_in == "training"


def test_embeds_in_training_is_refused_until_the_role_is_declared(install):
    parts = {"inference": hookimpl(lambda self: None), "embeds_in_training": False}
    install(
        undeclared=with_hook("embed", lambda self: None, **parts),
        declared=with_hook("embed", lambda self: None, acts_in="prediction", **parts),
    )
    with pytest.raises(DebiasQAError, match='Replace it with acts_in = "prediction"'):
        load("undeclared")
    assert load("declared").role.acts_in == "prediction"


def test_true_is_no_number():
    assert load("cfeqa", {"rotate": True, "alpha": "1"}).options["alpha"] == 1
    with pytest.raises(DebiasQAError, match=r"cfeqa\.alpha cannot be True: It takes a number"):
        load("cfeqa", {"alpha": True})


def test_the_list_of_plugins_gives_an_options_choices_and_description():
    [lm] = [plugin for plugin in debiasqa.list_plugins() if plugin["name"] == "lm"]
    assert lm["options"]["bias"]["choices"] == ["prob", "log"]
    assert "the prior" in lm["options"]["bias"]["description"]
