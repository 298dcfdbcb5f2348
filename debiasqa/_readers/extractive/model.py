"""A torch model: a run folder with its plugins, a Hugging Face checkpoint, or the caller's own model."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from debiasqa._data.example import Example
from debiasqa._model.loading import PretrainedLoader
from debiasqa._model.network import TorchNetwork
from debiasqa._model.runtime import Runtime
from debiasqa._model.seeds import seeded
from debiasqa._model.sweep import Variant
from debiasqa._model.tensors import atomic_tensors, write_tensors
from debiasqa._plugins.registry import LoadedPlugin, options_by_plugin
from debiasqa._plugins.specs import name_of
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.bare import default_threshold_of, needs_of, refuse_if_lacking
from debiasqa._readers.extractive.calibration import run_passes, tune
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.extractive.saved_plugins import SavedPlugins
from debiasqa._readers.model import DEFAULT_THRESHOLD, LoadedModel, Model, PostprocessedReader
from debiasqa._readers.postprocessor import Postprocessor, holds_for_any_plugins
from debiasqa._store.folder import RunFolder
from debiasqa._store.result import Tuned
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import remove
from debiasqa._util.hub import Loading
from debiasqa._windows.windows import WindowShape

_log = logging.getLogger("debiasqa")


class TorchModel(Model):
    """A torch model. Its inference plugins can be chosen freely, but those that shaped training are fixed."""

    takes_plugins = True

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        loading: Loading | None = None,
        folder: RunFolder | None = None,
    ) -> None:
        """Open a model. For one that is published on the Hub, `folder` is where its files were put."""
        self._given = PretrainedLoader(model, tokenizer, loading or Loading())
        self._folder = folder or RunFolder.at(self._given.name)
        self.result = self._folder.result_of_model()
        """What the run that made this model recorded. None if it is no run folder."""
        records = self.result.plugins if self.result else []
        super().__init__(self._given.name, self.result.config if self.result else {}, records)
        self.saved_plugins = SavedPlugins(
            self.name, records, self._folder.plugin_state if self.result else None
        )
        self._is_bare = self.result is None
        """Whether these are weights alone, which may have been taken out of a run folder."""
        self._is_from_run = self.result is not None
        """Unlike `result`, this outlasts `with_plugins`."""

    @cached_property
    def source(self) -> PretrainedLoader:
        """Return where the weights are. A run's files are first checked for damage."""
        if self.result is None:
            return self._given
        self._folder.check_model(self.result)
        if self._folder.published.exists():
            return self._given
        return replace(self._given, model=self._folder.model)

    def with_plugins(self, stack: PluginStack) -> Self:
        """Return the same weights, with the training plugins of `stack` in place of any run's plugins."""
        training_plugins = PluginStack(member for member in stack.members if member.role.trains)
        other = copy.copy(self)
        other.source = self.source
        other.result = None
        other.saved_plugins = SavedPlugins.of_stack(self.name, training_plugins)
        other._records = other.saved_plugins.records
        other._is_bare = False
        return other

    def plugins(self, specs: Sequence[str], options: Mapping[str, Any], seed: int = 0) -> PluginStack:
        """Load the inference plugins among `specs`, and the model's fixed plugins that act in prediction."""
        saved = self.saved_plugins
        training_options = [key for key in options if key.rpartition(".")[0] in saved.fixed]
        if training_options:
            raise DebiasQAError(
                f"{training_options[0]} acts in training, so changing it takes a new `debiasqa run`."
            )
        spec_by_name = {name_of(spec): spec for spec in specs}
        chosen_options = options_by_plugin(
            options, [spec for spec in specs if name_of(spec) not in saved.fixed]
        )
        fixed_specs = [
            spec_by_name.get(name, name) for name, record in saved.fixed.items() if record.role.predicts
        ]
        with seeded(seed):
            chosen = [
                saved.load(spec_by_name[name], values, self._folder.path)
                for name, values in chosen_options.items()
            ]
            fixed = [saved.load(spec, {}, self._folder.path) for spec in fixed_specs]
        training_plugins = [member.name for member in chosen if not member.role.is_inference]
        if training_plugins:
            raise DebiasQAError(
                f"Plugin '{training_plugins[0]}' acts in training, so it cannot change a trained model. "
                f"Use `debiasqa run --plugins {training_plugins[0]}`."
            )
        return PluginStack(chosen + fixed)

    def uncalibrated(self, stack: PluginStack) -> list[LoadedPlugin]:
        """List the plugins that ask to be tuned, or for a calibration that is not saved."""
        return [
            member
            for member in stack.members
            if member.tuning() or self.saved_plugins.lacks_calibration(member)
        ]

    def network(
        self,
        settings: Settings,
        runtime: Runtime,
        stacks: Sequence[PluginStack],
        *,
        uncalibrated: Sequence[LoadedPlugin] = (),
        trained: bool = True,
        allow_decoder: bool = False,
    ) -> TorchNetwork:
        """Load the weights, set the plugins up, and give them their saved state.

        The caller will calibrate `uncalibrated`. Unless the model must be `trained`, it may get a new head.
        """
        pretrained = self.source.load(trained=trained, allow_decoder=allow_decoder)
        network = TorchNetwork.of(pretrained, WindowShape.of(settings), runtime, settings.micro_batch_size)
        if trained and self._is_bare:
            refuse_if_lacking(self.name, needs_of(pretrained, self._folder) or [], settings)
        for stack in stacks:
            network.attach(stack)
            self.saved_plugins.restore(stack, uncalibrated)
        return network

    def load(self, settings: Settings) -> PostprocessedReader:
        stack, network = self.ready(settings)
        postprocessor = self.postprocessor(stack, network, settings.null_threshold)
        return PostprocessedReader(self.reader(network.for_answering(), stack, settings), postprocessor)

    def load_for(
        self,
        settings: Settings,
        runtime: Runtime,
        stacks: Sequence[PluginStack],
        uncalibrated: Sequence[LoadedPlugin],
    ) -> LoadedTorchModel:
        network = self.network(settings, runtime, stacks, uncalibrated=uncalibrated)
        return LoadedTorchModel(self, network, settings)

    def ready(self, settings: Settings) -> tuple[PluginStack, TorchNetwork]:
        """Load the plugins and the network. Refuse a model that has something left to calibrate."""
        stack = self.plugins(settings.plugins, settings.options)
        for member in stack.members:
            self.saved_plugins.check_code(member)
        self._refuse_uncalibrated([member.name for member in (*self.uncalibrated(stack), *stack.unmeasured)])
        runtime = Runtime.start(settings.device, settings.precision, compiled=settings.compile, join=False)
        with seeded(0):
            return stack, self.network(settings, runtime, [stack])

    def reader(
        self, network: TorchNetwork, stack: PluginStack, settings: Settings, cache: bool = False
    ) -> ExtractiveReader:
        """Return a reader under `stack`. It also records the training plugins that were not loaded."""
        fixed = self.saved_plugins.fixed
        records = [*fixed.values(), *(record for record in stack.records() if record.name not in fixed)]
        whole_words = getattr(settings, "whole_words", False)
        return ExtractiveReader(
            network,
            [stack],
            whole_words,
            self.name,
            records,
            cache,
            language=settings.language,
            split=settings.split,
            field_questions=settings.field_questions,
        )

    def null_threshold(self, stack: PluginStack) -> float | None:
        """Return the saved threshold that suits `stack` best."""
        if self.result is None or self.result.null_threshold is None:
            return None
        if stack.inference:
            return self.result.null_threshold
        return self.result.plain.null_threshold

    def default_threshold(self, network: TorchNetwork) -> float | None:
        """Return the threshold of a trained model that has no saved one, but may be able to say "no answer".

        That is a foreign checkpoint, a saved copy of one, or a run's model that has lost its threshold.
        """
        if self._is_from_run:
            return self._config.get(DEFAULT_THRESHOLD)
        return default_threshold_of(network.pretrained, self._folder)

    def check_threshold(self, stack: PluginStack, *, varied: bool = False) -> None:
        if not stack.inference or holds_for_any_plugins(self.null_threshold(stack)):
            return
        if varied or not self.saved_plugins.match(stack):
            raise DebiasQAError(
                f"The null threshold of {self.name} was chosen for other inference plugins, options or "
                "calibration. Pass `null_threshold`, or choose a new one on held-out questions, some of them "
                "unanswerable: `debiasqa evaluate MODEL --calibrate SRC --out DIR`."
            )

    def postprocessor(
        self,
        stack: PluginStack,
        network: TorchNetwork,
        null_threshold: float | None,
        *,
        keeps_confidence: bool = True,
    ) -> Postprocessor:
        """Return as much of the saved postprocessing as holds for `stack`, and for any given threshold."""
        if null_threshold is None:
            self.check_threshold(stack)
        confidence = self.result.confidence if keeps_confidence and self.result else None
        if confidence and not self.saved_plugins.match(stack):
            _log.warning("Confidence was fitted for other plugins or options, so there is none.")
            confidence = None
        saved = Postprocessor(
            self.null_threshold(stack), confidence, default_threshold=self.default_threshold(network)
        )
        return saved.with_threshold(null_threshold)


class LoadedTorchModel(LoadedModel):
    """A `TorchModel` with its weights on a device, as the runner's steps use it."""

    def __init__(self, model: TorchModel, network: TorchNetwork, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self.network = network
        self.default_threshold = model.default_threshold(network)

    def mark_as_trained(self, starting_threshold: float | None) -> None:
        """Note that this command trains the weights. The model then stops being a foreign checkpoint."""
        self.starting_threshold = starting_threshold
        self.default_threshold = None

    @cached_property
    def _answering(self) -> TorchNetwork:
        """Return the network to answer with. It may hold copies of the weights, so training comes first."""
        return self.network.for_answering()

    def with_stack(self, stack: PluginStack) -> PostprocessedReader:
        reader = self._model.reader(self._answering, stack, self._settings, cache=True)
        return PostprocessedReader(reader, Postprocessor(self._model.null_threshold(stack)))

    def as_saved(self, stack: PluginStack, *, keeps_confidence: bool) -> PostprocessedReader:
        postprocessor = self._model.postprocessor(
            stack, self.network, self._settings.null_threshold, keeps_confidence=keeps_confidence
        )
        if self.default_threshold is None:  # It has none, or training has made the model a run's own.
            postprocessor = replace(postprocessor, default_threshold=None)
        return self.with_stack(stack)._replace(postprocessor=postprocessor)

    def without_inference(self, stack: PluginStack) -> PostprocessedReader | None:
        return self.with_stack(stack.without_inference()) if stack.inference else None

    def swept(self, stack: PluginStack, sweep: Sequence[Variant]) -> list[PostprocessedReader]:
        return [self.with_stack(variant.within(stack, self._answering)) for variant in sweep]

    def calibrate_plugins(
        self,
        stack: PluginStack,
        members: Sequence[LoadedPlugin],
        sources: Mapping[str, Sequence[Example]],
        scorer: str,
    ) -> tuple[PluginStack, list[Tuned]]:
        run_passes(self._answering, stack, members, sources)
        return tune(self._answering, stack, sources, scorer)

    def save(self, folder: RunFolder, stack: PluginStack, missing_parts: Sequence[str]) -> None:
        remove(folder.model)  # An earlier attempt at this same run may have left one.
        with atomic_tensors(folder.model, folder=True) as draft:
            self.network.pretrained.save(draft, missing_parts)
        write_tensors(folder.plugin_state, self._model.saved_plugins.state_to_save(stack))
