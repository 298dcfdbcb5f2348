"""Opening a trained model: a run folder with its plugins, or any Hugging Face QA checkpoint."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor

from debiasqa._errors import DebiasQAError
from debiasqa._modeling.pretrained import Pretrained, load_model
from debiasqa._modeling.tensors import read_tensors
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import Loaded, load, options_by_plugin
from debiasqa._plugins.stack import Stack, restore
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.identity import changes, of_code
from debiasqa._runs.record import plugin_record
from debiasqa._runs.result import PluginRecord, Result, read_result
from debiasqa._runs.settings import Settings
from debiasqa._training.seeds import seeded

S = TypeVar("S", bound=Settings)

_log = logging.getLogger("debiasqa")

_INHERITED = ("language", "max_length", "advance", "max_question", "max_answer")


class SavedModel:
    """Only inference plugins can be chosen anew: those that shaped training are part of the model."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._name = os.fspath(model)
        self._folder = RunFolder(Path(os.path.expanduser(model)))  # noqa: PTH111 (pathlib raises on ~nouser)
        self._result = _finished_run(self._folder)
        self._records = {record.name: record for record in self._result.plugins} if self._result else {}
        self._fixed = {name: record for name, record in self._records.items() if not record.role.is_inference}
        self._state = read_tensors(self._folder.plugin_state)[0] if self._result else {}

    def settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        """The given settings, over a run's own."""
        inherited = {name: self._result.config.get(name) for name in _INHERITED} if self._result else {}
        return kind.layered(inherited, {"plugins": list(self._records)}, given, {"model": self._name})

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
        """The plugins that ask for a calibration which is not saved, or to be tuned."""
        return [m for m in stack.members if m.tuning() or (m.calibration() and not self._has_state(m))]

    def load_weights(self) -> Pretrained:
        if not self._result:
            return load_model(self._name, trained=True)
        if self._result.weights_sha256 not in (None, self._folder.weights_checksum()):
            raise DebiasQAError(
                f"The weights in {self._folder.model} are damaged, or not those that the run saved. "
                "Restore them, or delete the run and repeat it."
            )
        return load_model(str(self._folder.model), trained=True)

    def restore(self, stack: Stack) -> None:
        """Give plugins that are set up their saved state."""
        for member in filter(self._has_state, stack.members):
            restore(member, self._state)
            if changed := changes(of_code(self._records[member.name]), of_code(plugin_record(member))):
                _log.warning(
                    "Since %s was saved, %s. Its saved state may no longer suit it.", self._name, changed[0]
                )

    def records(self, stack: Stack) -> list[PluginRecord]:
        return [*self._fixed.values(), *map(plugin_record, stack.inference)]

    def plugin_state(self, stack: Stack) -> dict[str, Tensor]:
        """The state to save again, which includes that of training plugins that were not loaded."""
        prefixes = tuple(f"{name}/" for name in self._fixed)
        return {k: v for k, v in self._state.items() if k.startswith(prefixes)} | stack.saved_state()

    def null_threshold(self, stack: Stack, warn: bool = True) -> float | None:
        """The saved threshold that suits `stack` best."""
        result = self._result
        if result is None or result.null_threshold is None:
            return None
        now = {member.name: member.options for member in stack.inference}
        if not now:
            return (result.without_inference_plugins or result).null_threshold
        if warn and now != {p.name: p.options for p in result.plugins if p.role.is_inference}:
            _log.warning(
                "The saved null threshold was chosen for other inference plugins or options. "
                "Choose a new one with `evaluate --calibrate HELD_OUT_FILE`."
            )
        return result.null_threshold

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
