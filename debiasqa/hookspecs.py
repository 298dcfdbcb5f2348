"""The hooks that a plugin can implement.

Mark each implementation with `@debiasqa.hookimpl`. It may leave out arguments that it does not use.
Logits are float32, shaped [windows, 2, tokens] with start logits before end logits. Padding holds a
very low value, so a softmax over tokens ignores it; a mean or a maximum still needs `ctx.mask`.
A chained hook returns a new value for the next plugin, or None to pass on what it was given.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence

import pluggy
from torch import Tensor

from debiasqa import Context, Embedding, Example, ModelInfo, Preparation, Targets

__all__ = [
    "calibrate",
    "calibrated",
    "embed",
    "examples",
    "inference",
    "logits",
    "loss",
    "measure",
    "orders",
    "prepare",
    "setup",
    "step",
    "tally",
    "targets",
    "views",
]

_hookspec = pluggy.HookspecMarker("debiasqa")


@_hookspec
def embed(embedding: Embedding, ctx: Context) -> Embedding | None:
    """Change what enters the encoder. Chained, and called in every phase: see `ctx.phase`."""


@_hookspec
def logits(logits: Tensor, ctx: Context) -> Tensor | None:
    """Change the logits that the span loss sees. Chained, in training only."""


@_hookspec
def loss(logits: Tensor, ctx: Context) -> Mapping[str, Tensor] | None:
    """Add named terms to the training loss, each with one value per window, or their mean.

    `logits` are the model's own, before any `logits` hook.
    """


@_hookspec
def inference(logits: Tensor, ctx: Context) -> Tensor | None:
    """Change the logits that answers are decoded from. Chained, in prediction only."""


@_hookspec
def targets(targets: Targets, ctx: Context) -> Targets | None:
    """Weight the span loss, or give it soft targets. Chained, in training only."""


@_hookspec
def tally(losses: Tensor, ctx: Context) -> Mapping[str, Tensor] | None:
    """Return named sums over this micro-batch for `step`, with the same names and shapes every time.

    `losses` are each window's span loss, [windows], before any `targets` hook and without a gradient.
    """


@_hookspec
def step(totals: Mapping[str, Tensor]) -> None:
    """Called after each optimizer step, with those sums added over all its micro-batches and processes.

    Change buffers here, and in no other training hook, so that splitting a batch changes nothing.
    """


@_hookspec
def prepare(run: Preparation) -> None:
    """Work that comes before training, such as a teacher's pass. Called again when a run resumes."""


@_hookspec
def views(ctx: Context) -> Tensor | None:
    """Have each window read several times in prediction, with its passage's tokens in other orders.

    Return indices [views, windows, tokens]: which token stands at each place. Tokens outside the passage
    keep theirs. Equal views are read once, and answers are decoded from each token's mean logits.
    """


@_hookspec
def orders(example: Example) -> Sequence[Sequence[int]] | None:
    """Choose the orders in which any reader gets a question's documents. The example has no gold labels.

    Each order lists indices into `example.documents`, and may leave some out. Equal orders are read once,
    and the answers are joined by a vote. Chained: the next plugin gets the documents in each of these orders.
    """


@_hookspec
def measure(examples: Sequence[Example], score: Callable[[Sequence[Example]], list[float]]) -> object:
    """Return a value for the option that `Plugin.measures` names. Called only while that option is None.

    `examples` are labelled questions with documents. `score` has the reader answer any examples with their
    documents as they stand, and gives each one's F1, from 0 to 1. The hook may be called more than once.
    """


@_hookspec
def setup(model: ModelInfo) -> None:
    """Create parameters and buffers. Called once, before any other hook and before saved state is loaded."""


@_hookspec
def examples(examples: Sequence[Example], epoch: int, rng: random.Random) -> Sequence[Example] | None:
    """Change the training examples for one epoch. Chained, and called for every epoch before training."""


@_hookspec
def calibrate(logits: Tensor, ctx: Context) -> Mapping[str, Tensor] | None:
    """Return named sums over this batch, in the pass that `Plugin.calibration` asks for.

    Every batch must give the same names and shapes. `logits` are the model's own.
    """


@_hookspec
def calibrated(totals: Mapping[str, Tensor]) -> None:
    """Receive those sums, added in float64 over all batches and processes. Keep results in buffers."""
