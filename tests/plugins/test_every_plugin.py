"""What must hold for every bundled plugin, on every architecture, device and precision."""

import pytest
import torch

from debiasqa import DebiasQAError
from debiasqa._authoring.fixture import padded
from debiasqa._authoring.one_device import OneDevice
from debiasqa._model.forward import encode
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.stack import PluginStack, call, named_tensors
from tests import tiny

every_form = pytest.mark.parametrize(("name", "options"), tiny.FORMS, ids=str)

REFUSED = {
    ("deberta-v2", "rp"): "needs position ids, but this deberta-v2 model ignores them",
    ("electra", "er"): "word embeddings are 8 wide and its hidden states 16",
}


def outputs(system, batch):
    """Return the loss, the logits at prediction, and the gradient."""
    system.model.zero_grad()
    with system.runtime.computing():
        loss = sum(system.losses(batch, 7).values())
        loss.backward()
        logits = system.infer(batch)[0]
    gradient = torch.cat([p.grad.flatten() for p in system.model.parameters()])
    return loss.detach().cpu(), logits.mT[batch.mask].cpu(), gradient.cpu()


@every_form
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.slow
def test_it_has_an_effect_that_padding_does_not_change_or_is_refused(architecture, name, options):
    if reason := REFUSED.get((architecture, name)):
        with pytest.raises(DebiasQAError, match=reason):
            tiny.System(name, options, architecture=architecture)
        return
    system = tiny.System(name, options, architecture=architecture)
    # Seven answers cannot fill groupdro's groups evenly, which would give them all the weight 1.
    batch = tiny.batch(system, tiny.examples(7, seed=5))
    loss, logits, gradient = outputs(system, batch)
    torch.testing.assert_close(
        outputs(system, padded(batch, 9)), (loss, logits, gradient), atol=1e-4, rtol=1e-4
    )
    assert all(parameter.grad.any() for parameter in system.stack.parameters())

    plain_loss, plain_logits, _ = outputs(tiny.System(architecture=architecture), batch)
    predicts = name in ("cfeqa", "qfree")
    assert torch.equal(loss, plain_loss) == predicts
    assert torch.equal(logits, plain_logits) != predicts


@pytest.mark.parametrize("architecture", [*tiny.ARCHITECTURES, "albert"])
def test_with_no_plugin_the_model_is_the_one_transformers_runs(architecture):
    system = tiny.System(architecture=architecture)
    batch = tiny.batch(system, tiny.examples(3, seed=5))
    typed = architecture in ("bert", "electra", "albert")
    with torch.no_grad():
        own = system.pretrained.model.eval()(
            input_ids=batch.input_ids,
            attention_mask=batch.mask.long(),
            **{"token_type_ids": batch.token_types} if typed else {},
        )
    expected = torch.stack([own.start_logits, own.end_logits], dim=-1)[batch.mask]
    torch.testing.assert_close(system.infer(batch, [PluginStack()])[0].mT[batch.mask], expected)


def test_an_unlisted_architecture_refuses_plugins_that_reach_inside_it():
    with pytest.raises(DebiasQAError, match="'rp' needs position ids, but debiasqa reaches inside only bert"):
        tiny.System("rp", architecture="albert")


@pytest.mark.parametrize("architecture", ["roberta", "mpnet"])
def test_rp_can_use_every_position_of_models_that_count_from_two(architecture):
    system = tiny.System("rp", architecture=architecture)
    batch = tiny.batch(system, [tiny.example("oak " * 59, "oak")])
    assert batch.input_ids.shape == (1, 64)
    torch.testing.assert_close(outputs(system, batch), outputs(tiny.System(architecture=architecture), batch))


@every_form
@pytest.mark.slow
def test_no_hook_reads_on_the_host_or_leaves_a_tensor_there(name, options):
    system = tiny.System(name, options)
    batch = tiny.batch(system, tiny.examples(3)).map(lambda tensor: tensor.to("meta"))
    model = system.model.to("meta")
    system.prior.to("meta")
    with OneDevice():
        loss = sum(system.losses(batch).values())
        loss.backward()
        with torch.no_grad():
            for member in system.stack.having("calibrate"):
                sums = named_tensors(
                    member, "calibrate", *encode(model.eval().backbone, system.stack, batch, "calibrate")
                )
                call(member, "calibrated", totals={key: total.double() for key, total in sums.items()})
        logits = system.infer(batch)
    assert all(tensor.is_meta for tensor in (loss, logits, *(p.grad for p in model.parameters())))


@every_form
@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "bf16", 0.15),
        ("cpu", "fp16", 0.02),
        pytest.param("cuda", "fp32", 0.01, marks=pytest.mark.cuda),
        pytest.param("cuda", "bf16", 0.15, marks=pytest.mark.cuda),
        pytest.param("cuda", "fp16", 0.02, marks=pytest.mark.cuda),
    ],
)
@pytest.mark.slow
def test_it_agrees_with_float32_on_the_cpu(device, precision, tolerance, name, options):
    reference = tiny.System(name, options)
    other = tiny.System(name, options, runtime=Runtime(torch.device(device), precision))
    expected = outputs(reference, tiny.batch(reference, tiny.examples(4)))
    for got, wanted in zip(outputs(other, tiny.batch(other, tiny.examples(4))), expected, strict=True):
        assert got.dtype == torch.float32
        assert (got - wanted).norm() <= tolerance * wanted.norm()
