"""Telling the kinds of model apart. Each imports only the libraries that it needs."""

from __future__ import annotations

import os
from collections.abc import MutableMapping
from typing import Any

from debiasqa._readers.chat.model import ChatModel
from debiasqa._readers.function import FunctionModel
from debiasqa._readers.model import Model
from debiasqa._store.folder import RunFolder
from debiasqa._store.published import published_on_hub
from debiasqa._store.settings import CHAT_PREFIX
from debiasqa._util.hub import Loading
from debiasqa._util.validation import warn_unused


def open_model(
    model: Any,
    tokenizer: Any = None,
    answers: MutableMapping[str, str] | None = None,
    loading: Loading | None = None,
) -> Model:
    """Open a function, a language model, an export, a run folder, a QA checkpoint or a loaded model."""
    if callable(model) and not hasattr(model, "base_model"):  # A transformers model is callable too.
        warn_unused({"tokenizer": tokenizer is not None}, "on a function")
        return FunctionModel(model, answers)
    warn_unused({"answers": answers is not None}, "unless the model is a function")
    if isinstance(model, str) and model.startswith(CHAT_PREFIX):
        return ChatModel(model)
    if isinstance(model, str | os.PathLike):
        folder = RunFolder.at(model)
        if folder.export.exists():
            from debiasqa._readers.onnx.model import OnnxModel

            return OnnxModel(os.fspath(model), folder.path)
        has_weights = folder.model.exists() or (folder.path / "config.json").exists()
        if folder.result.exists() and not has_weights:  # A language model's folder holds only a result.
            result = folder.read_result()
            if result.model.architecture == ChatModel.kind:
                return ChatModel(result.model.name, result)
    from debiasqa._readers.extractive.model import TorchModel

    published = None
    if isinstance(model, str):
        published = published_on_hub(model, loading.access if loading else {})
    return TorchModel(model, tokenizer, loading, published)
