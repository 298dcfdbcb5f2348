"""Readers that give text and no logits: a function, or a language model."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import score_answer
from debiasqa._evaluation.scorers import scorer_for
from debiasqa._readers.faults import stop_if_many_failed, warn_of_faults
from debiasqa._readers.model import Model, PostprocessedReader, S
from debiasqa._readers.reader import Answer, Description, Reader, Reply, Request
from debiasqa._store.result import ModelRecord
from debiasqa._store.settings import Settings, Use
from debiasqa._util.errors import BudgetSpent, DebiasQAError
from debiasqa._util.validation import warn_unused

if TYPE_CHECKING:
    from debiasqa._plugins.stack import PluginStack

_log = logging.getLogger("debiasqa")
_counting = threading.Lock()  # Not on the caller, which can be pickled.


class Caller(ABC):
    """It makes the calls, which may cost money.

    The passes of a command have a label. The calls of an `Answerer` have none, and leave nothing on disk.
    """

    most_for_a_command: ClassVar[int | None] = None
    """The bound if `max_calls` is not given. An `Answerer` then has none, as a service should not run out."""

    def __init__(self, max_calls: int | None) -> None:
        self._most, self._made = max_calls, 0

    @abstractmethod
    def replies(self, examples: Sequence[Example], label: str | None) -> list[Reply]:
        """Reply to each example. Equal ones cost one call."""

    def _allow(self, calls: int, label: str | None) -> None:
        """Count the calls against the bound, and for a command announce them."""
        self._spend(calls, for_command=bool(label))
        if label:
            # A warning, so that it shows in a program that has not set logging up.
            _log.warning("The reader will be called %s times.", f"{calls:,}")

    def _spend(self, calls: int, *, for_command: bool = False) -> None:
        with _counting:
            self._refuse_beyond_budget(calls, for_command=for_command)
            self._made += calls

    def _refuse_beyond_budget(self, calls: int, *, for_command: bool) -> None:
        most = self.most_for_a_command if self._most is None and for_command else self._most
        if most is not None and self._made + calls > most:
            raise BudgetSpent(
                f"This takes {self._made + calls:,} calls in all, and `max_calls` is {most:,}. "
                "Raise it, or ask fewer questions."
            )


class TextModel(Model):
    """It takes the plugins that order documents."""

    kind: ClassVar[str]
    """As a result records it."""
    _takes: ClassVar[Use] = Use.ANY_READER

    @abstractmethod
    def _caller(self, settings: Settings) -> Caller: ...

    def _unused(self, kind: type[Settings]) -> Sequence[str]:
        return [name for name in kind.model_fields if name not in kind.named(self._takes)]

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        return super().settings(kind, given).model_copy(update={"device": "cpu"})

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any]) -> PluginStack:
        from debiasqa._plugins.discovery import name_of  # These import torch.
        from debiasqa._plugins.registry import load, options_by_plugin
        from debiasqa._plugins.stack import PluginStack

        grouped, saved = options_by_plugin(options, specs), {n: r.options for n, r in self._records.items()}
        stack = PluginStack(
            load(spec, grouped[name_of(spec)], saved=saved.get(name_of(spec))) for spec in specs
        )
        if unfit := [member.name for member in stack.members if "orders" not in member.hooks]:
            raise DebiasQAError(
                f"Plugin '{unfit[0]}' needs the logits of an extractive model, and {self.name} gives text. "
                "Choose one with the hook orders, from `debiasqa plugins list`."
            )
        return stack

    def reader(self, settings: Settings) -> TextReader:
        """With no plugin."""
        model = ModelRecord(name=self.name, revision=None, architecture=self.kind)
        return TextReader(self._caller(settings), model, settings.language)

    def load(self, settings: Settings) -> PostprocessedReader:
        if not (settings.plugins or settings.options):
            return PostprocessedReader(self.reader(settings))
        stack = self.plugins(settings.plugins, settings.options)
        self._refuse_uncalibrated([member.name for member in stack.unmeasured])
        return PostprocessedReader(replace(self.reader(settings), stack=stack))


@dataclass(frozen=True)
class TextReader(Reader):
    caller: Caller
    model: ModelRecord
    language: str
    stack: PluginStack | None = None

    def describe(self) -> Description:
        return Description(self.model, self.stack.records() if self.stack else [], "unknown", {})

    def without_rereading(self) -> Self:
        return replace(self, stack=None)

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        return self.answer_each([self], examples, request)[0]

    @classmethod
    def answer_each(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        if examples and not has_documents(examples):
            ordering = any(reader.stack and reader.stack.members for reader in readers)
            called = "a function" if readers[0].model.architecture == "function" else "a language model"
            warn_unused({"plugins": ordering}, f"on {called} that is given one passage")
        # A question's readings follow each other, so that a server can reuse what their prompts share.
        readings = [[reader.readings(example) for reader in readers] for example in examples]
        asked = [reading for row in readings for each in row for reading in each]
        in_order = readers[0].caller.replies(asked, request.label)
        by_reading = dict(zip(asked, in_order, strict=True))
        replies = iter(in_order)
        answers = [
            [_voted(example, [next(replies) for _ in each], readers[0].language) for each in row]
            for example, row in zip(examples, readings, strict=True)
        ]
        if request.label:
            stop_if_many_failed(by_reading.items(), len(by_reading))
        else:  # In answering, a reading that failed does no harm if another gave the answer.
            firsts = [row[0] for row in answers]
            stop_if_many_failed(zip(examples, firsts, strict=True), len(examples))
        warn_of_faults(by_reading)
        return [[row[number] for row in answers] for number in range(len(readers))]

    def readings(self, example: Example) -> list[Example]:
        """The question as it is asked in each call."""
        if (documents := example.documents) is None:
            return [example]
        orders = self.stack.orders(example) if self.stack else [tuple(range(len(documents)))]
        return [example.with_documents(documents[n] for n in order if documents[n].text) for order in orders]


def _voted(example: Example, replies: Sequence[Reply], language: str) -> Answer:
    """The answer that most readings give. Of those, the one most like the others, and then the earliest."""
    voters = [reply for reply in replies if not reply.failed] or replies
    words = scorer_for(language).tokens
    votes = Counter(words(reply.text) for reply in voters)

    def support(reply: Reply) -> tuple[int, float]:
        likeness = sum(score_answer(reply.text, [other.text], language)[1] for other in voters)
        return votes[words(reply.text)], round(likeness, 9)

    best = max(voters, key=support)
    share = 0.0 if best.failed else votes[words(best.text)] / len(replies)
    answer = _located(Answer(id=example.id, text=best.text, start=None, end=None, score=share), example)
    answer = replace(answer, fault=best.fault, _replies=tuple(replies))
    return replace(answer, n_best=(answer,) if answer.text else ())


def _located(answer: Answer, example: Example) -> Answer:
    """With the place at which its text first stands, if it does."""
    texts = [example.context] if example.documents is None else [d.text for d in example.documents]
    if not (sources := tuple(n for n, text in enumerate(texts) if answer.text and answer.text in text)):
        return answer
    start = texts[sources[0]].find(answer.text)
    answer = replace(answer, start=start, end=start + len(answer.text))
    return answer if example.documents is None else replace(answer, document=sources[0], documents=sources)
