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
"""The packages that answering and serving from an export need."""


def requirements() -> str:
    """Return the text of an export's requirements file, with the versions that debiasqa itself declares."""
    lines = set()
    for declared in requires("debiasqa") or ():
        requirement = declared.partition(";")[0].strip()  # Without the marker that names an extra.
        package = re.split(r"[^\w-]", requirement)[0]
        if package in _TO_ANSWER:
            lines.add(requirement)
    header = f"# Also install debiasqa {version('debiasqa')} or later, with --no-deps."
    return "\n".join([header, *sorted(lines)]) + "\n"


def files_checksum(folder: Path) -> str:
    """Return one checksum of all the files that decide an export's answers."""
    return checksum([folder / TOKENIZER_FILE, *folder.glob(f"{GRAPH_FILE}*"), *folder.glob(VIEWS_FILE)])


class OnnxModel(Model):
    """An export. Its plugins are part of its graph, and it runs on the CPU without torch."""

    def __init__(self, name: str, folder: Path) -> None:
        self._folder = folder
        self._export = RunFolder(folder).read_export()
        super().__init__(name, self._export.config, self._export.plugins)

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        settings = super().settings(kind, given)
        built_in = {name for name, record in self._records.items() if record.role.is_inference}
        has_own_plugins = built_in <= set(settings.plugins) <= set(self._records)
        recalibrates = any(getattr(settings, name, None) for name in ("sweep", "calibrate", "fit_confidence"))
        if settings.options or recalibrates or not has_own_plugins:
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
        shape = WindowShape.of(settings).fitted(export.max_positions, tokens.special_count)
        # onnxruntime is fastest with one window at a time. And int8 scales a whole batch at once, which would
        # make an answer depend on its neighbours.
        batch_limit = 1 if export.int8 else settings.micro_batch_size or 1
        network = OnnxNetwork(
            windower=Windower(tokens, shape),
            max_positions=export.max_positions,
            architecture=export.model.architecture,
            revision=export.model.revision,
            precision="int8" if export.int8 else "fp32",
            batch_limit=batch_limit,
            **sessions(self._folder),
        )
        default = export.config.get(DEFAULT_THRESHOLD)
        postprocessor = Postprocessor(export.null_threshold, export.confidence, default_threshold=default)
        whole_words = getattr(settings, "whole_words", False)
        reader = ExtractiveReader(
            network,
            (),
            whole_words,
            self.name,
            export.plugins,
            language=settings.language,
            split=settings.split,
            field_questions=settings.field_questions,
        )
        return PostprocessedReader(reader, postprocessor.with_threshold(settings.null_threshold))
