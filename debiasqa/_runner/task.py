"""A task, and what each step makes of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from debiasqa._evaluation.analysis import Rows
from debiasqa._model.sweep import Variant
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.model import PostprocessedReader
from debiasqa._runner.inputs import Inputs
from debiasqa._store.result import DataRecord, ModelRecord, Outcome, Result, Training, Tuned
from debiasqa._store.settings import ScoringSettings
from debiasqa._store.spans import SetSpans


@dataclass(frozen=True)
class Task:
    """One result to produce: its settings, its questions and its plugins."""

    settings: ScoringSettings
    inputs: Inputs
    stack: PluginStack = field(default_factory=PluginStack)
    uncalibrated: Sequence[LoadedPlugin] = ()
    """The plugins that are to be calibrated, in place of any state that was saved for them."""
    sweep: Sequence[Variant] = ()

    @property
    def changes_model(self) -> bool:
        """Tell whether anything is trained, calibrated or fitted, so that there is a model to save."""
        return bool(self.inputs.train or self.inputs.confidence or self.uncalibrated)


@dataclass(frozen=True)
class Trained:
    """What a result records of the training."""

    training: Training
    data: DataRecord
    seconds: float
    starting_scores: Outcome | None = None
    """How the model scored before it was trained, if that was measured."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """The settings of a loop that is the user's own. None stands for one that is not known."""
    starting_model: ModelRecord | None = None
    """The model that such a loop began from."""


class ModelVariants(NamedTuple):
    """A model under one task's plugins, and the variants that it is compared with."""

    main: PostprocessedReader
    sweep: Sequence[tuple[str, Any, PostprocessedReader]] = ()
    """Each swept option and value, and the model with that value."""
    plain: PostprocessedReader | None = None
    """The model without its inference plugins, if it has any."""

    @property
    def models(self) -> list[PostprocessedReader]:
        """List them all: the main one, the sweep, and then the plain one."""
        models = [self.main]
        models += [model for _, _, model in self.sweep]
        if self.plain:
            models.append(self.plain)
        return models


class Calibrated(NamedTuple):
    """A task whose model is ready to be saved and evaluated."""

    task: Task
    variants: ModelVariants
    stack: PluginStack
    """The task's plugins, with the options that tuning chose."""
    tuned: Sequence[Tuned]
    seconds: float


class Evaluated(NamedTuple):
    """A task's result, and its answers by the name of each evaluation set."""

    result: Result
    spans: dict[str, SetSpans]
    rows: dict[str, Rows]
