"""A trained torch model: a run folder with its plugins, a Hugging Face QA checkpoint, or a loaded one."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from debiasqa._errors import DebiasQAError
from debiasqa._inference.torch_reader import TorchReader
from debiasqa._modeling.source import ModelSource
from debiasqa._modeling.tensors import read_tensors
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import Loaded, load, options_by_plugin
from debiasqa._plugins.stack import Stack, restore
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.identity import changes, of_code
from debiasqa._runs.record import plugin_record
from debiasqa._runs.result import PluginRecord, Result, read_result
from debiasqa._runs.settings import Settings
from debiasqa._runs.trained import Serving, TrainedModel
from debiasqa._training.runtime import Runtime
from debiasqa._training.seeds import seeded

_log = logging.getLogger("debiasqa")


class SavedModel(TrainedModel):
    """Only inference plugins can be chosen anew: those that shaped training are part of the model."""

    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        given = ModelSource(model, tokenizer)
        self._folder = _folder_of(given)
        self._result = result = _finished_run(self._folder)
        super().__init__(given.name, result.config if result else {}, result.plugins if result else [])
        self._given = given
        self._fixed = {name: record for name, record in self._records.items() if not record.role.is_inference}
        self._state = read_tensors(self._folder.plugin_state)[0] if result else {}

    def trained_with(self, stack: Stack) -> None:
        """Take on the plugins that shaped a loaded model's training, with their state."""
        own = [member for member in stack.members if member.role.trains]
        self._records = {member.name: plugin_record(member) for member in own}
        self._fixed = {name: record for name, record in self._records.items() if not record.role.is_inference}
        self._state = Stack(own).saved_state()

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any], seed: int = 0) -> Stack:
        """The inference plugins among `specs`, and the model's own plugins that act in prediction."""
        if stuck := [key for key in options if key.rpartition(".")[0] in self._fixed]:
            raise DebiasQAError(f"{stuck[0]} acts in training, so changing it takes a new `debiasqa run`.")
        by_name = {name_of(spec): spec for spec in specs}
        grouped = options_by_plugin(options, [spec for spec in specs if name_of(spec) not in self._fixed])
        needed = [by_name.get(name, name) for name, record in self._fixed.items() if record.role.predicts]
        with seeded(seed):
            members = [self._load(by_name[name], own) for name, own in grouped.items()]
            fixed = [self._load(spec, {}) for spec in needed]
        if idle := [member.name for member in members if not member.role.is_inference]:
            raise DebiasQAError(
                f"Plugin '{idle[0]}' acts in training, so it cannot change a trained model. "
                f"Use `debiasqa run --plugins {idle[0]}`."
            )
        return Stack(members + fixed)

    def uncalibrated(self, stack: Stack) -> list[Loaded]:
        return [m for m in stack.members if m.tuning() or (m.calibration() and not self._has_state(m))]

    def load(self, settings: Settings, runtime: Runtime, stacks: Sequence[Stack]) -> TorchReader:
        reader = TorchReader.of(
            _source(self._folder, self._result, self._given).load(trained=True),
            settings.window_shape,
            runtime,
            settings.micro_batch_size,
        )
        for stack in stacks:
            reader.attach(stack)
            for member in filter(self._has_state, stack.members):
                restore(member, self._state)
                if changed := changes(of_code(self._records[member.name]), of_code(plugin_record(member))):
                    _log.warning(
                        "Since %s was saved, %s. Its state may no longer suit it.", self.name, changed[0]
                    )
        return reader

    def serve(self, settings: Settings) -> Serving:
        stack = self.plugins(settings.plugins, settings.options)
        if pending := self.uncalibrated(stack):
            raise DebiasQAError(
                f"Plugin '{pending[0].name}' is not calibrated for this model with these options. "
                "Calibrate and save it first, with `debiasqa evaluate --calibrate SRC --out DIR`."
            )
        runtime = Runtime.start(settings.device, settings.precision, compiled=settings.compile, join=False)
        with seeded(0):
            reader = self.load(settings, runtime, [stack])
        threshold = self.null_threshold(stack) if settings.null_threshold is None else settings.null_threshold
        return Serving(reader, [stack], threshold, self.confidence(stack, threshold))

    def records(self, stack: Stack) -> list[PluginRecord]:
        return [*self._fixed.values(), *map(plugin_record, stack.inference)]

    def plugin_state(self, stack: Stack) -> dict[str, Tensor]:
        """The state to save again, which includes that of training plugins that were not loaded."""
        prefixes = tuple(f"{name}/" for name in self._fixed)
        return {k: v for k, v in self._state.items() if k.startswith(prefixes)} | stack.saved_state()

    def null_threshold(self, stack: Stack, warn: bool = True) -> float | None:
        result = self._result
        if result is None or result.null_threshold is None:
            return None
        if not stack.inference:
            return (result.without_inference_plugins or result).null_threshold
        if warn and not self._is_as_saved(stack):
            _log.warning(
                "The saved null threshold was chosen for other inference plugins or options. "
                "Choose a new one with `evaluate --calibrate HELD_OUT_FILE`."
            )
        return result.null_threshold

    def confidence(self, stack: Stack, null_threshold: float | None) -> list[float] | None:
        result = self._result
        if result is None or result.confidence is None:
            return None
        if self._is_as_saved(stack) and null_threshold == result.null_threshold:
            return result.confidence.weights
        _log.warning(
            "Confidence was fitted for other plugins, options or another null threshold, so there is none."
        )
        return None

    def _is_as_saved(self, stack: Stack) -> bool:
        saved = {name: record.options for name, record in self._records.items() if record.role.is_inference}
        return saved == {member.name: member.options for member in stack.inference}

    def _has_state(self, member: Loaded) -> bool:
        record = self._records.get(member.name)
        return record is not None and record.calibration == plugin_record(member).calibration

    def _load(self, spec: str, options: Mapping[str, Any]) -> Loaded:
        record = self._records.get(name_of(spec))
        if record is None:
            return load(spec, options)
        try:
            saved = load(spec, saved=record.options)
        except DebiasQAError as error:
            without = "pass --plugins none" if record.role.is_inference else f"open {self._folder.model}"
            raise DebiasQAError(
                f"{self._folder.path} answers with plugin '{record.name}' from {record.package} "
                f"{record.version}, which does not load here. Install it or give its file in --plugins, or "
                f"{without} to answer without it. ({error})"
            ) from error
        return load(spec, options, saved=record.options) if options else saved


class Start(NamedTuple):
    source: ModelSource
    run: Result | None
    """If the model is a run's."""


def starting_point(model: Any, tokenizer: Any = None) -> Start:
    """What to train from. A run folder stands for its model."""
    given = ModelSource(model, tokenizer)
    folder = _folder_of(given)
    result = _finished_run(folder)
    return Start(_source(folder, result, given), result)


def _folder_of(given: ModelSource) -> RunFolder:
    folder = RunFolder(Path(os.path.expanduser(given.name)))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    owner = RunFolder(folder.path.absolute().parent)
    if folder.path.name == owner.model.name and owner.result.exists():
        with suppress(DebiasQAError):
            if (result := read_result(owner.result)).null_threshold is not None:
                _log.warning(
                    'The run in %s can say "no answer", but its model folder alone cannot. Pass the run\'s '
                    "folder, or --null-threshold %.3f.",
                    *(owner.path, (result.without_inference_plugins or result).null_threshold),
                )
    return folder


def _source(folder: RunFolder, result: Result | None, given: ModelSource) -> ModelSource:
    if result is None:
        return given
    if result.weights_sha256 not in (None, folder.weights_checksum()):
        raise DebiasQAError(
            f"The weights in {folder.model} are damaged, or not those that the run saved. "
            "Restore them, or delete the run and repeat it."
        )
    return ModelSource(folder.model, given.tokenizer)


def _finished_run(folder: RunFolder) -> Result | None:
    if (folder.path / "config.json").exists():
        return None
    if folder.result.exists():
        result = read_result(folder.result)
        if not folder.model.is_dir():
            raise DebiasQAError(f"{folder.path} holds scores but no model. They are for {result.model.name}.")
        return result
    if folder.begun.exists():
        raise DebiasQAError(
            f"The run in {folder.path} is unfinished. Continue it with `debiasqa run --resume`."
        )
    return None
