"""`export`: a trained model with its inference plugins, as ONNX."""

from __future__ import annotations

import logging
import os
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from debiasqa._api.export_card import export_card
from debiasqa._api.export_judge import Judge, quantize
from debiasqa._api.keywords import ModelKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._data.corpus import load
from debiasqa._data.memory import Data
from debiasqa._data.sampling import sample
from debiasqa._evaluation.scorers import choose_scorer
from debiasqa._evaluation.scripts import check_script
from debiasqa._plugins.stack import PluginStack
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
from debiasqa._windows.batching import Array, Batch, collate
from debiasqa._windows.windows import Windower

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
    """Write a trained model as ONNX, with its inference plugins inside, and check it against the model.

    The export is made on the CPU in fp32, whatever `device`, `precision` and `compile` say.

    Args:
        model: A run folder, a Hugging Face QA checkpoint or a loaded model.
        out: A new folder. It then works as the model in `predict`, `evaluate`, `audit`, `serve`, `Answerer`
            and `pipeline`.
        int8: Store and compute the encoder's weights in 8 bits.
        check: Labelled questions, by whose answers the export is judged. For int8 they are the demo's
            unless given, so a model that answers the demo poorly needs its own.
        max_eval: How many of those questions to ask.
        tokenizer: The tokenizer of a loaded model.
        **settings: The other flags of `debiasqa export`, with underscores.

    Returns:
        What the folder's `export.json` holds, and the folder's path as `out`.

    Example:
        ```python
        debiasqa.export("runs/mine", out="exports/mine", check="dev.json")
        answerer = debiasqa.Answerer("exports/mine")
        ```
    """
    folder = new_folder(out)
    saved = open_model(model, tokenizer)
    if not isinstance(saved, TorchModel):
        raise DebiasQAError(f"{saved.name} cannot be exported. Pass an extractive torch model.")
    if max_eval < 1:
        raise DebiasQAError(f"`max_eval` is {max_eval}. Ask for at least 1 question.")
    resolved = saved.settings(Settings, {**settings, "device": "cpu", "precision": "fp32", "compile": False})
    reading: dict[str, Any] = resolved.model_dump(include={"language", "split", "fields"})
    corpus = load("demo:test") if check is None else load(check, **reading)
    check_script(corpus.name, corpus.examples, resolved.language, saved.scorer)
    stack, network = saved.ready(resolved)
    _refuse_document_plugins(stack)
    postprocessor = saved.postprocessor(stack, network, resolved.null_threshold)
    reader = saved.reader(network, stack, resolved)
    described = reader.describe()
    config: dict[str, Any] = {**described.settings, **reading, "scorer": saved.scorer}
    if postprocessor.default_threshold is not None:
        config[DEFAULT_THRESHOLD] = postprocessor.default_threshold
    judge = None
    if int8 or check is not None:
        scorer = choose_scorer(resolved.language, saved.scorer)
        judge = Judge(reader, postprocessor, corpus.name, sample(corpus.examples, max_eval), scorer)
        if int8:
            judge.check_suited(is_demo=check is None)
    batches = _trial_batches(network.windower)

    _log.info("Exporting %s.", saved.name)
    with atomic_folder(folder.resolve()) as draft:
        graph = draft / GRAPH_FILE
        float_layers, agreement = 0, None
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
            null_threshold=postprocessor.null_threshold,
            confidence=postprocessor.confidence
            and postprocessor.confidence.model_copy(update={"by_set": {}}),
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


def _refuse_document_plugins(stack: PluginStack) -> None:
    """Stop at a plugin that does nothing but order documents, since the graph would hold none of it."""
    for plugin in stack.having("orders"):
        if plugin.hooks.keys() <= {"measure", "orders"}:
            raise DebiasQAError(
                f"Plugin '{plugin.name}' orders documents, which an export cannot. Leave it out."
            )


def _trial_batches(windower: Windower) -> list[Batch[Array]]:
    """Return batches of several sizes and lengths, so that a graph which is fixed to one of them fails.

    The last batch is one full window.
    """
    windows = windower.cut(sample(load("demo:test").examples, 12), warn=False)
    shortest_first = np.argsort(windows.lengths)[:12]
    batches = [collate(windows, rows) for rows in np.split(shortest_first, [3, 4, 8])]
    long_passage = " ".join(example.context for example in windows.examples)
    long_windows = windower.cut([replace(windows.examples[0], context=long_passage)], warn=False)
    batches.append(collate(long_windows, np.array([0])))
    return batches
