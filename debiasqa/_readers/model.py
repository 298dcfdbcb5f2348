"""What `model=` can name, before and after it is loaded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from debiasqa._data.example import Example
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.finishing import Finish
from debiasqa._readers.reader import Answer, Reader, Request
from debiasqa._store.settings import Settings, Use

S = TypeVar("S", bound=Settings)


class LoadedModel(NamedTuple):
    reader: Reader
    finish: Finish = Finish()

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        return finished_answers([self], examples, request)[0]


def finished_answers(
    models: Sequence[LoadedModel], examples: Sequence[Example], request: Request
) -> list[list[Answer]]:
    """For one model under several plugins, in one pass."""
    readers = [model.reader for model in models]
    if any(model.finish.confidence_weights for model in models):
        request = request._replace(features=True)
    answers = readers[0].answer_each(readers, examples, request)
    return [list(map(model.finish, some)) for model, some in zip(models, answers, strict=True)]


class Model(ABC):
    """Opening one is quick, so that mistakes are found before any weights are read."""

    takes_plugins = False

    def __init__(self, name: str, config: Mapping[str, Any], plugins: Sequence[PluginRecord]) -> None:
        self.name, self._config = name, config
        self._records = {record.name: record for record in plugins}

    def inherited(self, kind: type[Settings]) -> dict[str, Any]:
        return {name: self._config[name] for name in kind.named(Use.INHERITED) if name in self._config}

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        """The given settings, over the model's own."""
        return kind.layered(
            self.inherited(kind), {"plugins": list(self._records)}, given, {"model": self.name}
        )

    @abstractmethod
    def load(self, settings: Settings) -> LoadedModel: ...
