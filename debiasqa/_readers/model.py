"""What `model=` can name: a `Model` before it is loaded, and a `LoadedModel` afterwards."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from debiasqa._data.example import Example
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._readers.reader import Answer, Reader, Request
from debiasqa._store.folder import RunFolder
from debiasqa._store.result import Tuned
from debiasqa._store.settings import Settings, Use
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import warn_unused

if TYPE_CHECKING:  # These import torch, which an export and a language model answer without.
    from debiasqa._model.runtime import Runtime
    from debiasqa._model.sweep import Variant
    from debiasqa._plugins.registry import LoadedPlugin
    from debiasqa._plugins.stack import PluginStack

S = TypeVar("S", bound=Settings)

DEFAULT_THRESHOLD = "default_threshold"
"""The key under which a copy or an export of a foreign checkpoint keeps its default threshold."""


class PostprocessedReader(NamedTuple):
    """A reader, and the null threshold and the confidence that are applied to its answers."""

    reader: Reader
    postprocessor: Postprocessor = Postprocessor()

    def answer(self, examples: Sequence[Example], request: Request) -> list[Answer]:
        """Answer the examples, in order."""
        return postprocessed_answers([self], examples, request)[0]


def postprocessed_answers(
    models: Sequence[PostprocessedReader], examples: Sequence[Example], request: Request
) -> list[list[Answer]]:
    """Answer with one model under several sets of plugins, in one pass. Return the answers of each."""
    if any(model.postprocessor.confidence for model in models):
        request = request._replace(features=True)
    readers = [model.reader for model in models]
    by_model = readers[0].answer_each(readers, examples, request)
    return [
        [model.postprocessor(answer) for answer in answers]
        for model, answers in zip(models, by_model, strict=True)
    ]


class Model(ABC):
    """A model that is named but not loaded. Opening one is quick, so mistakes are found before any long work.

    The methods that are not abstract suit a model whose plugins cannot be changed, such as an export.
    """

    takes_plugins = False
    """Whether it takes the plugins that work on logits."""
    scorer: str | None = None
    """The scorer that suits its answers better than the language's own."""
    _called = "an extractive model"
    """How messages refer to this kind of model."""

    def __init__(self, name: str, config: Mapping[str, Any], plugins: Sequence[PluginRecord]) -> None:
        self.name = name
        self._config = config
        self._records = {record.name: record for record in plugins}
        self.scorer = config.get("scorer") or self.scorer

    def inherited(self, kind: type[Settings]) -> dict[str, Any]:
        """Return the settings that the model brings along from where it was saved."""
        return {name: self._config[name] for name in kind.named(Use.INHERITED) if name in self._config}

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        """Lay the given settings over the model's own. Reset, with a warning, any that it cannot use."""
        own_plugins = {"plugins": list(self._records) or None}  # So that "none" shows as the caller's choice.
        settings = kind.layered(self.inherited(kind), own_plugins, given, {"model": self.name})
        settings = settings.with_saved_split(self._config)
        defaults = {name: kind.model_fields[name].default for name in self._unused(kind)}
        changed = {name: getattr(settings, name) != value for name, value in defaults.items()}
        warn_unused(changed, f"on {self._called}")
        return settings.model_copy(update=defaults)

    @abstractmethod
    def load(self, settings: Settings) -> PostprocessedReader:
        """Load the model to answer as it was saved."""

    def load_for(
        self,
        settings: Settings,
        runtime: Runtime,
        stacks: Sequence[PluginStack],
        uncalibrated: Sequence[LoadedPlugin],
    ) -> LoadedModel:
        """Load the model for the runner, which will calibrate `uncalibrated` and score each stack."""
        return _FixedModel(self.load(settings))

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any]) -> PluginStack:
        """Load the plugins that the model is to answer with."""
        from debiasqa._plugins.stack import PluginStack

        return PluginStack()

    def uncalibrated(self, stack: PluginStack) -> list[LoadedPlugin]:
        """List the plugins that must be calibrated or tuned before the model can answer."""
        return []

    def check_threshold(self, stack: PluginStack, *, varied: bool = False) -> None:
        """Refuse a saved null threshold that does not suit `stack`. `varied` says that it will change."""
        return

    def _unused(self, kind: type[Settings]) -> Sequence[str]:
        """Name the settings that mean nothing to this kind of model."""
        return kind.for_chat_only()

    def _refuse_uncalibrated(self, plugins: Sequence[str]) -> None:
        if plugins:
            raise DebiasQAError(
                f"Plugin '{plugins[0]}' is not calibrated for this model with these options. "
                "Calibrate and save it first, with `debiasqa evaluate --calibrate SRC --out DIR`."
            )


class LoadedModel(ABC):
    """All that the runner's steps ask of a model, whatever its kind.

    The methods that are not abstract suit a model that has nothing to calibrate and no weights to save.
    """

    default_threshold: float | None = None
    """The null threshold that a foreign checkpoint answers with, since nobody saved one for it."""
    starting_threshold: float | None = None
    """After training, the default threshold that the model began with. A given or chosen one wins over it."""
    is_saved_by_its_result = False
    """Whether a folder with nothing but a result can be opened as this model."""

    @abstractmethod
    def with_stack(self, stack: PluginStack) -> PostprocessedReader:
        """Return the model under these plugins, with the saved null threshold that suits them best."""

    def as_saved(self, stack: PluginStack, *, keeps_confidence: bool) -> PostprocessedReader:
        """Return the model under these plugins, with the saved postprocessing that holds for them."""
        return self.with_stack(stack)

    def without_inference(self, stack: PluginStack) -> PostprocessedReader | None:
        """Return the model without the inference plugins of `stack`, or None if there are none."""
        return None

    def swept(self, stack: PluginStack, sweep: Sequence[Variant]) -> list[PostprocessedReader]:
        """Return the model under each variant of `stack`."""
        return []

    def calibrate_plugins(
        self,
        stack: PluginStack,
        members: Sequence[LoadedPlugin],
        sources: Mapping[str, Sequence[Example]],
        scorer: str,
    ) -> tuple[PluginStack, list[Tuned]]:
        """Calibrate `members`, and tune the plugins that ask for it. Return the new stack and the choices."""
        return stack, []

    def announce_calls(
        self,
        stacks: Sequence[PluginStack],
        measured_on: Sequence[Sequence[Example]],
        evals: Sequence[Sequence[Example]],
    ) -> None:
        """Say how many paid calls it takes to measure each stack on its examples, and to score them all."""
        return

    def save(self, folder: RunFolder, stack: PluginStack, missing_parts: Sequence[str]) -> None:
        """Write the weights and the plugins' state. `missing_parts` is what the weights alone would lack."""
        return


class _FixedModel(LoadedModel):
    """A model whose plugins are built in, so that it answers in one way only."""

    def __init__(self, model: PostprocessedReader) -> None:
        self._model = model

    def with_stack(self, stack: PluginStack) -> PostprocessedReader:
        return self._model
