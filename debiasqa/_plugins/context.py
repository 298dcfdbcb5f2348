"""What hooks are given."""

from __future__ import annotations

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
"""Low enough to vanish in a softmax, and finite, so that it never makes a NaN."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """The sizes of the model that a plugin is attached to."""

    architecture: str
    hidden_size: int
    embedding_size: int
    """The width of the embedding layer's output."""
    max_positions: int
    """Position ids run from 0 up to this, exclusive. No window is longer."""
    window_length: int
    """The most tokens in a window of this run."""


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """How a batch is to be embedded. Its methods return a changed copy."""

    position_ids: Tensor
    """[windows, tokens], counted from 0 whatever the architecture."""
    _changes: tuple[Callable[[Tensor], Tensor], ...] = ()

    def with_positions(self, position_ids: Tensor) -> Embedding:
        """Use other position ids."""
        return replace(self, position_ids=position_ids)

    def map(self, change: Callable[[Tensor], Tensor]) -> Embedding:
        """Replace the embedding layer's output x, float32 [windows, tokens, width], with `change(x)`."""
        return replace(self, _changes=(*self._changes, change))


@dataclass(frozen=True, kw_only=True)
class Targets:
    """What the span loss aims at. Its methods return a changed copy."""

    distribution: Tensor
    """[windows, 2, tokens]: for start and end, shares that add up to 1. At first all lies on the label."""
    weights: Tensor
    """[windows]: each window's factor in the mean loss. At first 1."""

    def weighted(self, weights: Tensor) -> Targets:
        """Multiply the weights."""
        return replace(self, weights=self.weights * weights)

    def with_distribution(self, distribution: Tensor) -> Targets:
        return replace(self, distribution=distribution)


@dataclass(frozen=True, kw_only=True)
class Teacher:
    """Call it with a training batch's context for its logits, [windows, 2, tokens]."""

    losses: Mapping[str, float]
    """Its mean span loss on each question of the first epoch, by id."""
    mistakes: Set[str]
    """The ids of those for which, in some window, its best start or end is not the label."""
    _logits: Callable[[Context], Tensor]

    def __call__(self, ctx: Context) -> Tensor:
        return self._logits(ctx)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What a plugin can ask for before training."""

    examples: Sequence[Example]
    """Those of the first epoch."""
    _probabilities: Callable[[str], Tensor]
    _ranks: Callable[[str], Tensor]
    _teacher: Callable[..., Teacher]

    def answer_chances(self, shortcut: str = "position") -> Tensor:
        """For each training answer, what `Context.answer_prior` gives its first token. On the CPU."""
        return self._probabilities(shortcut)

    def answer_ranks(self, shortcut: str = "position") -> Tensor:
        """For each training answer, what `Context.answer_ranks` gives its windows. On the CPU."""
        return self._ranks(shortcut)

    def teacher(self, model: str | None = None, **settings: float) -> Teacher:
        """A model that has read each training window once. It is not kept, but its logits are.

        `model` is a run folder or a QA checkpoint with the same vocabulary. Without one, the run's model is
        first trained with no plugin, and with `settings` such as `epochs` and `lr` in place of the run's.
        """
        if model is not None and settings:
            raise ValueError(f"the teacher {model} is trained already, so it takes no settings")
        return self._teacher(model, **dict(sorted(settings.items())))


@dataclass(frozen=True, kw_only=True)
class Context:
    """A read-only view of one batch of windows. Tensors are [windows, tokens] unless stated."""

    phase: Phase
    input_ids: Tensor
    mask: Tensor
    """True for every token but padding."""
    passage_mask: Tensor
    """True for the passage's tokens."""
    sentence_index: Tensor
    """Each token's sentence, counted from 0 in the whole passage; -1 outside the passage."""
    word_index: Tensor
    """Each token's word, counted likewise."""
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
    """Which windows the batch holds, with their examples. Only the readers know more of it."""

    @property
    def examples(self) -> tuple[Example, ...]:
        """Each window's example, with its id and texts. Outside training it has no gold answers."""
        examples: tuple[Example, ...] = _present(
            self._source, "ctx.examples does not exist in an export"
        ).examples
        return (
            examples if self.phase == "train" else tuple(replace(e, answers=(), spans=()) for e in examples)
        )

    @property
    def token_types(self) -> Tensor:
        """The tokenizer's segment ids."""
        return _present(self._token_types, "this context has no token types")

    @property
    def offsets(self) -> Tensor:
        """[windows, tokens, 2]: each token's start and exclusive end in its passage; -1 outside it."""
        return _present(self._offsets, "this context has no offsets")

    @property
    def word_embeddings(self) -> Tensor:
        """[windows, tokens, width]: each token's row of the vocabulary matrix."""
        return self._embed_words(self.input_ids).float()

    @property
    def embeddings(self) -> Tensor:
        """[windows, tokens, width]: the embedding layer's output, before any `Embedding.map`."""
        lack = 'ctx.embeddings needs an "embedding layer", and exists only after `embed`'
        return _present(self._embeddings, lack).float()

    @property
    def hidden(self) -> Tensor:
        """[windows, tokens, hidden size]: the encoder's last hidden states."""
        return _present(self._hidden, "ctx.hidden exists only after `embed`").float()

    def answer_prior(self, unit: Unit = "sentence", shortcut: str = "position") -> Tensor:
        """[windows, 2, tokens]: the share of training answers that start (end) in each token's `unit`.

        Outside the passage it is 0, except that token 0, which stands for "no answer", has the share
        of training windows with that label. Under another `shortcut`, sentences count by their rank in it.
        """
        return _present(self._prior, "ctx.answer_prior exists only in training")(self, unit, shortcut)

    def answer_ranks(self, shortcut: str = "position") -> Tensor:
        """[windows]: the shortcut's rank, from 0, for the sentence in which the answer starts, or else -1."""
        return _present(self._ranks, "ctx.answer_ranks exists only in training")(self, shortcut)

    def encode(self, *, input_ids: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """The model's own logits for this batch with other tokens, or attending only where `mask` is true.

        The shapes must stay, and a hidden token's logits are 0. After `embed`, that hook's changes apply
        to this pass too.
        """
        for name, given, like in (("input_ids", input_ids, self.input_ids), ("mask", mask, self.mask)):
            if given is not None and (given.shape, given.dtype) != (like.shape, like.dtype):
                raise ValueError(f"the {name} for ctx.encode must have the shape and type of ctx.{name}")
        return _present(self._encode, "this context has no model")(
            self.input_ids if input_ids is None else input_ids, self.mask if mask is None else mask
        )


def _present(value: T | None, lack: str) -> T:
    if value is None:
        raise RuntimeError(lack)
    return value
