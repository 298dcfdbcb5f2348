"""Readers that give text and no logits: a function, or a language model."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._plugins.specs import name_of
from debiasqa._readers.faults import stop_if_many_failed, warn_of_faults
from debiasqa._readers.model import LoadedModel, Model, PostprocessedReader, S
from debiasqa._readers.reader import Answer, Description, Reader, Reply, Request
from debiasqa._readers.rearranging import rearranged
from debiasqa._readers.vote import vote
from debiasqa._store.result import ModelRecord
from debiasqa._store.settings import Settings, Use
from debiasqa._util.errors import BudgetSpent, DebiasQAError
from debiasqa._util.validation import warn_unused

if TYPE_CHECKING:  # These import torch, which a text model needs only for its plugins.
    from debiasqa._model.runtime import Runtime
    from debiasqa._plugins.registry import LoadedPlugin
    from debiasqa._plugins.stack import PluginStack

_log = logging.getLogger("debiasqa")
_counting = threading.Lock()  # Not on the caller, which can be pickled.


class Caller(ABC):
    """What sends questions to a function or a server, within a budget of calls.

    The passes of a command have a label. The calls of an `Answerer` have none, and leave nothing on disk.
    """

    most_for_a_command: ClassVar[int | None] = None
    """The budget if `max_calls` is not given. An `Answerer` then has none, as a service must not run out."""

    def __init__(self, max_calls: int | None) -> None:
        self._max_calls = max_calls
        self._calls_made = 0

    @abstractmethod
    def replies(self, examples: Sequence[Example], label: str | None) -> list[Reply]:
        """Reply to each example. Equal ones cost one call."""

    def _allow(self, calls: int, label: str | None) -> None:
        """Count the calls against the budget, and for a command announce them."""
        self._spend(calls, for_command=bool(label))
        if label:
            # A warning, so that it shows in a program that has not set logging up.
            _log.warning("The reader will be called %s times.", f"{calls:,}")

    def _spend(self, calls: int, *, for_command: bool = False) -> None:
        with _counting:
            self._refuse_beyond_budget(calls, for_command=for_command)
            self._calls_made += calls

    def _refuse_beyond_budget(self, calls: int, *, for_command: bool) -> None:
        budget = self._max_calls
        if budget is None and for_command:
            budget = self.most_for_a_command
        total = self._calls_made + calls
        if budget is not None and total > budget:
            raise BudgetSpent(
                f"This takes {total:,} calls in all, and `max_calls` is {budget:,}. "
                "Raise it, or ask fewer questions."
            )


class TextModel(Model):
    """A model that gives text. The only plugins that it takes are those that order documents or sentences."""

    kind: ClassVar[str]
    """What a result records as its architecture."""
    most_calls: ClassVar[int | None] = None
    """The budget of a command that is given no `max_calls`."""
    _takes: ClassVar[Use] = Use.ANY_READER
    """The settings that apply to it."""

    @abstractmethod
    def _caller(self, settings: Settings) -> Caller:
        """Make what sends it the questions."""

    def _unused(self, kind: type[Settings]) -> Sequence[str]:
        return [name for name in kind.model_fields if name not in kind.named(self._takes)]

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        return super().settings(kind, given).model_copy(update={"device": "cpu"})

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any]) -> PluginStack:
        from debiasqa._plugins.registry import load, options_by_plugin  # These import torch.
        from debiasqa._plugins.stack import PluginStack

        given = options_by_plugin(options, specs)
        saved = {name: record.options for name, record in self._records.items()}
        stack = PluginStack(
            load(spec, given[name_of(spec)], saved=saved.get(name_of(spec))) for spec in specs
        )
        for member in stack.members:
            if "orders" not in member.hooks:
                raise DebiasQAError(
                    f"Plugin '{member.name}' needs the logits of an extractive model, and {self.name} gives "
                    "text. Choose one with the hook orders, from `debiasqa plugins list`."
                )
        return stack

    def reader(self, settings: Settings) -> TextReader:
        """Return a reader with no plugin."""
        model = ModelRecord(name=self.name, revision=None, architecture=self.kind)
        return TextReader(self._caller(settings), model, settings.language)

    def load(self, settings: Settings) -> PostprocessedReader:
        if not (settings.plugins or settings.options):
            return PostprocessedReader(self.reader(settings))
        stack = self.plugins(settings.plugins, settings.options)
        self._refuse_uncalibrated([member.name for member in stack.unmeasured])
        return PostprocessedReader(replace(self.reader(settings), stack=stack))

    def load_for(
        self,
        settings: Settings,
        runtime: Runtime,
        stacks: Sequence[PluginStack],
        uncalibrated: Sequence[LoadedPlugin],
    ) -> LoadedModel:
        return _LoadedTextModel(self.reader(settings))


class _LoadedTextModel(LoadedModel):
    """A `TextModel` as the runner's steps use it. All its readers share one caller, and so one budget."""

    is_saved_by_its_result = True

    def __init__(self, plain: TextReader) -> None:
        self._plain = plain

    def with_stack(self, stack: PluginStack) -> PostprocessedReader:
        return PostprocessedReader(replace(self._plain, stack=stack))

    def without_inference(self, stack: PluginStack) -> PostprocessedReader | None:
        return PostprocessedReader(self._plain) if stack.members else None

    def announce_calls(
        self,
        stacks: Sequence[PluginStack],
        measured_on: Sequence[Sequence[Example]],
        evals: Sequence[Sequence[Example]],
    ) -> None:
        from debiasqa._readers.measuring import calls_to_measure  # It imports torch.

        measuring = sum(map(calls_to_measure, stacks, measured_on))
        if not measuring and len(evals) <= 1:
            return  # There is only one pass, which tells its own number.
        readers = [replace(self._plain, stack=stack) for stack in stacks]
        if any(stack.members for stack in stacks):
            readers.append(self._plain)
        examples = [example for one_set in evals for example in one_set]
        scoring = sum(len(reader.readings(example)) for reader in readers for example in examples)
        _log.warning("In all, the reader will be called at most %s times.", f"{measuring + scoring:,}")


@dataclass(frozen=True)
class TextReader(Reader):
    """A reader that asks once for each order that its plugins give, and takes a vote."""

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
        first = readers[0]
        if examples and not has_documents(examples):
            stacks = [reader.stack for reader in readers if reader.stack]
            are_idle = any(stack.members and not stack.ordering_sentences for stack in stacks)
            called = "a function" if first.model.architecture == "function" else "a language model"
            warn_unused({"plugins": are_idle}, f"on {called} that is given one passage")

        # A question's readings follow each other, so that a server can reuse what their prompts share.
        readings = [[reader.readings(example) for reader in readers] for example in examples]
        asked = [reading for by_reader in readings for of_reader in by_reader for reading in of_reader]
        replies = first.caller.replies(asked, request.label)

        answers: list[list[Answer]] = [[] for _ in readers]
        remaining = iter(replies)
        for example, by_reader in zip(examples, readings, strict=True):
            for number, of_reader in enumerate(by_reader):
                its_replies = [next(remaining) for _ in of_reader]
                answers[number].append(vote(example, of_reader, its_replies, first.language))

        by_reading = dict(zip(asked, replies, strict=True))
        if request.label:
            stop_if_many_failed(by_reading.items(), len(by_reading))
        else:  # In answering, a reading that failed does no harm if another gave the answer.
            stop_if_many_failed(zip(examples, answers[0], strict=True), len(examples))
        warn_of_faults(by_reading)
        return answers

    def readings(self, example: Example) -> list[Example]:
        """Return the question as it is asked in each call: once for each order, without empty documents."""
        documents = example.documents
        if documents is None:
            if self.stack is None or not self.stack.ordering_sentences:
                return [example]
            return [rearranged(example, order) for order in self.stack.orders(example)]
        orders = self.stack.orders(example) if self.stack else [tuple(range(len(documents)))]
        return [example.with_documents(documents[n] for n in order if documents[n].text) for order in orders]
