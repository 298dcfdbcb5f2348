"""The step "load": the plugins and the weights that a task needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from debiasqa._data.documents import has_documents
from debiasqa._model.runtime import Runtime
from debiasqa._model.seeds import seeded
from debiasqa._plugins import registry
from debiasqa._plugins.specs import name_of
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.calibration import plan_tunings
from debiasqa._readers.extractive.model import LoadedTorchModel, TorchModel
from debiasqa._readers.model import LoadedModel, Model
from debiasqa._runner.task import Task
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import RunSettings
from debiasqa._util.errors import DebiasQAError


@contextmanager
def computing(runtime: Runtime, seed: int = 0) -> Iterator[None]:
    """Make the device current and seed the random generators. All of a command's steps run inside this."""
    with runtime.computing(), seeded(seed, runtime.device):
        yield


def load_stack(settings: RunSettings, defaults: Mapping[str, Any] | None = None) -> PluginStack:
    """Load the plugins of a run. `defaults`, by "plugin.option", stand in for the plugins' own."""
    options = registry.options_by_plugin(settings.options, settings.plugins)
    with seeded(settings.seed):
        stack = PluginStack(
            registry.load(spec, options[name_of(spec)], forms=settings.forms, defaults=defaults)
            for spec in settings.plugins
        )
        plan_tunings(stack)  # A tuning that cannot work is refused here, before any training.
    return stack


def load(model: Model, tasks: Sequence[Task], runtime: Runtime) -> LoadedModel:
    """Load a trained model of any kind, for tasks that differ only in their plugins."""
    for task in tasks:
        _check_measuring(task)
        _check_threshold(model, task)
    stacks = [task.stack for task in tasks]
    uncalibrated = [member for task in tasks for member in task.uncalibrated]
    loaded = model.load_for(tasks[0].settings, runtime, stacks, uncalibrated)
    measured_on = [task.inputs.train.examples if task.inputs.train else [] for task in tasks]
    loaded.announce_calls(stacks, measured_on, [selection.examples for selection in tasks[0].inputs.evals])
    return loaded


def load_to_train(model: TorchModel, task: Task, runtime: Runtime, folder: RunFolder) -> LoadedTorchModel:
    """Load the weights that a run starts from. The plugins of any run that made them are left behind."""
    assert isinstance(task.settings, RunSettings)
    _check_measuring(task)
    start = model.with_plugins(PluginStack())
    network = start.network(
        task.settings,
        runtime,
        [task.stack],
        trained=task.settings.preset == "adapt",  # Any other run may put a new span head on an encoder.
        uncalibrated=task.uncalibrated,
        allow_decoder=runtime.on_main(folder.manifest.exists),  # A run that has begun can always be finished.
    )
    for selection in task.inputs.evals:
        network.windower.check_questions(selection.examples)
    return LoadedTorchModel(start, network, task.settings)


def load_trained_elsewhere(
    model: TorchModel, task: Task, runtime: Runtime, starting_threshold: float | None
) -> LoadedTorchModel:
    """Load a model that the user's own loop has trained, as the step "train" would have left it."""
    _check_measuring(task)
    loaded = model.load_for(task.settings, runtime, [task.stack], task.uncalibrated)
    loaded.mark_as_trained(starting_threshold)
    return loaded


def _check_measuring(task: Task) -> None:
    """Refuse a plugin that must measure the model, if there are no documents to measure it on."""
    source = task.inputs.train
    can_measure = source is not None and has_documents(source.examples)
    if task.stack.unmeasured and not can_measure:
        raise DebiasQAError(
            f"Plugin '{task.stack.unmeasured[0].name}' must first measure the model on labelled questions "
            "with documents. Use `debiasqa evaluate --calibrate SRC --out DIR`, with `distractors` for "
            "single passages."
        )


def _check_threshold(model: Model, task: Task) -> None:
    """Refuse, before any plugin is calibrated, a saved threshold that the task would outdate and use."""
    uses_saved_threshold = not task.inputs.threshold and task.settings.null_threshold is None
    if uses_saved_threshold:
        model.check_threshold(task.stack, varied=bool(task.sweep or task.uncalibrated))
