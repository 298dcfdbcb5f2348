"""A torch model: a run folder with its plugins, a Hugging Face checkpoint, or a loaded one."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from torch import Tensor

from debiasqa._model.loading import PretrainedLoader
from debiasqa._model.network import TorchNetwork
from debiasqa._model.runtime import Runtime
from debiasqa._model.seeds import seeded
from debiasqa._model.tensors import read_tensors
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.record import PluginRecord
from debiasqa._plugins.registry import LoadedPlugin, load, options_by_plugin
from debiasqa._plugins.stack import PluginStack, restore
from debiasqa._readers.extractive.bare import had_threshold, needs_of, refuse_if_lacking
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import DEFAULT_THRESHOLD, Model, PostprocessedReader
from debiasqa._readers.postprocessor import NEUTRAL_THRESHOLD, Postprocessor, holds_for_any_plugins
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import changes, of_code
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.hub import Loading
from debiasqa._windows.windows import WindowShape

_log = logging.getLogger("debiasqa")


class TorchModel(Model):
    """Only inference plugins can be chosen anew: those that shaped training are part of the model."""

    takes_plugins = True

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        loading: Loading | None = None,
        folder: RunFolder | None = None,
    ) -> None:
        """`folder` is where the files of a published model on the Hub were put."""
        self._given = PretrainedLoader(model, tokenizer, loading or Loading())
        self._folder = folder or RunFolder.at(self._given.name)
        self.result = result = self._folder.result_of_model()
        """None unless it is a run's."""
        super().__init__(self._given.name, result.config if result else {}, result.plugins if result else [])
        self._is_bare = result is None
        self._is_from_run = result is not None
        """Unlike `result`, it outlasts `with_plugins`."""

    @cached_property
    def source(self) -> PretrainedLoader:
        if self.result is None:
            return self._given
        self._folder.check_model(self.result)
        return (
            self._given if self._folder.published.exists() else replace(self._given, model=self._folder.model)
        )

    def with_plugins(self, stack: PluginStack) -> Self:
        """The same weights, with the plugins of `stack` that shaped training in place of any run's."""
        other, trained = (
            copy.copy(self),
            PluginStack(member for member in stack.members if member.role.trains),
        )
        other.source, other.result, other._state = self.source, None, trained.saved_state()
        other._is_bare = False
        other._records = {record.name: record for record in trained.records()}
        return other

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any], seed: int = 0) -> PluginStack:
        """The inference plugins among `specs`, and the model's own plugins that act in prediction."""
        if stuck := [key for key in options if key.rpartition(".")[0] in self._fixed]:
            raise DebiasQAError(f"{stuck[0]} acts in training, so changing it takes a new `debiasqa run`.")
        by_name = {name_of(spec): spec for spec in specs}
        grouped = options_by_plugin(options, [spec for spec in specs if name_of(spec) not in self._fixed])
        needed = [by_name.get(name, name) for name, record in self._fixed.items() if record.role.predicts]
        with seeded(seed):
            members = [self._load_plugin(by_name[name], values) for name, values in grouped.items()]
            fixed = [self._load_plugin(spec, {}) for spec in needed]
        if idle := [member.name for member in members if not member.role.is_inference]:
            raise DebiasQAError(
                f"Plugin '{idle[0]}' acts in training, so it cannot change a trained model. "
                f"Use `debiasqa run --plugins {idle[0]}`."
            )
        return PluginStack(members + fixed)

    def uncalibrated(self, stack: PluginStack) -> list[LoadedPlugin]:
        """The plugins that ask for a calibration which is not saved, or to be tuned."""
        return [member for member in stack.members if member.tuning() or self._lacks_calibration(member)]

    def network(
        self,
        settings: Settings,
        runtime: Runtime,
        stacks: Sequence[PluginStack],
        *,
        trained: bool = True,
        anew: Sequence[LoadedPlugin] = (),
    ) -> TorchNetwork:
        """Load the weights, set the plugins up, and give them their saved state.

        `anew` are the plugins that the caller will calibrate.
        """
        network = TorchNetwork.of(
            self.source.load(trained=trained), WindowShape.of(settings), runtime, settings.micro_batch_size
        )
        if trained and self._is_bare:
            refuse_if_lacking(self.name, needs_of(network.pretrained, self._folder) or [], settings)
        for stack in stacks:
            network.attach(stack)
            for member in filter(self._has_state, stack.members):
                if member in anew and not member.role.trains and self._code_changed(member):
                    continue
                self._check_code(member)
                restore(member, self._state)
                if changed := changes(of_code(self._records[member.name]), of_code(member.record())):
                    _log.warning("Since %s was saved, %s, so its answers may differ.", self.name, changed[0])
        return network

    def load(self, settings: Settings) -> PostprocessedReader:
        stack, network = self.ready(settings)
        finish = self.finish(stack, network, settings.null_threshold)
        return PostprocessedReader(self.reader(network.for_answering(), stack, settings), finish)

    def ready(self, settings: Settings) -> tuple[PluginStack, TorchNetwork]:
        """The plugins and the network of a model that has nothing left to calibrate."""
        stack = self.plugins(settings.plugins, settings.options)
        for member in stack.members:
            self._check_code(member)
        self._refuse_uncalibrated([member.name for member in (*self.uncalibrated(stack), *stack.unmeasured)])
        runtime = Runtime.start(settings.device, settings.precision, compiled=settings.compile, join=False)
        with seeded(0):
            return stack, self.network(settings, runtime, [stack])

    def reader(
        self, network: TorchNetwork, stack: PluginStack, settings: Settings, cache: bool = False
    ) -> ExtractiveReader:
        added = [record for record in stack.records() if record.name not in self._fixed]
        whole_words = getattr(settings, "whole_words", False)
        plugins = [*self._fixed.values(), *added]
        return ExtractiveReader(network, [stack], whole_words, self.name, plugins, cache, settings.language)

    def plugin_state(self, stack: PluginStack) -> dict[str, Tensor]:
        """The state to save again, which includes that of training plugins that were not loaded."""
        prefixes = tuple(f"{name}/" for name in self._fixed)
        return {k: v for k, v in self._state.items() if k.startswith(prefixes)} | stack.saved_state()

    def null_threshold(self, stack: PluginStack) -> float | None:
        """The saved threshold that suits `stack` best."""
        if self.result is None or self.result.null_threshold is None:
            return None
        return (self.result if stack.inference else self.result.plain).null_threshold

    def default_threshold(self, network: TorchNetwork) -> float | None:
        """Give the threshold of a trained model that has no saved one, but may be able to say "no answer".

        That is a foreign checkpoint, a saved copy of one, or a run's model that has lost its threshold.
        """
        if self._is_from_run:
            return self._config.get(DEFAULT_THRESHOLD)
        needed = needs_of(network.pretrained, self._folder)
        may_abstain = network.pretrained.trained and (needed is None or had_threshold(needed))
        return NEUTRAL_THRESHOLD if may_abstain else None

    def check_threshold(self, stack: PluginStack, *, varied: bool = False) -> None:
        """Refuse a saved threshold that was not chosen for `stack`. `varied` says that it will change."""
        if not stack.inference or holds_for_any_plugins(self.null_threshold(stack)):
            return
        if varied or not self._is_as_saved(stack):
            raise DebiasQAError(
                f"The null threshold of {self.name} was chosen for other inference plugins, options or "
                "calibration. Pass `null_threshold`, or choose a new one on held-out questions, some of them "
                "unanswerable: `debiasqa evaluate MODEL --calibrate SRC --out DIR`."
            )

    def finish(
        self,
        stack: PluginStack,
        network: TorchNetwork,
        null_threshold: float | None,
        *,
        confidence: bool = True,
    ) -> Postprocessor:
        """Give as much of the saved finish as holds for `stack`, and for any given threshold."""
        if null_threshold is None:
            self.check_threshold(stack)
        fitted = self.result.confidence if confidence and self.result else None
        if fitted and not self._is_as_saved(stack):
            _log.warning("Confidence was fitted for other plugins or options, so there is none.")
            fitted = None
        saved = Postprocessor(
            self.null_threshold(stack), fitted, default_threshold=self.default_threshold(network)
        )
        return saved.with_threshold(null_threshold)

    @property
    def _fixed(self) -> dict[str, PluginRecord]:
        return {name: record for name, record in self._records.items() if not record.role.is_inference}

    @cached_property
    def _state(self) -> dict[str, Tensor]:
        return read_tensors(self._folder.plugin_state)[0] if self.result else {}

    def _has_state(self, member: LoadedPlugin) -> bool:
        record = self._records.get(member.name)
        return record is not None and record.calibration == member.record().calibration

    def _lacks_calibration(self, member: LoadedPlugin) -> bool:
        request = member.calibration()
        if request is None:
            return False
        # One that calibrates on the evaluation's own questions needs no file to do so again.
        return not self._has_state(member) or (request.source == "eval" and self._code_changed(member))

    def _code_changed(self, member: LoadedPlugin) -> bool:
        """Tell whether a third party's plugin is other code than was saved. Ours keep their method."""
        record = self._records.get(member.name)
        return record is not None and not record.is_bundled and record.code not in (None, member.code)

    def _check_code(self, member: LoadedPlugin) -> None:
        """Refuse a plugin whose saved state, or the weights that it shaped, came from other code."""
        if not (self._has_state(member) and self._code_changed(member)):
            return
        if member.role.trains:
            remedy = "train again with `debiasqa run`"
        elif member.calibration() or any(key.startswith(f"{member.name}/") for key in self._state):
            remedy = "calibrate it again with `debiasqa evaluate MODEL --calibrate SRC --out DIR`"
        else:
            return
        record = self._records[member.name]
        raise DebiasQAError(
            f"Since {self.name} was saved, the code of plugin '{member.name}' changed, so what was saved "
            f"may not suit it. Restore {record.package} {record.version}, or {remedy}."
        )

    def _is_as_saved(self, stack: PluginStack) -> bool:
        """Tell whether the inference plugins have the options and the code that they were saved with."""
        saved = {name: record.options for name, record in self._records.items() if record.role.is_inference}
        if saved != {member.name: member.options for member in stack.inference}:
            return False
        return not any(self._code_changed(member) for member in stack.inference)

    def _load_plugin(self, spec: str, options: Mapping[str, Any]) -> LoadedPlugin:
        record = self._records.get(name_of(spec))
        if record is None:
            return load(spec, options)
        try:
            saved = load(spec, saved=record.options)
        except DebiasQAError as error:
            without = "pass `plugins='none'`" if record.role.is_inference else "load it with transformers"
            raise DebiasQAError(
                f"{self._folder.path} answers with plugin '{record.name}' from {record.package} "
                f"{record.version}, which does not load here. Install it or give its file in `plugins`, or "
                f"{without} to answer without it. ({error})"
            ) from error
        return load(spec, options, saved=record.options) if options else saved
