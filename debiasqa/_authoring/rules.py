"""The checks of a plugin. Each gets a function that makes a fixture, and raises `Fault` with the remedy."""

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
    """The error that a check raises when its rule is broken."""


def outputs(new: NewFixture) -> None:
    """Check that shapes are right, values are finite, and spans still point at their answers."""
    fixture = new()
    for example in fixture.stack.examples(fixture.examples, epoch=0, seed=0):
        for start, end in example.spans:
            if not (0 <= start < end and example.context[start:end] in example.answers):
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
    """Check that no hook edits its arguments in place."""
    fixture = new()

    def watch(hook: str, function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
        given = []
        for argument in [*arguments, *keywords.values()]:
            given += _tensors_in(argument)
        # torch raises a tensor's version with every edit in place.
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
    """Check that more padding changes nothing."""
    tight, wide = new(), new()
    tight.calibrate()
    wide.calibrate()
    expected = tight.outputs(tight.batch)
    with_padding = wide.outputs(padded(wide.batch, 17))
    for name in expected:
        if not _close(expected[name], with_padding[name]):
            raise Fault(f"More padding changes {name}. Leave padding out of sums and maxima with ctx.mask.")


def gradients(new: NewFixture) -> None:
    """Check that the loss reaches every parameter."""
    fixture = new()
    fixture.train()  # A parameter that starts at 0 can shield another on the first step.
    for name, parameter in fixture.member.plugin.named_parameters():
        if not parameter.requires_grad:
            continue
        gradient = parameter.grad
        if gradient is None or not gradient.any() or not gradient.isfinite().all():
            raise Fault(
                f"The parameter '{name}' gets no finite gradient. Use it in embed(), logits() or loss() "
                "without detach(), or make it a buffer."
            )


def devices(new: NewFixture) -> None:
    """Check that the plugin works in mixed precision, follows the batch's device, and reads no value back."""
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
    """Check that the plugin predicts the same after it is saved and loaded."""
    fixture, reloaded = new(), new(seed=1)
    fixture.train()
    fixture.calibrate()
    saved = {name: tensor.clone().contiguous() for name, tensor in fixture.stack.saved_state().items()}
    with _advising("Keep all that prediction needs in parameters and buffers, made at full size in setup()."):
        restore(reloaded.member, safetensors.torch.load(safetensors.torch.save(saved)))
        if not _close(fixture.predict(fixture.batch), reloaded.predict(fixture.batch)):
            raise DebiasQAError("After saving and loading, the prediction differs.")


def labels(new: NewFixture) -> None:
    """Check that prediction needs no gold labels, and keeps none from training."""
    fixture = new()
    fixture.calibrate()
    before = {name: tensor.clone() for name, tensor in fixture.stack.saved_state().items()}
    with_other_labels = fixture.batch._replace(labels=fixture.batch.labels.roll(1, 0))
    predictions = []
    for batch in (fixture.batch, with_other_labels):
        fixture.losses(batch)
        restore(fixture.member, before)  # What a plugin learns from labels, it may keep in its state.
        with _advising("Note that ctx.labels is None outside training: test ctx.phase."):
            predictions.append(fixture.predict(batch))
    if not _close(predictions[0], predictions[1]):
        raise Fault("The prediction follows the last batch's labels. Do not keep ctx or ctx.labels on self.")


def splitting(new: NewFixture) -> None:
    """Check that a batch gives the same gradient in micro-batches, unless the plugin draws random numbers."""
    whole = new().gradient(parts=1, seed=0)
    with_other_draws = new().gradient(parts=1, seed=1)
    split = new().gradient(parts=2, seed=0)
    is_random = not _close(whole, with_other_draws)
    if not is_random and not _close(whole, split):
        raise Fault(
            "Splitting a batch changes the gradient, so results depend on `micro_batch_size`. Give each "
            "window a value of its own, and change state only in step(), from the sums of tally()."
        )


RULES: Mapping[str, Callable[[NewFixture], None]] = {
    rule.__name__: rule for rule in (outputs, inputs, padding, gradients, devices, state, labels, splitting)
}


def _close(a: Tensor, b: Tensor) -> bool:
    """Tell whether two tensors are equal but for rounding."""
    return torch.allclose(a.float(), b.float(), rtol=1e-4, atol=1e-4, equal_nan=True)


def _tensors_in(argument: object) -> list[Tensor]:
    """List the tensors in one of a hook's arguments."""
    if isinstance(argument, Context | Embedding | Targets):
        return [value for value in vars(argument).values() if isinstance(value, Tensor)]
    return [argument] if isinstance(argument, Tensor) else []


@contextmanager
def _advising(remedy: str) -> Iterator[None]:
    """Turn an error inside the block into a `Fault` that ends with `remedy`."""
    try:
        yield
    except DebiasQAError as error:
        raise Fault(f"{str(error).rstrip('.')}. {remedy}") from error
