"""Opening a trained model: a run folder with its plugins, or any Hugging Face QA checkpoint."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from torch import Tensor

from debiasqa._errors import DebiasQAError
from debiasqa._inference.reader import System
from debiasqa._modeling.pretrained import load_pretrained
from debiasqa._modeling.tensors import read_tensors
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import Loaded, load, options_by_plugin
from debiasqa._plugins.stack import Stack, restore
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.record import plugin_record
from debiasqa._runs.result import PluginRecord, Result, read_result
from debiasqa._runs.settings import Settings
from debiasqa._training.runtime import Runtime

S = TypeVar("S", bound=Settings)

_log = logging.getLogger("debiasqa")

_INHERITED = ("language", "max_length", "advance", "max_question", "max_answer")


class SavedModel(Generic[S]):
    """`plugins` chooses among inference plugins only: those that shaped training are part of the model."""

    def __init__(self, model: str | os.PathLike[str], kind: type[S], given: Mapping[str, Any]) -> None:
        self._folder = RunFolder(Path(model))
        self._result = _finished_run(self._folder)
        self._records = {record.name: record for record in self._result.plugins} if self._result else {}
        self._state = read_tensors(self._folder.plugin_state)[0] if self._result else {}
        inherited = {name: self._result.config.get(name) for name in _INHERITED} if self._result else {}
        self.settings = kind.layered(inherited, {"plugins": list(self._records)}, given, {"model": model})
        self._specs = {name_of(spec): spec for spec in self.settings.plugins}

        self._trained_with = [record for record in self._records.values() if "inference" not in record.hooks]
        fixed = {record.name for record in self._trained_with}
        chosen = [spec for spec in self.settings.plugins if name_of(spec) not in fixed]
        if stuck := [key for key in self.settings.options if key.rpartition(".")[0] in fixed]:
            raise DebiasQAError(f"{stuck[0]} acts in training, so changing it takes a new `debiasqa run`.")
        options = options_by_plugin(self.settings.options, chosen)
        members = [self._load(name, options[name]) for name in options]
        if idle := [member.name for member in members if "inference" not in member.hooks]:
            raise DebiasQAError(
                f"Plugin '{idle[0]}' acts in training, so it cannot change a trained model. "
                f"Use `debiasqa run --plugins {idle[0]}`."
            )
        self.stack = Stack(
            members + [self._load(r.name, {}) for r in self._trained_with if "embed" in r.hooks]
        )

    def uncalibrated(self) -> list[Loaded]:
        """The plugins that ask for a calibration which is not saved, or to be tuned."""
        return [
            m
            for m in self.stack.members
            if m.plugin.tuning() or (m.plugin.calibration() and not self._has_state(m))
        ]

    def open(self, runtime: Runtime) -> System:
        source = str(self._folder.model) if self._result else self.settings.model
        system = System(load_pretrained(source, trained=True), self.stack, self.settings, runtime)
        for member in filter(self._has_state, self.stack.members):
            restore(member, self._state)
        return system

    def records(self) -> list[PluginRecord]:
        return self._trained_with + [plugin_record(member) for member in self.stack.having("inference")]

    def plugin_state(self) -> dict[str, Tensor]:
        """The state to save again, which includes that of training plugins that were not loaded."""
        prefixes = tuple(f"{record.name}/" for record in self._trained_with)
        return {k: v for k, v in self._state.items() if k.startswith(prefixes)} | self.stack.saved_state()

    def null_threshold(self, stack: Stack) -> float | None:
        """The saved threshold that suits `stack` best."""
        result = self._result
        if result is None or result.null_threshold is None:
            return None
        now = {member.name: member.options for member in stack.having("inference")}
        if not now:
            return (result.without_inference_plugins or result).null_threshold
        if stack is self.stack and now != {
            p.name: p.options for p in result.plugins if "inference" in p.hooks
        }:
            _log.warning(
                "The saved null threshold was chosen for other inference plugins or options. "
                "Choose a new one with `evaluate --calibrate HELD_OUT_FILE`."
            )
        return result.null_threshold

    def _has_state(self, member: Loaded) -> bool:
        record = self._records.get(member.name)
        return record is not None and record.calibration == plugin_record(member).calibration

    def _load(self, name: str, options: Mapping[str, Any]) -> Loaded:
        record, spec = self._records.get(name), self._specs.get(name, name)
        if record is None:
            return load(spec, options)
        try:
            saved = load(spec, saved=record.options)
        except DebiasQAError as error:
            without = "pass --plugins none" if "inference" in record.hooks else f"open {self._folder.model}"
            raise DebiasQAError(
                f"{self._folder.path} answers with plugin '{name}' from {record.package} {record.version}, "
                f"which does not load here. Install it or give its file in --plugins, or {without} to "
                f"answer without it. ({error})"
            ) from error
        return load(spec, options, saved=record.options) if options else saved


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
