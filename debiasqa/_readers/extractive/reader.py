"""An extractive model under its plugins, as a reader."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Self

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.extractive.documents import CANDIDATES, joined, passages
from debiasqa._readers.reader import Answer, Description, Reader, Request
from debiasqa._store.identity import model_hash
from debiasqa._store.result import ModelRecord
from debiasqa._windows.network import Network
from debiasqa._windows.words import whole_words

if TYPE_CHECKING:
    from debiasqa._plugins.stack import PluginStack


@dataclass(frozen=True)
class ExtractiveReader(Reader):
    network: Network[PluginStack]
    stacks: Sequence[PluginStack] = ()
    """One, or none where the network needs no plugin."""
    whole_words: bool = False
    name: str = ""
    plugins: Sequence[PluginRecord] = ()
    cache: bool = False
    """Whether the windows of a large set are kept on disk."""
    language: str = "en"

    has_logits = True

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        return self.answer_each([self], examples, request)[0]

    @classmethod
    def answer_each(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        if has_documents(examples):
            return cls._over_documents(readers, examples, request)
        first, stacks = readers[0], [stack for reader in readers for stack in reader.stacks]
        network, (rank, processes) = first.network, first.network.process
        windows = network.windower.cut(examples, cache=first.cache)
        label, share = None if rank else request.label, slice(rank, None, processes)
        answered = {
            reading.number: [
                best_answer(whole_words(spans) if first.whole_words else spans, request)
                for spans in network.spans(windows, reading, stacks)
            ]
            for reading in network.read(windows, stacks, label, share)
        }
        answers = {number: each for part in network.gather(answered) for number, each in part.items()}
        return [[answers[number][i] for number in range(len(examples))] for i in range(len(readers))]

    @classmethod
    def _over_documents(
        cls, readers: Sequence[Self], examples: Sequence[Example], request: Request
    ) -> list[list[Answer]]:
        """Each document is read alone, so a plugin's orders count only by what they leave out."""
        singles = passages(examples, readers[0].language)
        wider = request._replace(n_best=max(request.n_best, CANDIDATES), features=False)
        each = cls.answer_each(readers, list(singles.values()), wider) if singles else [[] for _ in readers]
        answered = [dict(zip(singles, answers, strict=True)) for answers in each]
        return [
            [
                joined(example, reader._kept(example), answers, request, reader.language)
                for example in examples
            ]
            for reader, answers in zip(readers, answered, strict=True)
        ]

    def _kept(self, example: Example) -> list[int]:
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
        tokens, shape = self.network.windower.tokens, self.network.windower.shape
        shortest = (min(example.answers, key=len, default="") for example in examples)
        lengths = tokens.lengths([text for text in shortest if len(text) > shape.max_answer])
        if count := sum(length > shape.max_answer for length in lengths):
            logging.getLogger("debiasqa").warning(
                "%s: %d of %d questions have only gold answers of over %d tokens, which no prediction can "
                "match. Raise `max_answer`.",
                *(name, count, len(examples), shape.max_answer),
            )
        return self.network.windower.check_questions(examples)

    def without_rereading(self) -> Self:
        return replace(self, network=replace(self.network, rereads=False))
