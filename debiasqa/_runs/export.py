"""`export`: a trained model with its inference plugins, as ONNX."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError, explaining_file_errors
from debiasqa._files import atomic, output_path, write_json
from debiasqa._inference.onnx_reader import GRAPH_FILE
from debiasqa._inference.onnx_writer import quantize, write_graph
from debiasqa._inference.torch_reader import TorchReader
from debiasqa._modeling.batching import collate
from debiasqa._runs.exported import TOKENIZER_FILE, Export, files_checksum
from debiasqa._runs.identity import model_hash, public_name
from debiasqa._runs.result import Confidence, ModelRecord
from debiasqa._runs.saved import SavedModel
from debiasqa._runs.settings import Settings
from debiasqa._runs.trained import EXPORT_FILE, open_trained

_log = logging.getLogger("debiasqa")


@explaining_file_errors()
def export(
    model: Any, *, out: str | os.PathLike[str], int8: bool = False, tokenizer: Any = None, **settings: Any
) -> dict[str, Any]:
    """Write a trained model as ONNX, checked against the model itself. Returns what `export.json` holds.

    `out` then works as the model in `predict`, `evaluate`, `audit`, `Answerer` and `pipeline`. `settings`
    are the flags of `debiasqa export`, with underscores.
    """
    folder = output_path(out)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise DebiasQAError(f"{folder} is not empty. Choose a new folder as --out.")
    saved = open_trained(model, tokenizer)
    if not isinstance(saved, SavedModel):
        raise DebiasQAError(f"{saved.name} is an export already. Pass the model that it came from.")
    chosen = saved.settings(Settings, {**settings, "device": "cpu", "precision": "fp32", "compile": False})
    reader, [stack], threshold, weights = saved.serve(chosen)
    assert isinstance(reader, TorchReader)
    # Batches of several sizes and lengths, so that a graph which is fixed to one of them fails.
    windows = reader.windower.cut(sample(load("demo:test").examples, 12), warn=False)
    batches = [collate(windows, rows) for rows in np.split(np.argsort(windows.lengths)[:12], [3, 4, 8])]
    batches.append(collate(reader.windower.cut([_long(windows.examples)], warn=False), np.array([0])))

    _log.info("Exporting %s.", saved.name)
    with atomic(folder.resolve()) as draft:
        draft.mkdir()
        error = write_graph(reader, stack, batches, draft / GRAPH_FILE)
        if int8:
            error = quantize(reader, stack, batches, draft / GRAPH_FILE)
        reader.pretrained.tokenizer.backend_tokenizer.save(str(draft / TOKENIZER_FILE))
        document = Export(
            model=ModelRecord(
                name=public_name(saved.name),
                revision=reader.revision,
                architecture=reader.architecture,
                sha256=model_hash(saved.name),
            ),
            config=asdict(reader.windower.shape) | {"language": chosen.language},
            plugins=saved.records(stack),
            null_threshold=threshold,
            confidence=None if weights is None else Confidence(weights=weights),
            int8=int8,
            max_positions=reader.max_positions,
            padding_id=reader.pretrained.tokenizer.pad_token_id or 0,
            logit_error=error,
            sha256=files_checksum(draft),
        ).model_dump(mode="json")
        write_json(draft / EXPORT_FILE, document)
    return document | {"out": str(folder)}


def _long(examples: Sequence[Example]) -> Example:
    """A question on a passage that fills a window."""
    return replace(examples[0], context=" ".join(example.context for example in examples))
