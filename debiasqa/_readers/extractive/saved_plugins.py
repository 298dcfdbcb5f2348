"""The plugins that a model was saved with, and whether those in use still match them."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from debiasqa._model.tensors import read_tensors
from debiasqa._plugins.record import PluginRecord
from debiasqa._plugins.registry import LoadedPlugin, load
from debiasqa._plugins.specs import name_of
from debiasqa._plugins.stack import PluginStack, restore
from debiasqa._store.identity import code_change
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")


class SavedPlugins:
    """The records and the state of a model's plugins. The state is read when it is first needed."""

    def __init__(self, model_name: str, records: Sequence[PluginRecord], state_file: Path | None) -> None:
        self._model_name = model_name
        self._state_file = state_file
        self.records = {record.name: record for record in records}
        self.fixed = {record.name: record for record in records if not record.role.is_inference}
        """The plugins that shaped training, and so are part of the model."""

    @classmethod
    def of_stack(cls, model_name: str, stack: PluginStack) -> Self:
        """Take the records and the state from plugins that are loaded."""
        saved = cls(model_name, stack.records(), None)
        saved.state = stack.saved_state()
        return saved

    @cached_property
    def state(self) -> dict[str, Tensor]:
        """Return the plugins' tensors, by "plugin/name"."""
        return read_tensors(self._state_file)[0] if self._state_file else {}

    def state_to_save(self, stack: PluginStack) -> dict[str, Tensor]:
        """Return the state of `stack`, and that of the training plugins, which may not be loaded."""
        prefixes = tuple(f"{name}/" for name in self.fixed)
        of_training = {key: tensor for key, tensor in self.state.items() if key.startswith(prefixes)}
        return of_training | stack.saved_state()

    def load(self, spec: str, options: Mapping[str, Any], folder: Path) -> LoadedPlugin:
        """Load a plugin with `options` over any that it was saved with in `folder`."""
        record = self.records.get(name_of(spec))
        if record is None:
            return load(spec, options)
        try:
            as_saved = load(spec, saved=record.options)
        except DebiasQAError as error:
            without = "pass `plugins='none'`" if record.role.is_inference else "load it with transformers"
            raise DebiasQAError(
                f"{folder} answers with plugin '{record.name}' from {record.package} "
                f"{record.version}, which does not load here. Install it or give its file in `plugins`, or "
                f"{without} to answer without it. ({error})"
            ) from error
        return load(spec, options, saved=record.options) if options else as_saved

    def restore(self, stack: PluginStack, uncalibrated: Sequence[LoadedPlugin]) -> None:
        """Give the plugins their saved state. The caller will calibrate `uncalibrated` afterwards."""
        for member in stack.members:
            if not self._has_state(member):
                continue
            if member in uncalibrated and not member.role.trains and self._code_changed(member):
                continue  # Other code made its state, which the new calibration replaces.
            self.check_code(member)
            restore(member, self.state)
            if change := code_change(self.records[member.name], member.record()):
                _log.warning("Since %s was saved, %s, so its answers may differ.", self._model_name, change)

    def lacks_calibration(self, member: LoadedPlugin) -> bool:
        """Tell whether a plugin asks for a calibration that is not saved."""
        request = member.calibration()
        if request is None:
            return False
        if not self._has_state(member):
            return True
        # One that calibrates on the evaluation's own questions needs no file to do so again.
        return request.source == "eval" and self._code_changed(member)

    def check_code(self, member: LoadedPlugin) -> None:
        """Refuse a plugin whose saved state, or the weights that it shaped, came from other code."""
        if not (self._has_state(member) and self._code_changed(member)):
            return
        if member.role.trains:
            remedy = "train again with `debiasqa run`"
        elif member.calibration() or any(key.startswith(f"{member.name}/") for key in self.state):
            remedy = "calibrate it again with `debiasqa evaluate MODEL --calibrate SRC --out DIR`"
        else:
            return
        record = self.records[member.name]
        raise DebiasQAError(
            f"Since {self._model_name} was saved, the code of plugin '{member.name}' changed, so what was "
            f"saved may not suit it. Restore {record.package} {record.version}, or {remedy}."
        )

    def match(self, stack: PluginStack) -> bool:
        """Tell whether `stack` has the saved inference plugins, with the same options and code."""
        saved = {name: record.options for name, record in self.records.items() if record.role.is_inference}
        if saved != {member.name: member.options for member in stack.inference}:
            return False
        return not any(self._code_changed(member) for member in stack.inference)

    def _has_state(self, member: LoadedPlugin) -> bool:
        """Tell whether the plugin was saved, and with the calibration that it asks for."""
        record = self.records.get(member.name)
        return record is not None and record.calibration == member.record().calibration

    def _code_changed(self, member: LoadedPlugin) -> bool:
        """Tell whether a third party's plugin is other code than was saved. Ours keep their method."""
        record = self.records.get(member.name)
        return record is not None and not record.is_bundled and record.code not in (None, member.code)
