"""The one interface between examples and answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from debiasqa._data.example import Example
from debiasqa._plugins.record import PluginRecord
from debiasqa._store.result import ModelRecord


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A model's answer. `text` is `context[start:end]`; for "no answer" it is "" and the offsets are None.

    The offsets are also None if a function answered with words that the passage does not have.
    """

    id: str
    text: str
    start: int | None
    end: int | None
    score: float
    """From 0 to 1: the span's share of a softmax over all spans. It ranks them, and is not calibrated."""
    null_margin: float | None = None
    """The score of "no answer" less the span's, in logits. None if the passage has no span."""
    n_best: tuple[Answer, ...] = ()
    """The best spans, best first."""
    logit: float | None = None
    """The span's start logit plus its end logit."""
    confidence: float | None = None
    """The calibrated chance that this is an exact match. None unless that was fitted for the model."""
    document: int | None = None
    """From `answer_documents`, the index of the passage."""
    _features: tuple[float, ...] = field(default=(), repr=False, compare=False)


class Request(NamedTuple):
    """What one call asks of a reader."""

    n_best: int = 1
    overlapping: bool = True
    """Whether the n best may overlap each other."""
    features: bool = False
    """Whether to measure what confidence is estimated from."""
    label: str | None = None
    """Of the progress bar. Without one, there is none."""


class Description(NamedTuple):
    """What a result records of a reader."""

    model: ModelRecord
    plugins: Sequence[PluginRecord]
    precision: str
    settings: Mapping[str, int]
    """Those that the reader may have lowered, as they took effect."""


class Reader(ABC):
    """It keeps nothing of a call, so threads can share it."""

    has_logits = False
    """Whether its answers have the `null_margin` that thresholds and rankings of passages rest on."""

    @abstractmethod
    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        """The best answers, in order, before any null threshold."""

    @abstractmethod
    def describe(self) -> Description: ...

    @classmethod
    def answer_each(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        """The answers of one model under several plugins, which may share their work."""
        return [reader.answer(examples, request) for reader in readers]

    def check(self, name: str, examples: Sequence[Example]) -> int:
        """Warn of gold answers that are out of reach, and count the questions that will be cut short."""
        return 0

    def without_rereading(self) -> Self:
        """The same reader, but reading each passage once, as written."""
        return self
