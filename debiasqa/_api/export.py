"""`export`: a trained model with its inference plugins, as ONNX."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from debiasqa._api.keywords import ModelKeywords
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._files import atomic_folder, write_json
from debiasqa._readers.open import open_model
from debiasqa._readers.span.batching import collate
from debiasqa._readers.span.onnx.folder import TOKENIZER_FILE, files_checksum
from debiasqa._readers.span.onnx.network import GRAPH_FILE
from debiasqa._readers.span.onnx.writer import quantize, write_graph
from debiasqa._readers.span.pytorch.checkpoint import Checkpoint
from debiasqa._store.folder import RunFolder, output_path
from debiasqa._store.identity import public_name
from debiasqa._store.result import Export
from debiasqa._store.settings import Settings
from debiasqa._validation import public

_log = logging.getLogger("debiasqa")


@public
def export(
    model: Any,
    *,
    out: str | os.PathLike[str],
    int8: bool = False,
    tokenizer: Any = None,
    **settings: Unpack[ModelKeywords],
) -> dict[str, Any]:
    """Write a trained model as ONNX, checked against the model itself. Returns what `export.json` holds.

    `out` then works as the model in `predict`, `evaluate`, `audit`, `Answerer` and `pipeline`. `settings`
    are the flags of `debiasqa export`, with underscores.
    """
    folder = output_path(out)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise DebiasQAError(f"{folder} is not empty. Choose a new folder as `out`.")
    saved = open_model(model, tokenizer)
    if not isinstance(saved, Checkpoint):
        raise DebiasQAError(f"{saved.name} cannot be exported. Pass an extractive torch model.")
    resolved = saved.settings(Settings, {**settings, "device": "cpu", "precision": "fp32", "compile": False})
    stack, network = saved.ready(resolved)
    if ordering := [m.name for m in stack.having("orders") if m.hooks.keys() <= {"measure", "orders"}]:
        raise DebiasQAError(f"Plugin '{ordering[0]}' orders documents, which an export cannot. Leave it out.")
    finish, described = (
        saved.finish(stack, resolved.null_threshold),
        saved.reader(network, stack, resolved).describe(),
    )
    # Batches of several sizes and lengths, so that a graph which is fixed to one of them fails.
    windows = network.windower.cut(sample(load("demo:test").examples, 12), warn=False)
    batches = [collate(windows, rows) for rows in np.split(np.argsort(windows.lengths)[:12], [3, 4, 8])]
    batches.append(collate(network.windower.cut([_long(windows.examples)], warn=False), np.array([0])))

    _log.info("Exporting %s.", saved.name)
    with atomic_folder(folder.resolve()) as draft:
        error = write_graph(network, stack, batches, draft / GRAPH_FILE)
        if int8:
            error = quantize(network, stack, batches, draft / GRAPH_FILE)
        network.pretrained.tokenizer.backend_tokenizer.save(str(draft / TOKENIZER_FILE))
        document = Export(
            model=described.model.model_copy(update={"name": public_name(saved.name)}),
            config={**described.settings, "language": resolved.language},
            plugins=list(described.plugins),
            null_threshold=finish.null_threshold,
            confidence=finish.confidence and finish.confidence.model_copy(update={"by_set": {}}),
            int8=int8,
            max_positions=network.max_positions,
            padding_id=network.pretrained.tokenizer.pad_token_id or 0,
            logit_error=error,
            sha256=files_checksum(draft),
        ).model_dump(mode="json")
        write_json(RunFolder(draft).export, document)
    return document | {"out": str(folder)}


def _long(examples: Sequence[Example]) -> Example:
    """A question on a passage that fills a window."""
    return replace(examples[0], context=" ".join(example.context for example in examples))
