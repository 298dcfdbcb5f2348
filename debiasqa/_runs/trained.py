"""What a model that is already trained offers, whatever holds it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from debiasqa._inference.reader import Reader
from debiasqa._runs.result import PluginRecord
from debiasqa._runs.settings import INHERITED, Settings

if TYPE_CHECKING:
    from debiasqa._plugins.registry import Loaded
    from debiasqa._plugins.stack import Stack
    from debiasqa._training.runtime import Runtime

S = TypeVar("S", bound=Settings)

EXPORT_FILE = "export.json"


class Serving(NamedTuple):
    """A model that is ready to answer."""

    reader: Reader
    stacks: Sequence[Stack]
    """One, or none for an export."""
    null_threshold: float | None
    confidence: list[float] | None


class TrainedModel(ABC):
    def __init__(self, name: str, config: Mapping[str, Any], records: Sequence[PluginRecord]) -> None:
        self.name = name
        self._records = {record.name: record for record in records}
        self._inherited = {key: config.get(key) for key in INHERITED} | {"plugins": list(self._records)}

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        """The given settings, over the model's own."""
        return kind.layered(
            {key: v for key, v in self._inherited.items() if key in kind.model_fields},
            given,
            {"model": self.name},
        )

    @abstractmethod
    def plugins(self, specs: Sequence[str], options: Mapping[str, Any], seed: int = 0) -> Stack: ...

    def uncalibrated(self, stack: Stack) -> list[Loaded]:
        """The plugins that ask for a calibration which is not saved, or to be tuned."""
        return []

    @abstractmethod
    def load(self, settings: Settings, runtime: Runtime, stacks: Sequence[Stack]) -> Reader:
        """Load the weights, set the plugins up, and give them their saved state."""

    @abstractmethod
    def serve(self, settings: Settings) -> Serving: ...

    def records(self, stack: Stack) -> list[PluginRecord]:
        return list(self._records.values())

    @abstractmethod
    def null_threshold(self, stack: Stack, warn: bool = True) -> float | None:
        """The saved threshold that suits `stack` best."""

    @abstractmethod
    def confidence(self, stack: Stack, null_threshold: float | None) -> list[float] | None:
        """The saved weights of confidence, if they were fitted for these plugins and this threshold."""


def open_trained(model: Any, tokenizer: Any = None) -> TrainedModel:
    """An export, which needs no torch, or else a run folder, a QA checkpoint or a loaded model."""
    if isinstance(model, str | os.PathLike):
        folder = Path(os.path.expanduser(model))  # noqa: PTH111 (pathlib raises on an unknown ~user)
        if (folder / EXPORT_FILE).exists():
            from debiasqa._runs.exported import ExportedModel

            return ExportedModel(os.fspath(model), folder)
    from debiasqa._runs.saved import SavedModel

    return SavedModel(model, tokenizer)
