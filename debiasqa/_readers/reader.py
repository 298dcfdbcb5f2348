"""The one interface between examples and answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Floats
from debiasqa._plugins.record import PluginRecord
from debiasqa._store.result import ModelRecord


class Reply(NamedTuple):
    """What one call of a function or a language model gave. Tokens are as the server counted them."""

    text: str
    fault: str | None = None
    prompt_tokens: int = 0
    reply_tokens: int = 0

    @property
    def failed(self) -> bool:
        """Tell whether `fault` left no text at all."""
        return self.fault is not None and not self.text


@dataclass(frozen=True)
class LogitTotals:
    """The logits of a question's passage tokens, added up by their place in the window.

    Each table has a row for each place, with its number of tokens and the sums of their start and end logits.
    """

    SENTENCES: ClassVar[int] = 8
    """How many of a window's sentences have a row. Later ones share the last."""
    STEP: ClassVar[int] = 8
    """How many token positions share a row."""

    by_sentence: Floats
    by_token: Floats


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A model's answer to one question.

    `text` is `context[start:end]`. For "no answer" it is "", and the offsets are None. They are also None if
    a function or a language model used words that the passage does not have.

    Example:
        ```python
        import debiasqa

        answerer = debiasqa.Answerer("distilbert/distilbert-base-cased-distilled-squad")
        answer = answerer.answer("When did it open?", "It seats 40. It opened in 1969.")
        print(answer.text, answer.start, answer.end, answer.score)
        ```
    """

    id: str
    """The question's id."""
    text: str
    """The answer, or "" for "no answer"."""
    start: int | None
    """The offset of its first character in the passage."""
    end: int | None
    """The offset just after its last character."""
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
    """Among several documents, the index of the best source. The offsets are into its text."""
    documents: tuple[int, ...] = ()
    """The indices of all documents that gave this answer."""
    fault: str | None = None
    """What went wrong with the reply: "refused", "empty", "aborted", "cut" or "too long"."""
    _features: tuple[float, ...] = field(default=(), repr=False, compare=False)
    """What the confidence is estimated from, if the request asked for that."""
    _candidates: tuple[Answer, ...] = field(default=(), repr=False, compare=False)
    """Among several documents, all the answers that a fitted ranking may choose from."""
    _replies: tuple[Reply, ...] = field(default=(), repr=False, compare=False)
    """The replies of a function or a language model that it was chosen from."""
    _logits: LogitTotals | None = field(default=None, repr=False, compare=False)
    """An extractive model's logits on one passage, if the request asked for them."""

    @property
    def failed(self) -> bool:
        """Tell whether `fault` left no answer at all. That is not "no answer", and is never right."""
        return self.fault is not None and not self.text


def context_offsets(example: Example, answer: Answer) -> tuple[int, int] | tuple[None, None]:
    """Return an answer's offsets in the example's context, which joins all its documents."""
    if answer.start is None or answer.end is None:
        return None, None
    shift = example.sentence_starts[answer.document or 0]
    return shift + answer.start, shift + answer.end


class Request(NamedTuple):
    """What one call asks of a reader."""

    n_best: int = 1
    overlapping: bool = True
    """Whether the n best may overlap each other."""
    features: bool = False
    """Whether to measure what confidence is estimated from."""
    label: str | None = None
    """The label of a command's progress bar. Without one there is no bar, and no reply is kept on disk."""
    logits: bool = False
    """Whether to add up the logits by place. A reader without logits ignores it."""
    answered: Sequence[list[Answer]] = ()
    """What `on_answered` got before this same call was stopped. Those passages are not read again."""
    on_answered: Callable[[list[Answer]], None] | None = None
    """Gets each reader's answer to each passage in turn. Only for an extractive model in one process."""


class Description(NamedTuple):
    """What a result records of a reader."""

    model: ModelRecord
    plugins: Sequence[PluginRecord]
    precision: str
    settings: Mapping[str, int | None]
    """The settings that the reader may have lowered, as they took effect."""


class Reader(ABC):
    """Anything that answers questions. It keeps nothing of a call but a count, so threads can share it."""

    has_logits = False
    """Whether its answers are spans with a `null_margin`, and not generated text."""

    @abstractmethod
    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        """Return each example's best answer, in order, before any null threshold."""

    @abstractmethod
    def describe(self) -> Description:
        """Return what a result records of this reader."""

    @classmethod
    def answer_each(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        """Return the answers of each reader. They are one model under several plugins, and may share work."""
        return [reader.answer(examples, request) for reader in readers]

    def check(self, name: str, examples: Sequence[Example]) -> int:
        """Warn of gold answers that are out of reach, and count the questions that will be cut short."""
        return 0

    def readings(self, example: Example) -> list[Example]:
        """Return the question as it is asked in each call that counts against `max_calls`."""
        return [example]

    def without_rereading(self) -> Self:
        """Return a reader like this one that reads each passage or list of documents once, as written."""
        return self
