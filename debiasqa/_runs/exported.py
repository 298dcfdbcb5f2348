"""The folder that `export` writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic
from tokenizers import Tokenizer

from debiasqa._errors import DebiasQAError
from debiasqa._files import checksum
from debiasqa._inference.onnx_reader import GRAPH_FILE, VIEWS_FILE, OnnxReader, open_session
from debiasqa._modeling.tokens import Tokens
from debiasqa._modeling.windows import Windower
from debiasqa._runs.result import FORMAT_VERSION, Confidence, ModelRecord, PluginRecord, read_record
from debiasqa._runs.settings import Settings
from debiasqa._runs.trained import EXPORT_FILE, S, Serving, TrainedModel
from debiasqa._validation import warn_unused

if TYPE_CHECKING:
    from debiasqa._plugins.stack import Stack
    from debiasqa._training.runtime import Runtime

TOKENIZER_FILE = "tokenizer.json"


class Export(pydantic.BaseModel):
    """What `export.json` holds."""

    format_version: int = FORMAT_VERSION
    model: ModelRecord
    config: dict[str, Any]
    plugins: list[PluginRecord]
    null_threshold: float | None
    confidence: Confidence | None
    int8: bool
    max_positions: int
    padding_id: int
    logit_error: float
    """Against the source model on the demo's questions, as a share of the logits' spread."""
    sha256: str


def files_checksum(folder: Path) -> str:
    return checksum([folder / TOKENIZER_FILE, *folder.glob(f"{GRAPH_FILE}*"), *folder.glob(VIEWS_FILE)])


class ExportedModel(TrainedModel):
    def __init__(self, name: str, folder: Path) -> None:
        self._folder, self._export = folder, read_record(folder / EXPORT_FILE, Export)
        super().__init__(name, self._export.config, self._export.plugins)

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        chosen = super().settings(kind, given)
        inside = {name for name, record in self._records.items() if record.role.is_inference}
        changed = chosen.options or not inside <= set(chosen.plugins) <= set(self._records)
        if changed or any(getattr(chosen, key, None) for key in ("sweep", "calibrate", "fit_confidence")):
            raise DebiasQAError(
                f"{self.name} is an export, so its plugins, their options and its calibration are fixed. "
                "Change them on the model that it came from, and export that again."
            )
        if chosen.device not in ("auto", "cpu"):
            raise DebiasQAError(f"{self.name} is an export, which runs on the CPU. Pass --device cpu.")
        warn_unused({"--precision": chosen.precision != "auto", "--compile": chosen.compile}, "on an export")
        return chosen.model_copy(update={"device": "cpu"})

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any], seed: int = 0) -> Stack:
        from debiasqa._plugins.stack import Stack

        return Stack()

    def load(
        self, settings: Settings, runtime: Runtime | None = None, stacks: Sequence[Stack] = ()
    ) -> OnnxReader:
        export = self._export
        if files_checksum(self._folder) != export.sha256:
            raise DebiasQAError(f"The files in {self.name} are damaged. Copy or export it again.")
        tokens = Tokens(Tokenizer.from_file(str(self._folder / TOKENIZER_FILE)), export.padding_id)
        return OnnxReader(
            windower=Windower(
                tokens, settings.window_shape.fitted(export.max_positions, tokens.special_count)
            ),
            max_positions=export.max_positions,
            architecture=export.model.architecture,
            revision=export.model.revision,
            precision="int8" if export.int8 else "fp32",
            # int8 scales a whole batch at once, which would make an answer depend on its neighbours.
            batch_limit=1 if export.int8 else settings.micro_batch_size,
            session=open_session(self._folder / GRAPH_FILE),
            views_session=open_session(views) if (views := self._folder / VIEWS_FILE).exists() else None,
        )

    def serve(self, settings: Settings) -> Serving:
        threshold = (
            self._export.null_threshold if settings.null_threshold is None else settings.null_threshold
        )
        return Serving(self.load(settings), (), threshold, self.confidence(None, threshold))

    def null_threshold(self, stack: Stack, warn: bool = True) -> float | None:
        return self._export.null_threshold

    def confidence(self, stack: Stack | None, null_threshold: float | None) -> list[float] | None:
        fitted = self._export.confidence
        return fitted.weights if fitted and null_threshold == self._export.null_threshold else None
