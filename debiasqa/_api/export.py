"""`export`: a trained model with its inference plugins, as ONNX."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np

from debiasqa._api.keywords import ModelKeywords
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import has_unanswerable, score_examples
from debiasqa._files import atomic_folder, write_json, write_text
from debiasqa._readers.finishing import Finish
from debiasqa._readers.model import LoadedModel
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Request
from debiasqa._readers.span.batching import Array, Batch, collate
from debiasqa._readers.span.onnx.folder import TOKENIZER_FILE, files_checksum, requirements
from debiasqa._readers.span.onnx.int8 import attempts
from debiasqa._readers.span.onnx.network import GRAPH_FILE, OnnxNetwork, sessions
from debiasqa._readers.span.onnx.writer import logit_error, write_graph
from debiasqa._readers.span.pytorch.checkpoint import Checkpoint
from debiasqa._readers.span.reader import SpanReader
from debiasqa._store.folder import RunFolder, new_folder
from debiasqa._store.identity import public_name
from debiasqa._store.published import public_records
from debiasqa._store.result import Agreement, Export
from debiasqa._store.settings import Settings
from debiasqa._validation import public

_log = logging.getLogger("debiasqa")

_MOST_LOSS = 1.0
"""In F1."""
_ENOUGH_SAME = 95.0
"""With fewer answers the same, a small loss on a few hundred questions may be luck."""


@public
def export(
    model: Any,
    *,
    out: str | os.PathLike[str],
    int8: bool = False,
    check: Data | None = None,
    max_eval: int = 1000,
    tokenizer: Any = None,
    **settings: Unpack[ModelKeywords],
) -> dict[str, Any]:
    """Write a trained model as ONNX, checked against the model itself. Returns what `export.json` holds.

    `out` then works as the model in `predict`, `evaluate`, `audit`, `serve`, `Answerer` and `pipeline`. The
    export is judged by its answers to `max_eval` questions of `check`, for int8 the demo's unless given.
    `settings` are the flags of `debiasqa export`, with underscores.
    """
    folder, saved = new_folder(out), open_model(model, tokenizer)
    if not isinstance(saved, Checkpoint):
        raise DebiasQAError(f"{saved.name} cannot be exported. Pass an extractive torch model.")
    if max_eval < 1:
        raise DebiasQAError(f"`max_eval` is {max_eval}. Ask for at least 1 question.")
    resolved = saved.settings(Settings, {**settings, "device": "cpu", "precision": "fp32", "compile": False})
    corpus = load("demo:test") if check is None else load(check, language=resolved.language)
    stack, network = saved.ready(resolved)
    if ordering := [m.name for m in stack.having("orders") if m.hooks.keys() <= {"measure", "orders"}]:
        raise DebiasQAError(f"Plugin '{ordering[0]}' orders documents, which an export cannot. Leave it out.")
    finish, reader = saved.finish(stack, resolved.null_threshold), saved.reader(network, stack, resolved)
    described = reader.describe()
    # Batches of several sizes and lengths, so that a graph which is fixed to one of them fails.
    windows = network.windower.cut(sample(load("demo:test").examples, 12), warn=False)
    batches = [collate(windows, rows) for rows in np.split(np.argsort(windows.lengths)[:12], [3, 4, 8])]
    batches.append(collate(network.windower.cut([_long(windows.examples)], warn=False), np.array([0])))

    _log.info("Exporting %s.", saved.name)
    with atomic_folder(folder.resolve()) as draft:
        graph, float_layers, agreement = draft / GRAPH_FILE, 0, None
        error = write_graph(network, stack, batches, graph)
        if int8 or check is not None:
            judge = _judge(reader, finish, corpus.name, sample(corpus.examples, max_eval), draft)
            if int8:
                float_layers, agreement = _quantized(graph, batches[-1], judge)
                error = logit_error(network, stack, batches, graph)
            else:
                agreement = judge()
        network.pretrained.tokenizer.backend_tokenizer.save(str(draft / TOKENIZER_FILE))
        write_text(draft / "requirements.txt", requirements())
        document = Export(
            model=described.model.model_copy(update={"name": public_name(saved.name)}),
            config={**described.settings, "language": resolved.language},
            plugins=public_records(described.plugins),
            null_threshold=finish.null_threshold,
            confidence=finish.confidence and finish.confidence.model_copy(update={"by_set": {}}),
            int8=int8,
            max_positions=network.max_positions,
            padding_id=network.pretrained.tokenizer.pad_token_id or 0,
            logit_error=error,
            agreement=agreement,
            float_layers=float_layers,
            sha256=files_checksum(draft),
        ).model_dump(mode="json")
        write_json(RunFolder(draft).export, document)
    return document | {"out": str(folder)}


def _quantized(graph: Path, batch: Batch[Array], judge: Callable[[], Agreement]) -> tuple[int, Agreement]:
    """Replace the graph by the first int8 one that answers well enough."""
    with TemporaryDirectory(dir=graph.parent) as scratch:
        for file in graph.parent.glob(f"{graph.name}*"):
            shutil.move(file, scratch)
        for float_layers in attempts(Path(scratch, graph.name), graph, batch):
            agreement = judge()
            loss = agreement.model_f1 - agreement.export_f1
            _log.info(
                "With %d matrices in float32, %.1f%% of the answers are the same, and F1 changes by %+.2f.",
                *(float_layers, agreement.same, -loss),
            )
            if loss <= _MOST_LOSS and agreement.same >= _ENOUGH_SAME:
                break
    if loss > _MOST_LOSS:
        raise DebiasQAError(
            f"int8 costs {loss:.1f} F1 on {agreement.questions:,} questions of {agreement.data}, even with "
            "half of the matrices in float32. Export without `int8=True`, or `check` on more questions."
        )
    return float_layers, agreement


def _judge(
    reader: SpanReader, finish: Finish, name: str, examples: Sequence[Example], folder: Path
) -> Callable[[], Agreement]:
    """Ask the model once. The function returned asks the graph that is in `folder` then."""
    if finish.null_threshold is None and has_unanswerable(examples):
        finish = Finish(0.0)

    def ask(asked: SpanReader, label: str) -> tuple[dict[str, str], float]:
        texts = {a.id: a.text for a in LoadedModel(asked, finish).answer(examples, Request(label=label))}
        return texts, score_examples(examples, texts, reader.language)["all"]["f1"]

    expected, model_f1 = ask(reader, "Asking the model")

    def judge() -> Agreement:
        network = replace(OnnxNetwork(**reader.network.shared_fields(), **sessions(folder)), batch_limit=1)
        texts, f1 = ask(replace(reader, network=network, stacks=()), "Asking the export")
        same = 100 * fmean(texts[id_] == text for id_, text in expected.items())
        return Agreement(data=name, questions=len(examples), same=same, model_f1=model_f1, export_f1=f1)

    return judge


def _long(examples: Sequence[Example]) -> Example:
    """A question on a passage that fills a window."""
    return replace(examples[0], context=" ".join(example.context for example in examples))
