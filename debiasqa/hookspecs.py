"""The hooks that a plugin can implement.

Each example below shows methods of a subclass of `debiasqa.Plugin`. Mark each hook with
`@debiasqa.hookimpl`, and leave out any arguments that you do not use. A hook must not edit its inputs in
place. A chained hook returns a new value for the next plugin, or None to pass on what it was given.

Logits are float32, shaped [windows, 2, tokens], with start logits before end logits. Padding holds a very
low value, so a softmax over tokens ignores it. A mean or a maximum still needs `ctx.mask`.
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


# Before training


@_hookspec
def setup(model: ModelInfo) -> None:
    """Create parameters and buffers. It is called once, before other hooks and before saved state is loaded.

    Args:
        model: The sizes of the model.

    Returns:
        Nothing.

    Example:
        ```python
        @hookimpl
        def setup(self, model):
            self.by_position = torch.nn.Parameter(torch.zeros(2, model.max_positions))

        @hookimpl
        def logits(self, logits):
            return logits + self.by_position[:, : logits.shape[-1]]
        ```
    """


@_hookspec
def examples(examples: Sequence[Example], epoch: int, rng: random.Random) -> Sequence[Example] | None:
    """Change the training examples of one epoch. It is chained, and called for every epoch before training.

    Args:
        examples: The training examples.
        epoch: The epoch, counted from 0.
        rng: A generator, seeded for this run, epoch and plugin.

    Returns:
        The examples to train on in this epoch, or None to keep them.

    Example:
        ```python
        @hookimpl
        def examples(self, examples, rng):
            return [debiasqa.random_rotation(example, rng) for example in examples]
        ```
    """


@_hookspec
def prepare(run: Preparation) -> None:
    """Do work that comes before training, such as a teacher's pass. It is called again when a run resumes.

    Args:
        run: The training examples, where their answers lie, and teachers.

    Returns:
        Nothing.

    Example:
        ```python
        @hookimpl
        def prepare(self, run):
            self.teacher = run.teacher()
        ```
    """


# For each batch, in any phase


@_hookspec
def embed(embedding: Embedding, ctx: Context) -> Embedding | None:
    """Change what enters the encoder. It is chained, and called in every phase that the plugin acts in.

    Args:
        embedding: The batch's position ids, with any changes by earlier plugins.
        ctx: The batch. Its `hidden` and `embeddings` do not exist yet.

    Returns:
        The result of `embedding.with_positions` or `embedding.map`, or None to change nothing.

    Example:
        ```python
        @hookimpl
        def embed(self, embedding, ctx):
            if ctx.phase != "train":
                return None
            return embedding.with_positions(embedding.position_ids // 2)
        ```
    """


# In training


@_hookspec
def logits(logits: Tensor, ctx: Context) -> Tensor | None:
    """Change the logits that the span loss sees. It is chained, and called in training only.

    Args:
        logits: [windows, 2, tokens], with any changes by earlier plugins.
        ctx: The batch.

    Returns:
        Logits of the same shape, or None to change nothing.

    Example:
        ```python
        @hookimpl
        def logits(self, logits, ctx):
            return logits + 5 * ctx.answer_prior()
        ```
    """


@_hookspec
def targets(targets: Targets, ctx: Context) -> Targets | None:
    """Weight the span loss, or give it soft targets. It is chained, and called in training only.

    Args:
        targets: The span loss's targets and weights, with any changes by earlier plugins.
        ctx: The batch.

    Returns:
        The result of `targets.weighted` or `targets.with_distribution`, or None to change nothing.

    Example:
        ```python
        @hookimpl
        def targets(self, targets, ctx):
            in_first_sentence = ctx.answer_ranks() == 0
            return targets.weighted(torch.where(in_first_sentence, 0.5, 1.0))
        ```
    """


@_hookspec
def loss(logits: Tensor, ctx: Context) -> Mapping[str, Tensor] | None:
    """Add named terms to the training loss.

    Args:
        logits: The model's own logits, before any `logits` hook.
        ctx: The batch.

    Returns:
        The terms by name, each with one value per window or with their mean. None adds nothing.

    Example:
        ```python
        @hookimpl
        def loss(self, logits, ctx):
            squares = logits.where(ctx.mask[:, None], 0).square().sum((1, 2))
            return {"size": 0.01 * squares / ctx.mask.sum(1)}
        ```
    """


@_hookspec
def tally(losses: Tensor, ctx: Context) -> Mapping[str, Tensor] | None:
    """Add up what `step` needs to know about one micro-batch.

    Args:
        losses: Each window's span loss, [windows], before any `targets` hook and without a gradient.
        ctx: The micro-batch.

    Returns:
        Sums over the micro-batch by name, with the same names and shapes every time.

    Example:
        ```python
        @hookimpl
        def tally(self, losses):
            return {"loss": losses.sum(), "windows": torch.ones_like(losses).sum()}
        ```
    """


@_hookspec
def step(totals: Mapping[str, Tensor]) -> None:
    """Update the plugin's buffers after an optimizer step.

    Change buffers here, and in no other training hook, so that splitting a batch changes nothing.

    Args:
        totals: The sums from `tally`, added over all the step's micro-batches and all processes.

    Returns:
        Nothing.

    Example:
        ```python
        @hookimpl
        def setup(self):
            self.register_buffer("total_loss", torch.zeros(()))

        @hookimpl
        def tally(self, losses):
            return {"loss": losses.sum()}

        @hookimpl
        def step(self, totals):
            self.total_loss += totals["loss"]
        ```
    """


# Before prediction


@_hookspec
def calibrate(logits: Tensor, ctx: Context) -> Mapping[str, Tensor] | None:
    """Add up what the plugin needs from one batch of the pass that `Plugin.calibration` asks for.

    Args:
        logits: The model's own logits.
        ctx: The batch.

    Returns:
        Sums over the batch by name, with the same names and shapes every time.

    Example:
        ```python
        @hookimpl
        def calibrate(self, logits, ctx):
            return {"sum": logits.where(ctx.mask[:, None], 0).sum(), "count": 2 * ctx.mask.sum()}
        ```
    """


@_hookspec
def calibrated(totals: Mapping[str, Tensor]) -> None:
    """Keep the outcome of the calibration pass in buffers, which are saved with the model.

    Args:
        totals: The sums from `calibrate`, added in float64 over all batches and processes.

    Returns:
        Nothing.

    Example:
        ```python
        def calibration(self):
            return Calibration(size=200)

        @hookimpl
        def setup(self):
            self.register_buffer("mean_logit", torch.zeros(()))

        @hookimpl
        def calibrate(self, logits, ctx):
            return {"sum": logits.where(ctx.mask[:, None], 0).sum(), "count": 2 * ctx.mask.sum()}

        @hookimpl
        def calibrated(self, totals):
            self.mean_logit.copy_(totals["sum"] / totals["count"])
        ```
    """


@_hookspec
def measure(examples: Sequence[Example], score: Callable[[Sequence[Example]], list[float]]) -> object:
    """Find a value for the option that `Plugin.measures` names, by trying the reader on some questions.

    It is called only while that option is None, and may be called more than once.

    Args:
        examples: Labelled questions with documents.
        score: A function that has the reader answer any examples, with their documents as they stand. It
            returns each one's F1, from 0 to 1.

    Returns:
        The option's value.

    Example:
        ```python
        measures = "mean_f1"

        class Options(PluginOptions):
            mean_f1: float | None = None

        @hookimpl
        def measure(self, examples, score):
            return sum(score(examples)) / len(examples)
        ```
    """


# In prediction


@_hookspec
def inference(logits: Tensor, ctx: Context) -> Tensor | None:
    """Change the logits that answers are decoded from. It is chained, and called in prediction only.

    Args:
        logits: [windows, 2, tokens], with any changes by earlier plugins.
        ctx: The batch. It has no labels.

    Returns:
        Logits of the same shape, or None to change nothing.

    Example:
        ```python
        @hookimpl
        def inference(self, logits, ctx):
            in_first_sentence = ctx.sentence_index == 0
            return logits - 2.0 * in_first_sentence[:, None]
        ```
    """


@_hookspec
def views(ctx: Context) -> Tensor | None:
    """Have each window read several times in prediction, with its passage's tokens in other orders.

    Equal views are read once, and answers are decoded from each token's mean logits. Only one plugin in a
    run may have this hook.

    Args:
        ctx: The batch. Its `hidden` and `embeddings` do not exist yet.

    Returns:
        Indices, [views, windows, tokens], which say which token stands at each place. Tokens outside the
            passage must keep their places. With None, each window is read once.

    Example:
        ```python
        @hookimpl
        def views(self, ctx):
            inside = ctx.passage_mask
            forwards = torch.arange(inside.shape[1], device=inside.device).expand_as(inside)
            last = forwards.where(inside, 0).amax(1, keepdim=True)
            first = last + 1 - inside.sum(1, keepdim=True)
            backwards = torch.where(inside, first + last - forwards, forwards)
            return torch.stack([forwards, backwards])
        ```
    """


@_hookspec
def orders(example: Example) -> Sequence[Sequence[int]] | None:
    """Choose the orders in which a reader of any kind gets a question's documents.

    Equal orders are read once, and the answers are joined by a vote. The hook is chained: the next plugin
    gets the documents in each of these orders. If a plugin sets `orders_sentences`, the hook is also called
    for a function or a language model that reads one passage. Each sentence is then a document.

    Args:
        example: The question and its documents, without the answers or the marks of gold documents.

    Returns:
        The orders, or None to keep the present one. Each lists indices into `example.documents`, and may
            leave some out.

    Example:
        ```python
        @hookimpl
        def orders(self, example):
            forwards = list(range(len(example.documents)))
            return [forwards, forwards[::-1]]
        ```
    """
