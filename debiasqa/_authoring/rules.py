"""The checks. Each takes a function that makes a new fixture, and raises `Fault` with the remedy."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from debiasqa._authoring.fixture import Fixture, padded
from debiasqa._authoring.one_device import OneDevice
from debiasqa._plugins.context import Context, Embedding, Targets
from debiasqa._plugins.stack import restore
from debiasqa._util.errors import DebiasQAError

NewFixture = Callable[..., Fixture]


class Fault(AssertionError):
    """A broken rule."""


def outputs(new: NewFixture) -> None:
    """Shapes are right, and values finite."""
    fixture = new()
    for example in fixture.stack.examples(fixture.examples, 0, 0):
        if not all(0 <= a < b and example.context[a:b] in example.answers for a, b in example.spans):
            raise Fault(
                f"After examples(), a span of question {example.id} is not its answer. Move spans too."
            )
    fixture.calibrate()
    fixture.order_documents()
    fixture.network.views(fixture.stack, fixture.batch.map(Tensor.numpy))
    for name, value in fixture.outputs(fixture.batch).items():
        if not value.isfinite().all():
            raise Fault(f"A value of {name} is not finite. Look for log(0), 0/0 and -inf times 0.")


def inputs(new: NewFixture) -> None:
    """No hook edits what it is given."""
    fixture = new()

    def watch(hook: str, function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
        given = [tensor for argument in (*arguments, *keywords.values()) for tensor in _tensors(argument)]
        versions = [tensor._version for tensor in given]
        returned = function(*arguments, **keywords)
        if versions != [tensor._version for tensor in given]:
            raise DebiasQAError(
                f"{hook}() edits an input in place. Write x = x + y, not x += y or x.add_(y)."
            )
        return returned

    for hook, impl in fixture.member.hooks.items():
        fixture.member.hooks[hook] = impl._replace(function=partial(watch, hook, impl.function))
    fixture.calibrate()
    fixture.outputs(fixture.batch)


def padding(new: NewFixture) -> None:
    """More padding changes nothing."""
    fixtures = new(), new()
    for fixture in fixtures:
        fixture.calibrate()
    tight, wide = fixtures[0].outputs(fixtures[0].batch), fixtures[1].outputs(padded(fixtures[1].batch, 17))
    for name in tight:
        if not _close(tight[name], wide[name]):
            raise Fault(f"More padding changes {name}. Leave padding out of sums and maxima with ctx.mask.")


def gradients(new: NewFixture) -> None:
    """The loss reaches every parameter."""
    fixture = new()
    fixture.train()  # A parameter that starts at 0 can shield another on the first step.
    for name, parameter in fixture.member.plugin.named_parameters():
        gradient = parameter.grad
        if parameter.requires_grad and (
            gradient is None or not gradient.any() or not gradient.isfinite().all()
        ):
            raise Fault(
                f"The parameter '{name}' gets no finite gradient. Use it in embed(), logits() or loss() "
                "without detach(), or make it a buffer."
            )


def devices(new: NewFixture) -> None:
    """It follows the batch's device, never reads a value on the host, and works under mixed precision."""
    fixture = new("bf16")
    fixture.calibrate()
    fixture.outputs(fixture.batch)
    fixture = new()
    fixture.calibrate()
    fixture = copy.deepcopy(fixture)  # The plugin may share a module with its author's program.
    fixture.model.to("meta")
    fixture.prior.to("meta")
    remedy = (
        "On a GPU this would fail or wait. Keep tensors in buffers or make them on ctx.mask.device, and "
        "avoid .item(), `if tensor` and indexing with a mask."
    )
    with _advising(remedy), OneDevice():  # type: ignore[no-untyped-call]
        fixture.outputs(fixture.batch.map(lambda tensor: tensor.to("meta")))


def state(new: NewFixture) -> None:
    """Saved and loaded, it predicts the same."""
    fixture, reloaded = new(), new(seed=1)
    fixture.train()
    fixture.calibrate()
    saved = {name: tensor.clone().contiguous() for name, tensor in fixture.stack.saved_state().items()}
    with _advising("Keep all that prediction needs in parameters and buffers, made at full size in setup()."):
        restore(reloaded.member, safetensors.torch.load(safetensors.torch.save(saved)))
        if not _close(fixture.predict(fixture.batch), reloaded.predict(fixture.batch)):
            raise DebiasQAError("After saving and loading, the prediction differs.")


def labels(new: NewFixture) -> None:
    """Prediction needs no gold labels, and keeps none from training."""
    fixture = new()
    fixture.calibrate()
    before = {name: tensor.clone() for name, tensor in fixture.stack.saved_state().items()}
    predictions = []
    for batch in (fixture.batch, fixture.batch._replace(labels=fixture.batch.labels.roll(1, 0))):
        fixture.losses(batch)
        restore(fixture.member, before)  # What a plugin learns from labels, it may keep in its state.
        with _advising("Note that ctx.labels is None outside training: test ctx.phase."):
            predictions.append(fixture.predict(batch))
    if not _close(*predictions):
        raise Fault("The prediction follows the last batch's labels. Do not keep ctx or ctx.labels on self.")


def splitting(new: NewFixture) -> None:
    """A batch gives the same gradient in micro-batches. A plugin that draws random numbers is exempt."""
    whole, other_draws, split = (new().gradient(parts, seed) for parts, seed in ((1, 0), (1, 1), (2, 0)))
    if _close(whole, other_draws) and not _close(whole, split):
        raise Fault(
            "Splitting a batch changes the gradient, so results depend on `micro_batch_size`. Give each "
            "window a value of its own, and change state only in step(), from the sums of tally()."
        )


RULES: Mapping[str, Callable[[NewFixture], None]] = {
    rule.__name__: rule for rule in (outputs, inputs, padding, gradients, devices, state, labels, splitting)
}


def _close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a.float(), b.float(), rtol=1e-4, atol=1e-4, equal_nan=True)


def _tensors(argument: object) -> list[Tensor]:
    values = vars(argument).values() if isinstance(argument, Context | Embedding | Targets) else [argument]
    return [value for value in values if isinstance(value, Tensor)]


@contextmanager
def _advising(remedy: str) -> Iterator[None]:
    try:
        yield
    except DebiasQAError as error:
        raise Fault(f"{str(error).rstrip('.')}. {remedy}") from error
