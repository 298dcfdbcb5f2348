"""Judging an export by its answers, and finding an int8 graph that passes."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import has_unanswerable, score_examples
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.onnx.int8 import attempts
from debiasqa._readers.onnx.network import OnnxNetwork, sessions
from debiasqa._readers.postprocessor import NEUTRAL_THRESHOLD, Postprocessor
from debiasqa._readers.reader import Request
from debiasqa._store.result import Agreement
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.batching import Array, Batch

_log = logging.getLogger("debiasqa")

_MOST_LOSS = 1.0
"""The most F1 that int8 may cost."""
_ENOUGH_SAME = 95.0
"""The percentage of unchanged answers that ends the search. Below it, a small loss in F1 may be luck."""
_TELLING_F1 = 50.0
"""Below this F1, most answers are wrong already, and may change without any loss in F1."""


class Judge:
    """A comparison of an export's answers to labelled questions with those of the model itself."""

    def __init__(
        self,
        reader: ExtractiveReader,
        postprocessor: Postprocessor,
        name: str,
        examples: Sequence[Example],
        scorer: str,
    ) -> None:
        self._reader = reader
        self._name = name
        self._examples = examples
        self._scorer = scorer
        self._postprocessor = postprocessor.for_answering()
        if self._postprocessor.null_threshold is None and has_unanswerable(examples):
            self._postprocessor = Postprocessor(NEUTRAL_THRESHOLD)
        self._expected = self._ask(reader, "Asking the model")
        # Saying "no answer" throughout can score well, and shows nothing of the model's spans.
        answerable = [example for example in examples if example.answers]
        self._span_f1 = self._f1(answerable, self._expected) if answerable else 0.0

    def check_suited(self, *, is_demo: bool) -> None:
        """Refuse questions on which a spoilt graph could do as well as the model."""
        if self._span_f1 == 0 or (is_demo and self._span_f1 < _TELLING_F1):
            raise DebiasQAError(
                f"The model's F1 on the answerable questions of {self._name} is {self._span_f1:.1f}, so they "
                "cannot show what int8 costs. Pass labelled questions of the model's own field as `check`."
            )

    def agreement(self, folder: Path) -> Agreement:
        """Ask the graph that is in `folder`, and compare."""
        network = OnnxNetwork(**self._reader.network.shared_fields(), **sessions(folder))
        reader = replace(self._reader, network=replace(network, batch_limit=1), stacks=())
        texts = self._ask(reader, "Asking the export")
        return Agreement(
            data=self._name,
            questions=len(self._examples),
            same=100 * fmean(texts[id_] == text for id_, text in self._expected.items()),
            model_f1=self._f1(self._examples, self._expected),
            export_f1=self._f1(self._examples, texts),
        )

    def fault(self, agreement: Agreement) -> str | None:
        """Say what makes a graph unfit to be written, if anything does."""
        loss = agreement.model_f1 - agreement.export_f1
        if loss > _MOST_LOSS:
            return f"costs {loss:.1f} F1"
        if self._span_f1 < _TELLING_F1 and agreement.same < _ENOUGH_SAME:
            return f"changes {100 - agreement.same:.1f}% of the answers"
        return None

    def _ask(self, reader: ExtractiveReader, label: str) -> dict[str, str]:
        """Return a reader's answers to the questions, by id."""
        answers = PostprocessedReader(reader, self._postprocessor).answer(
            self._examples, Request(label=label)
        )
        return {answer.id: answer.text for answer in answers}

    def _f1(self, examples: Sequence[Example], texts: dict[str, str]) -> float:
        f1: float = score_examples(examples, texts, self._scorer)["all"]["f1"]
        return f1


def quantize(graph: Path, batch: Batch[Array], judge: Judge) -> tuple[int, Agreement]:
    """Replace the graph by the first int8 one that answers well enough.

    Return how many matrices stay in float32, and how its answers compare.
    """
    with TemporaryDirectory(dir=graph.parent) as scratch:
        for file in graph.parent.glob(f"{graph.name}*"):
            shutil.move(file, scratch)
        for float_layers in attempts(Path(scratch, graph.name), graph, batch):
            agreement = judge.agreement(graph.parent)
            _log.info(
                "With %d matrices in float32, %.1f%% of the answers are the same, and F1 changes by %+.2f.",
                float_layers,
                agreement.same,
                agreement.export_f1 - agreement.model_f1,
            )
            if not judge.fault(agreement) and agreement.same >= _ENOUGH_SAME:
                break
    fault = judge.fault(agreement)
    if fault:
        raise DebiasQAError(
            f"int8 {fault} on {agreement.questions:,} questions of {agreement.data}, even with "
            "half of the matrices in float32. Export without `int8=True`, or `check` on more questions."
        )
    return float_layers, agreement
