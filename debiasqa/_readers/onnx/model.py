"""The folder that `export` writes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import DEFAULT_THRESHOLD, Model, PostprocessedReader, S
from debiasqa._readers.onnx.network import GRAPH_FILE, VIEWS_FILE, OnnxNetwork, sessions
from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import checksum
from debiasqa._util.validation import warn_unused
from debiasqa._windows.tokens import Tokens
from debiasqa._windows.windows import Windower, WindowShape

TOKENIZER_FILE = "tokenizer.json"
_TO_ANSWER = (
    "chardet",
    "click",
    "fastapi",
    "filelock",
    "lazy-loader",
    "numpy",
    "onnxruntime",
    "pydantic",
    "rich",
    "sentencex",
    "tokenizers",
    "uvicorn",
)


def requirements() -> str:
    """What answering and serving from an export need, in the ranges that debiasqa itself declares."""
    declared = (line.partition(";")[0].strip() for line in requires("debiasqa") or ())
    lines = sorted({line for line in declared if re.split(r"[^\w-]", line)[0] in _TO_ANSWER})
    return "\n".join([f"# Also install debiasqa {version('debiasqa')} or later, with --no-deps.", *lines, ""])


def files_checksum(folder: Path) -> str:
    return checksum([folder / TOKENIZER_FILE, *folder.glob(f"{GRAPH_FILE}*"), *folder.glob(VIEWS_FILE)])


class OnnxModel(Model):
    def __init__(self, name: str, folder: Path) -> None:
        self._folder, self._export = folder, RunFolder(folder).read_export()
        super().__init__(name, self._export.config, self._export.plugins)

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        settings = super().settings(kind, given)
        inside = {name for name, record in self._records.items() if record.role.is_inference}
        changed = settings.options or not inside <= set(settings.plugins) <= set(self._records)
        if changed or any(getattr(settings, key, None) for key in ("sweep", "calibrate", "fit_confidence")):
            raise DebiasQAError(
                f"{self.name} is an export, so its plugins, their options and its calibration are fixed. "
                "Change them on the model that it came from, and export that again."
            )
        if settings.device not in ("auto", "cpu"):
            raise DebiasQAError(f"{self.name} is an export, which runs on the CPU. Pass `device='cpu'`.")
        warn_unused({"precision": settings.precision != "auto", "compile": settings.compile}, "on an export")
        return settings.model_copy(update={"device": "cpu"})

    def load(self, settings: Settings) -> PostprocessedReader:
        export = self._export
        if files_checksum(self._folder) != export.sha256:
            raise DebiasQAError(f"The files in {self.name} are damaged. Copy or export it again.")
        tokens = Tokens(Tokenizer.from_file(str(self._folder / TOKENIZER_FILE)), export.padding_id)
        network = OnnxNetwork(
            windower=Windower(
                tokens, WindowShape.of(settings).fitted(export.max_positions, tokens.special_count)
            ),
            max_positions=export.max_positions,
            architecture=export.model.architecture,
            revision=export.model.revision,
            precision="int8" if export.int8 else "fp32",
            # onnxruntime is fastest so. And int8 scales a whole batch at once, which would make an answer
            # depend on its neighbours.
            batch_limit=1 if export.int8 else settings.micro_batch_size or 1,
            **sessions(self._folder),
        )
        default = export.config.get(DEFAULT_THRESHOLD)
        finish = Postprocessor(export.null_threshold, export.confidence, default_threshold=default)
        whole_words = getattr(settings, "whole_words", False)
        reader = ExtractiveReader(
            network, (), whole_words, self.name, export.plugins, language=settings.language
        )
        return PostprocessedReader(reader, finish.with_threshold(settings.null_threshold))
