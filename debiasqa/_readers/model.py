"""What `model=` can name, before and after it is loaded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from debiasqa._data.example import Example
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._readers.reader import Answer, Reader, Request
from debiasqa._store.settings import Settings, Use
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import warn_unused

S = TypeVar("S", bound=Settings)

DEFAULT_THRESHOLD = "default_threshold"
"""The key under which a copy or an export of a foreign checkpoint keeps its default threshold."""


class PostprocessedReader(NamedTuple):
    reader: Reader
    finish: Postprocessor = Postprocessor()

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        return finished_answers([self], examples, request)[0]


def finished_answers(
    models: Sequence[PostprocessedReader], examples: Sequence[Example], request: Request
) -> list[list[Answer]]:
    """For one model under several plugins, in one pass."""
    readers = [model.reader for model in models]
    if any(model.finish.confidence for model in models):
        request = request._replace(features=True)
    answers = readers[0].answer_each(readers, examples, request)
    return [list(map(model.finish, some)) for model, some in zip(models, answers, strict=True)]


class Model(ABC):
    """Opening one is quick, so that mistakes are found before any weights are read."""

    takes_plugins = False
    """Whether it takes those that work on logits."""
    scorer: str | None = None
    """What suits its answers better than the language's."""
    _called = "an extractive model"

    def __init__(self, name: str, config: Mapping[str, Any], plugins: Sequence[PluginRecord]) -> None:
        self.name, self._config = name, config
        self._records = {record.name: record for record in plugins}
        self.scorer = config.get("scorer") or self.scorer

    def inherited(self, kind: type[Settings]) -> dict[str, Any]:
        return {name: self._config[name] for name in kind.named(Use.INHERITED) if name in self._config}

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        """The given settings, over the model's own."""
        own_plugins = {"plugins": list(self._records) or None}  # So that "none" shows as the caller's choice.
        settings = kind.layered(self.inherited(kind), own_plugins, given, {"model": self.name})
        defaults = {name: kind.model_fields[name].default for name in self._unused(kind)}
        changed = {name: getattr(settings, name) != value for name, value in defaults.items()}
        warn_unused(changed, f"on {self._called}")
        return settings.model_copy(update=defaults)

    def _unused(self, kind: type[Settings]) -> Sequence[str]:
        """The settings that mean nothing to this kind of model."""
        return kind.for_chat_only()

    def _refuse_uncalibrated(self, plugins: Sequence[str]) -> None:
        if plugins:
            raise DebiasQAError(
                f"Plugin '{plugins[0]}' is not calibrated for this model with these options. "
                "Calibrate and save it first, with `debiasqa evaluate --calibrate SRC --out DIR`."
            )

    @abstractmethod
    def load(self, settings: Settings) -> PostprocessedReader: ...
