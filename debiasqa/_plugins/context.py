"""The objects that hooks receive as arguments."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from debiasqa._data.example import Example

T = TypeVar("T")
Phase = Literal["train", "calibrate", "predict"]
Unit = Literal["sentence", "word"]

PADDING_LOGIT = -1e9
"""The logit of padding. It is low enough to vanish in a softmax, and finite, so it never makes a NaN."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """The sizes of the model that a plugin is attached to. The hook `setup` receives it.

    Example:
        ```python
        @hookimpl
        def setup(self, model):
            self.register_buffer("by_position", torch.zeros(model.max_positions))
        ```
    """

    architecture: str
    """The model's type in transformers, such as "bert"."""
    hidden_size: int
    """The width of the encoder's hidden states."""
    embedding_size: int
    """The width of the embedding layer's output."""
    max_positions: int
    """Position ids run from 0 up to this, exclusive. No window is longer."""
    window_length: int
    """The most tokens in a window of this run."""


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """How a batch is to be embedded. The hook `embed` receives it, and its methods return a changed copy.

    Example:
        ```python
        @hookimpl
        def embed(self, embedding):
            return embedding.with_positions(embedding.position_ids // 2).map(torch.tanh)
        ```
    """

    position_ids: Tensor
    """[windows, tokens], counted from 0 whatever the architecture."""
    _changes: tuple[Callable[[Tensor], Tensor], ...] = ()

    def with_positions(self, position_ids: Tensor) -> Embedding:
        """Use other position ids.

        Args:
            position_ids: [windows, tokens], from 0 and below `ModelInfo.max_positions`.

        Returns:
            A copy with these ids.

        Example:
            ```python
            @hookimpl
            def embed(self, embedding):
                return embedding.with_positions(embedding.position_ids // 2)
            ```
        """
        return replace(self, position_ids=position_ids)

    def map(self, change: Callable[[Tensor], Tensor]) -> Embedding:
        """Change the embedding layer's output before the encoder reads it.

        Args:
            change: A function from that output, float32 [windows, tokens, width], to a tensor like it.

        Returns:
            A copy that applies `change` after any earlier changes.

        Example:
            ```python
            @hookimpl
            def embed(self, embedding):
                return embedding.map(lambda vectors: 0.9 * vectors)
            ```
        """
        return replace(self, _changes=(*self._changes, change))


@dataclass(frozen=True, kw_only=True)
class Targets:
    """The targets of the span loss. The hook `targets` receives them, and their methods return a copy.

    Example:
        ```python
        @hookimpl
        def targets(self, targets):
            return targets.weighted(torch.full_like(targets.weights, 0.5))
        ```
    """

    distribution: Tensor
    """[windows, 2, tokens]: for start and end, shares that add up to 1. At first, the label has all of it."""
    weights: Tensor
    """[windows]: each window's factor in the mean loss. At first, it is 1."""

    def weighted(self, weights: Tensor) -> Targets:
        """Weight each window's span loss.

        Args:
            weights: [windows], the factors by which to multiply the present weights.

        Returns:
            A copy with the new weights.

        Example:
            ```python
            @hookimpl
            def targets(self, targets, ctx):
                in_later_sentence = ctx.answer_ranks() > 0
                return targets.weighted(torch.where(in_later_sentence, 2.0, 1.0))
            ```
        """
        return replace(self, weights=self.weights * weights)

    def with_distribution(self, distribution: Tensor) -> Targets:
        """Aim the span loss at another distribution over the tokens.

        Args:
            distribution: [windows, 2, tokens], with shares that add up to 1 for start and for end.

        Returns:
            A copy with this distribution.

        Example:
            ```python
            @hookimpl
            def targets(self, targets, ctx):
                even = ctx.mask / ctx.mask.sum(1, keepdim=True)
                return targets.with_distribution(0.9 * targets.distribution + 0.1 * even[:, None])
            ```
        """
        return replace(self, distribution=distribution)


@dataclass(frozen=True, kw_only=True)
class Teacher:
    """What a trained model made of the training windows. `Preparation.teacher` returns it.

    Call it with a training batch's context to get its logits.

    Example:
        ```python
        @hookimpl
        def prepare(self, run):
            self.hard_questions = run.teacher(epochs=1).mistakes
        ```
    """

    losses: Mapping[str, float]
    """Its mean span loss on each question of the first epoch, by id."""
    mistakes: Set[str]
    """The ids of the questions for which, in some window, its best start or end is not the label."""
    _logits: Callable[[Context], Tensor]

    def __call__(self, ctx: Context) -> Tensor:
        """Look up the teacher's logits for a training batch.

        Args:
            ctx: The context that a training hook received.

        Returns:
            The logits, [windows, 2, tokens].

        Example:
            ```python
            @hookimpl
            def prepare(self, run):
                self.teacher = run.teacher()

            @hookimpl
            def targets(self, targets, ctx):
                return targets.with_distribution(self.teacher(ctx).softmax(-1))
            ```
        """
        return self._logits(ctx)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What a plugin can ask for before training. The hook `prepare` receives it.

    Example:
        ```python
        @hookimpl
        def prepare(self, run):
            self.question_count = len(run.examples)
        ```
    """

    examples: Sequence[Example]
    """The training examples of the first epoch."""
    _probabilities: Callable[[str], Tensor]
    _ranks: Callable[[str], Tensor]
    _teacher: Callable[..., Teacher]

    def answer_chances(self, shortcut: str = "position") -> Tensor:
        """Return the chance that a shortcut gives each training answer.

        Args:
            shortcut: The shortcut's name, such as "overlap".

        Returns:
            For each answer, the value of `Context.answer_prior` at its first token. It is on the CPU.

        Example:
            ```python
            @hookimpl
            def prepare(self, run):
                self.mean_chance = float(run.answer_chances().mean())
            ```
        """
        return self._probabilities(shortcut)

    def answer_ranks(self, shortcut: str = "position") -> Tensor:
        """Return the rank that a shortcut gives each training answer's sentence.

        Args:
            shortcut: The shortcut's name, such as "overlap".

        Returns:
            For each answer, its rank from 0, as in `Context.answer_ranks`. It is on the CPU.

        Example:
            ```python
            @hookimpl
            def prepare(self, run):
                self.answers_by_sentence = run.answer_ranks().bincount().tolist()
            ```
        """
        return self._ranks(shortcut)

    def teacher(
        self,
        model: str | None = None,
        *,
        plugins: Any = None,
        options: Mapping[str, Any] | None = None,
        **settings: float,
    ) -> Teacher:
        """Have a trained model read each training window once. Its logits are kept, and the model is not.

        Args:
            model: A run folder or a QA checkpoint with the same vocabulary. Without one, the run's model is
                first trained on the run's questions, with the run's seed.
            plugins: The plugins of that training, such as "lm", or a list of names and classes. By default
                it has none. They must act in training, and need no calibration and no new teacher.
            options: Their options, as `{"plugin.option": value}`. The run's own do not apply.
            **settings: Settings of that training, such as `epochs` and `lr`, in place of the run's.

        Returns:
            The teacher's logits, losses and mistakes.

        Example:
            ```python
            @hookimpl
            def prepare(self, run):
                self.teacher = run.teacher(plugins="lm", epochs=1)
            ```
        """
        changes: dict[str, Any] = dict(settings)
        # These are copied, so that a caller who changes them and asks again gets another teacher.
        if plugins:
            changes["plugins"] = list(plugins) if isinstance(plugins, list) else plugins
        if options:
            changes["options"] = copy.deepcopy(options)
        if model is not None and changes:
            raise ValueError(f"the teacher {model} is trained already, so it takes no plugins or settings")
        return self._teacher(model, **changes)


@dataclass(frozen=True, kw_only=True)
class Context:
    """A read-only view of one batch of windows. Most hooks receive it as `ctx`.

    Tensors are [windows, tokens] unless stated. To build one in a test, see `debiasqa.testing.make_context`.

    Example:
        ```python
        @hookimpl
        def inference(self, logits, ctx):
            in_first_sentence = ctx.sentence_index == 0
            return logits - 2.0 * in_first_sentence[:, None]
        ```
    """

    phase: Phase
    """What the batch is read for: "train", "calibrate" or "predict"."""
    input_ids: Tensor
    """Each token's id in the vocabulary."""
    mask: Tensor
    """True for every token but padding."""
    passage_mask: Tensor
    """True for the passage's tokens."""
    sentence_index: Tensor
    """Each token's sentence, counted from 0 in the whole passage; -1 outside the passage."""
    word_index: Tensor
    """Each token's word, counted from 0 in the whole passage; -1 outside the passage."""
    labels: Tensor | None
    """[windows, 2]: the gold start and end token, or 0 and 0 for "no answer". None outside training."""
    generator: torch.Generator
    """A CPU generator, seeded anew for each batch, so that draws do not depend on the device."""

    _embed_words: Callable[[Tensor], Tensor]
    _prior: Callable[[Context, Unit, str], Tensor] | None
    _ranks: Callable[[Context, str], Tensor] | None = None
    _encode: Callable[[Tensor, Tensor], Tensor] | None = None
    _embeddings: Tensor | None = None
    _hidden: Tensor | None = None
    _token_types: Tensor | None = None
    _offsets: Tensor | None = None
    _source: Any = None
    """Which windows the batch holds, with their examples. Its type belongs to `_windows/batching.py`."""

    @property
    def examples(self) -> tuple[Example, ...]:
        """Return each window's example, with its id and texts. Outside training it has no gold answers."""
        source = _required(self._source, "ctx.examples does not exist in an export")
        examples: tuple[Example, ...] = source.examples
        if self.phase == "train":
            return examples
        return tuple(replace(example, answers=(), spans=()) for example in examples)

    @property
    def token_types(self) -> Tensor:
        """Return the tokenizer's segment ids."""
        return _required(self._token_types, "this context has no token types")

    @property
    def offsets(self) -> Tensor:
        """Return each token's start and exclusive end in its passage, [windows, tokens, 2]; -1 outside it."""
        return _required(self._offsets, "this context has no offsets")

    @property
    def word_embeddings(self) -> Tensor:
        """Return each token's row of the vocabulary matrix, [windows, tokens, width]."""
        return self._embed_words(self.input_ids).float()

    @property
    def embeddings(self) -> Tensor:
        """Return the embedding layer's output before any `Embedding.map`, [windows, tokens, width]."""
        message = 'ctx.embeddings needs an "embedding layer", and exists only after `embed`'
        return _required(self._embeddings, message).float()

    @property
    def hidden(self) -> Tensor:
        """Return the encoder's last hidden states, [windows, tokens, hidden size]."""
        return _required(self._hidden, "ctx.hidden exists only after `embed`").float()

    def answer_prior(self, unit: Unit = "sentence", shortcut: str = "position") -> Tensor:
        """Return the share of training answers that start, and that end, at each token's position.

        It exists only in training. Outside the passage it is 0, except on token 0. That token stands for
        "no answer", and has the share of training windows with that label.

        Args:
            unit: Whether a position is a "sentence" or a "word".
            shortcut: With a shortcut other than "position", sentences count by their rank in it.

        Returns:
            The shares, [windows, 2, tokens].

        Example:
            ```python
            @hookimpl
            def logits(self, logits, ctx):
                return logits + (ctx.answer_prior() + 0.001).log()
            ```
        """
        prior = _required(self._prior, "ctx.answer_prior exists only in training")
        return prior(self, unit, shortcut)

    def answer_ranks(self, shortcut: str = "position") -> Tensor:
        """Return the rank that a shortcut gives the sentence in which the answer starts, in training only.

        Args:
            shortcut: The shortcut's name, such as "overlap".

        Returns:
            The ranks from 0, [windows]. A window without the answer has -1.

        Example:
            ```python
            @hookimpl
            def targets(self, targets, ctx):
                is_easy = ctx.answer_ranks("overlap") == 0
                return targets.weighted(torch.where(is_easy, 0.5, 1.0))
            ```
        """
        ranks = _required(self._ranks, "ctx.answer_ranks exists only in training")
        return ranks(self, shortcut)

    def encode(self, *, input_ids: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """Run the model on this batch again, with other tokens or with some tokens hidden.

        If you call it after `embed`, that hook's changes apply to this pass too.

        Args:
            input_ids: The tokens to read, with the shape and type of `ctx.input_ids`.
            mask: True for the tokens that may be attended to, with the shape and type of `ctx.mask`.

        Returns:
            The model's own logits, [windows, 2, tokens]. Those of a hidden token are 0.

        Example:
            ```python
            @hookimpl
            def inference(self, logits, ctx):
                return logits - ctx.encode(mask=ctx.passage_mask)
            ```
        """
        if input_ids is None:
            input_ids = self.input_ids
        if mask is None:
            mask = self.mask
        for name, given, own in (("input_ids", input_ids, self.input_ids), ("mask", mask, self.mask)):
            if given.shape != own.shape or given.dtype != own.dtype:
                raise ValueError(f"the {name} for ctx.encode must have the shape and type of ctx.{name}")
        encode = _required(self._encode, "this context has no model")
        return encode(input_ids, mask)


def _required(value: T | None, message: str) -> T:
    """Return `value`, or raise `message` if it is None."""
    if value is None:
        raise RuntimeError(message)
    return value
