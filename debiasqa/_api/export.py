"""`export`: a trained model with its inference plugins, as ONNX."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from debiasqa._api.export_card import export_card
from debiasqa._api.export_judge import Judge, quantize
from debiasqa._api.keywords import ModelKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._data.sampling import sample
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.model import DEFAULT_THRESHOLD
from debiasqa._readers.onnx.model import TOKENIZER_FILE, files_checksum, requirements
from debiasqa._readers.onnx.network import GRAPH_FILE
from debiasqa._readers.onnx.writer import logit_error, write_graph
from debiasqa._readers.open import open_model
from debiasqa._store.folder import RunFolder, new_folder
from debiasqa._store.identity import public_name
from debiasqa._store.private_paths import public_records
from debiasqa._store.result import Export
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import atomic_folder, write_json, write_text
from debiasqa._windows.batching import collate

_log = logging.getLogger("debiasqa")


@public_with_settings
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
    A model that answers the demo poorly needs `check`. `settings` are the flags of `debiasqa export`, with
    underscores.
    """
    folder, saved = new_folder(out), open_model(model, tokenizer)
    if not isinstance(saved, TorchModel):
        raise DebiasQAError(f"{saved.name} cannot be exported. Pass an extractive torch model.")
    if max_eval < 1:
        raise DebiasQAError(f"`max_eval` is {max_eval}. Ask for at least 1 question.")
    resolved = saved.settings(Settings, {**settings, "device": "cpu", "precision": "fp32", "compile": False})
    corpus = load("demo:test") if check is None else load(check, language=resolved.language)
    check_script(corpus.name, corpus.examples, resolved.language, saved.scorer)
    stack, network = saved.ready(resolved)
    if ordering := [m.name for m in stack.having("orders") if m.hooks.keys() <= {"measure", "orders"}]:
        raise DebiasQAError(f"Plugin '{ordering[0]}' orders documents, which an export cannot. Leave it out.")
    finish = saved.finish(stack, network, resolved.null_threshold)
    reader = saved.reader(network, stack, resolved)
    described = reader.describe()
    config: dict[str, Any] = {**described.settings, "language": resolved.language, "scorer": saved.scorer}
    if finish.default_threshold is not None:
        config[DEFAULT_THRESHOLD] = finish.default_threshold
    judge = None
    if int8 or check is not None:
        scorer = choose_scorer(resolved.language, saved.scorer)
        judge = Judge(reader, finish, corpus.name, sample(corpus.examples, max_eval), scorer)
        if int8:
            judge.check_suited(is_demo=check is None)
    # Batches of several sizes and lengths, so that a graph which is fixed to one of them fails.
    windows = network.windower.cut(sample(load("demo:test").examples, 12), warn=False)
    batches = [collate(windows, rows) for rows in np.split(np.argsort(windows.lengths)[:12], [3, 4, 8])]
    batches.append(collate(network.windower.cut([_long(windows.examples)], warn=False), np.array([0])))

    _log.info("Exporting %s.", saved.name)
    with atomic_folder(folder.resolve()) as draft:
        graph, float_layers, agreement = draft / GRAPH_FILE, 0, None
        error = write_graph(network, stack, batches, graph)
        if judge and int8:
            float_layers, agreement = quantize(graph, batches[-1], judge)
            error = logit_error(network, stack, batches, graph)
        elif judge:
            agreement = judge.agreement(draft)
        network.pretrained.tokenizer.backend_tokenizer.save(str(draft / TOKENIZER_FILE))
        write_text(draft / "requirements.txt", requirements())
        record = Export(
            model=described.model.model_copy(update={"name": public_name(saved.name)}),
            config=config,
            plugins=public_records(described.plugins, as_run=False),
            null_threshold=finish.null_threshold,
            confidence=finish.confidence and finish.confidence.model_copy(update={"by_set": {}}),
            int8=int8,
            max_positions=network.max_positions,
            padding_id=network.pretrained.tokenizer.pad_token_id or 0,
            logit_error=error,
            agreement=agreement,
            float_layers=float_layers,
            sha256=files_checksum(draft),
        )
        write_text(draft / "README.md", export_card(record))
        document = record.model_dump(mode="json")
        write_json(RunFolder(draft).export, document)
    return document | {"out": str(folder)}


def _long(examples: Sequence[Example]) -> Example:
    """A question on a passage that fills a window."""
    return replace(examples[0], context=" ".join(example.context for example in examples))
