"""An extractive model under its plugins, as a reader."""

from __future__ import annotations

import logging
from collections.abc import Sequence, Set
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Self

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.sentences import Split
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.extractive.documents import CANDIDATES, joined, passages
from debiasqa._readers.extractive.logit_totals import with_logit_totals
from debiasqa._readers.extractive.whole_values import whole_value
from debiasqa._readers.reader import Answer, Description, Reader, Request
from debiasqa._store.identity import model_hash
from debiasqa._store.result import ModelRecord
from debiasqa._windows.decoding import Spans
from debiasqa._windows.network import Network
from debiasqa._windows.words import whole_words

if TYPE_CHECKING:
    from debiasqa._plugins.stack import PluginStack


@dataclass(frozen=True)
class ExtractiveReader(Reader):
    """A reader that cuts examples into windows, runs a network on them, and decodes the best spans."""

    network: Network[PluginStack]
    stacks: Sequence[PluginStack] = ()
    """One stack, or none where the network needs no plugin."""
    whole_words: bool = False
    name: str = ""
    plugins: Sequence[PluginRecord] = ()
    """What a result records of the plugins."""
    cache: bool = False
    """Whether the windows of a large set are kept on disk."""
    language: str = "en"
    split: Split | None = "auto"
    field_questions: Set[str] = frozenset()
    """The questions whose answers are widened to whole values, in place of whole words."""

    has_logits = True

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        return self.answer_each([self], examples, request)[0]

    @classmethod
    def answer_each(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        """Answer with several readers of one network, which share its passes where they can."""
        if has_documents(examples):
            return cls._over_documents(readers, examples, request)
        stacks = [stack for reader in readers for stack in reader.stacks]
        by_example: dict[int, list[Answer]] = {}
        own_share = readers[0]._answer_share(examples, stacks, request)
        for share in readers[0].network.gather(own_share):
            by_example |= share
        in_order = [by_example[number] for number in range(len(examples))]
        return [[answers[reader] for answers in in_order] for reader in range(len(readers))]

    def _answer_share(
        self, examples: Sequence[Example], stacks: Sequence[PluginStack], request: Request
    ) -> dict[int, list[Answer]]:
        """Answer this process's share of the examples. Map each index to its answer under each stack."""
        network = self.network
        rank, processes = network.process
        windows = network.windower.cut(examples, cache=self.cache)
        label = request.label if rank == 0 else None
        answers = dict(enumerate(request.answered))
        share = slice(len(answers) + rank, None, processes)
        for reading in network.read(windows, stacks, label, share):
            by_stack = network.spans(windows, reading, stacks)
            answers[reading.number] = [self._decode(spans, request) for spans in by_stack]
            if request.logits:
                answers[reading.number] = with_logit_totals(answers[reading.number], windows, reading)
            if request.on_answered:
                request.on_answered(answers[reading.number])
        return answers

    def _decode(self, spans: Spans, request: Request) -> Answer:
        """Choose the best spans, and widen them as their question calls for."""
        example = spans.example
        if example.question in self.field_questions:
            return whole_value(best_answer(spans, request), example.context, overlapping=request.overlapping)
        return best_answer(whole_words(spans) if self.whole_words else spans, request)

    @classmethod
    def _over_documents(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        """Read each document alone, and join the answers of each question's documents."""
        singles = passages(examples, readers[0].language, readers[0].split)
        single_answers: list[list[Answer]] = [[] for _ in readers]
        if singles:
            wider = request._replace(n_best=max(request.n_best, CANDIDATES), features=False)
            single_answers = cls.answer_each(readers, list(singles.values()), wider)

        by_reader = []
        for reader, answers in zip(readers, single_answers, strict=True):
            by_pair = dict(zip(singles, answers, strict=True))
            by_reader.append(
                [
                    joined(example, reader._kept(example), by_pair, request, reader.language)
                    for example in examples
                ]
            )
        return by_reader

    def _kept(self, example: Example) -> list[int]:
        """Return the indices of the documents that count.

        Each document is read alone, so a plugin's orders matter only by the documents that they leave out.
        """
        if not (self.stacks and self.network.rereads):
            return list(range(len(example.documents or ())))
        return sorted({number for order in self.stacks[0].orders(example) for number in order})

    def describe(self) -> Description:
        network = self.network
        model = ModelRecord(
            name=self.name,
            revision=network.revision,
            architecture=network.architecture,
            sha256=model_hash(self.name),
        )
        return Description(model, self.plugins, network.precision, asdict(network.windower.shape))

    def check(self, name: str, examples: Sequence[Example]) -> int:
        windower = self.network.windower
        max_answer = windower.shape.max_answer
        shortest_answers = [min(example.answers, key=len, default="") for example in examples]
        # An answer with few characters has few tokens too, and need not be tokenized.
        lengths = windower.tokens.lengths([text for text in shortest_answers if len(text) > max_answer])
        out_of_reach = sum(length > max_answer for length in lengths)
        if out_of_reach:
            logging.getLogger("debiasqa").warning(
                "%s: %d of %d questions have only gold answers of over %d tokens, which no prediction can "
                "match. Raise `max_answer`.",
                name,
                out_of_reach,
                len(examples),
                max_answer,
            )
        return windower.check_questions(examples)

    def without_rereading(self) -> Self:
        return replace(self, network=replace(self.network, rereads=False))
