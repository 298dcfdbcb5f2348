"""`wrap`: the plugins in a training loop that is the user's own."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import torch
from transformers import TrainerCallback

from debiasqa._api.keywords import Plugins, WrapKeywords
from debiasqa._api.wrap_data import WindowSet, located
from debiasqa._api.wrap_model import WrappedModel
from debiasqa._data.memory import Data, as_source
from debiasqa._model.adapters import drops_token_types
from debiasqa._model.backbone import ignore_token_types
from debiasqa._model.loading import PretrainedLoader
from debiasqa._model.network import TorchNetwork
from debiasqa._model.pretrained import Pretrained, load_model
from debiasqa._model.processes import is_launched
from debiasqa._model.runtime import Runtime
from debiasqa._model.seeds import seeded
from debiasqa._model.tensors import tensor_checksum
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.bare import had_threshold, needs_of
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.postprocessor import NEUTRAL_THRESHOLD
from debiasqa._runner.calibration import tuning_size
from debiasqa._runner.fitting import Fitted, cut_epochs, validate
from debiasqa._runner.inputs import draw_training, read, read_evals, read_train
from debiasqa._runner.sequence import Task, execute, load_stack
from debiasqa._store.folder import RunFolder, output_path
from debiasqa._store.identity import model_hash
from debiasqa._store.result import ModelRecord, Training
from debiasqa._store.settings import RunSettings, Use
from debiasqa._training.preparation import Tables, preparation
from debiasqa._training.teacher import load_teacher
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.hub import Loading
from debiasqa._util.validation import public
from debiasqa._windows.batching import Array, Batch
from debiasqa._windows.network import Network
from debiasqa._windows.windows import WindowShape, joined

_SETTINGS = set(RunSettings.named(Use.WRAP))
_OF_THE_LOOP = ("epochs", "batch_size", "lr", "warmup", "weight_decay", "max_grad_norm")


class _Callback(TrainerCallback):
    """Tells the plugins of each optimizer step, and notes the Trainer's recipe for the result."""

    def __init__(self, model: WrappedModel, versions: int) -> None:
        self._model, self._versions = model, versions
        self.recipe: dict[str, Any] = dict.fromkeys(_OF_THE_LOOP)
        self.seconds = 0.0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._began = time.perf_counter() - self.seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._model.step()
        epochs, warmup = (
            state.epoch * self._versions,
            args.get_warmup_steps(state.max_steps) / state.max_steps,
        )
        self.seconds = time.perf_counter() - self._began
        self.recipe = {
            "epochs": round(epochs) if epochs >= 1 and abs(epochs - round(epochs)) < 1e-6 else None,
            "batch_size": args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
            "lr": args.learning_rate,
            "warmup": args.warmup_steps if args.warmup_steps < 1 else min(warmup, 1),
            "weight_decay": args.weight_decay,
            "max_grad_norm": args.max_grad_norm or None,
            "seed": args.seed,
        }


@dataclass(frozen=True, kw_only=True)
class _Gathered(Network):
    """Logits that a Trainer has collected already."""

    by_row: Mapping[int, Array]

    def logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        assert batch.source
        logits = np.zeros((1, len(batch.mask), 2, batch.mask.shape[1]), np.float32)
        for place, (row, length) in enumerate(
            zip(batch.source.rows.tolist(), batch.mask.sum(1), strict=True)
        ):
            logits[0, place, :, :length] = self.by_row[row][:length].T
        return logits

    def views(self, stack: PluginStack | None, batch: Batch[Array]) -> None:
        return None


class Wrapped:
    """What `wrap` returns: the parts that a Trainer takes, and `save` for afterwards."""

    def __init__(self, source: PretrainedLoader, settings: RunSettings) -> None:
        self._source, self._settings, self._stack = source, settings, load_stack(settings)
        self._inputs = draw_training(read_train(settings), settings, tuning_size(self._stack))
        assert self._inputs.train is not None
        # A copy, on which the plugins are set up. They then join the caller's own model.
        network = TorchNetwork.of(
            source.load(trained=True), WindowShape.of(settings), Runtime.start("cpu", "fp32", join=False)
        )
        network.attach(self._stack)
        self._reading = network.shared_fields()
        epochs, self._unfit = cut_epochs(network.windower, self._stack, self._inputs.train.examples, settings)
        windows = joined(epochs)

        def teach(model: str | None, **_: float) -> Tables:
            if model is None:
                raise DebiasQAError("wrap trains no teacher. Name a trained model in the plugin's options.")
            runtime = Runtime.start(_teachers_device(source.model.device), "fp32", join=False)
            return load_teacher(model, replace(network, runtime=runtime)).read([windows])

        self._stack.prepare(preparation([windows], teach))
        named = _as_named(source, network.pretrained)
        self._origin = _origin(source, network.pretrained, named)
        self._start_threshold = _threshold_of(named)
        self.model = WrappedModel(source.model, self._stack, windows).to(source.model.device)
        self.dataset = WindowSet(windows)
        self.collator = self.dataset.collate
        self.callback = _Callback(self.model, settings.epochs)
        self._held_out: list[WindowSet] = []

    def step(self) -> None:
        """In a loop of your own, call this after each optimizer step. A Trainer takes `callback` instead."""
        self.model.step()

    @public
    def eval_dataset(self, source: Data, *, max_eval: int | None = None) -> WindowSet:
        """Held-out questions as a Trainer's `eval_dataset`, which `compute_metrics` then scores."""
        examples = read(as_source(source), self._settings, max_eval).examples
        self._held_out.append(WindowSet(self._reading["windower"].cut(examples), held_out=True))
        return self._held_out[-1]

    def compute_metrics(self, prediction: Any) -> dict[str, float]:
        """For a Trainer: "em" and "f1", without the inference plugins, which are not calibrated yet."""
        *_, logits, numbers = (
            prediction.predictions if isinstance(prediction.predictions, tuple) else (None, None)
        )
        if np.ndim(logits) != 3:
            raise DebiasQAError("compute_metrics needs a set from wrapped.eval_dataset(SRC).")
        owner, rows = located(numbers.tolist())
        if len(set(rows.tolist())) < len(owner):
            raise DebiasQAError(
                "compute_metrics needs every window of its set. To score fewer, pass `max_eval`."
            )
        network = _Gathered(**self._reading, by_row=dict(zip(rows.tolist(), logits, strict=True)))
        settings = self._settings
        if settings.null_threshold is None and not self._inputs.threshold:  # As the saved run will answer.
            settings = settings.model_copy(update={"null_threshold": self._start_threshold})
        return validate(
            ExtractiveReader(network, language=settings.language), owner.windows.examples, settings
        )

    @public
    def save(
        self, out: str | os.PathLike[str], *, eval: Any = None, max_eval: int | None = None
    ) -> dict[str, Any]:
        """Calibrate the plugins, score on any `eval`, and write a run folder. Returns its result.

        Under a launcher, every process must call it.
        """
        self.model.refuse_if_never_stepped()
        saved = TorchModel(self._source.model, self._source.tokenizer).with_plugins(self._stack)
        options = {
            f"{m.name}.{key}": value for m in self._stack.inference for key, value in m.options.items()
        }
        scoring = RunSettings.layered({"eval": eval, "max_eval": max_eval})
        settings = self._settings.model_copy(update={"eval": scoring.eval, "max_eval": scoring.max_eval})
        stack, device = saved.plugins(settings.plugins, options), self._source.model.device
        runtime = Runtime.start(device.type if is_launched() else str(device), "auto")
        task = Task(settings, self._inputs.scored_on(read_evals(settings)), stack, stack.members)
        [finished] = execute(
            [task], saved, runtime, folder=RunFolder(output_path(out)), fitted=self._fitted()
        )
        return finished.result.model_dump(mode="json")

    def _fitted(self) -> Fitted:
        assert self._inputs.train is not None
        model, windows = self.model, self.dataset.windows
        means = {name: float(total) / model.windows_seen for name, total in model.loss_sums.items()}
        training = Training(
            windows=len(windows) // self._settings.epochs,
            steps=model.steps or model.batches,
            loss=[means] if means else [],
            answers_in_no_window=self._unfit,
        )
        # Programs may read `evaluate`'s settings from this result too.
        config = self.callback.recipe | {
            "model": self._origin.name,
            "calibrate": None,
            "fit_confidence": None,
        }
        return Fitted(
            training=training,
            data=self._inputs.train.record(),
            seconds=self.callback.seconds,
            starting_model=None,
            config=config,
            model=self._origin,
            null_threshold=self._start_threshold,
        )


def _as_named(source: PretrainedLoader, start: Pretrained) -> Pretrained | None:
    """Load the checkpoint that the caller's model came from, if it is on this machine."""
    name, on_disk = start.model.config.name_or_path or source.name, Loading({"local_files_only": True})
    try:
        with seeded(0):
            named = load_model(name, trained=False, tokenizer=start.tokenizer, loading=on_disk)
    except DebiasQAError:
        return None
    if drops_token_types(source.model):
        ignore_token_types(named.model)
    return named


def _origin(source: PretrainedLoader, start: Pretrained, named: Pretrained | None) -> ModelRecord:
    """Describe the starting model. It has a revision or a hash only if its encoder is the named one's."""
    config = start.model.config
    record = ModelRecord(
        name=config.name_or_path or source.name, revision=None, architecture=config.model_type
    )
    if named and len({tensor_checksum(one.model.base_model.state_dict()) for one in (named, start)}) == 1:
        record.revision, record.sha256 = named.revision, model_hash(record.name)
    return record


def _threshold_of(named: Pretrained | None) -> float | None:
    """Give the null threshold of a checkpoint that may be able to say "no answer", as `run` does."""
    if named is None or not named.trained:
        return None
    needed = needs_of(named, RunFolder.at(named.model.config.name_or_path))
    return NEUTRAL_THRESHOLD if needed is None or had_threshold(needed) else None


def _teachers_device(of_model: torch.device) -> str:
    """A Trainer moves the model only later."""
    if of_model.type == "cpu" and torch.cuda.is_available():
        return f"cuda:{os.environ['LOCAL_RANK']}" if "LOCAL_RANK" in os.environ else "auto"
    return str(of_model)


@public
def wrap(
    model: Any,
    tokenizer: Any,
    *,
    train: Data,
    plugins: Plugins | None = None,
    **settings: Unpack[WrapKeywords],
) -> Wrapped:
    """The model, data set and collator with which a `transformers.Trainer` or a loop trains under plugins.

    `model` is a loaded QA model, and is trained in place. `settings` are those of `run` that concern the
    data and the plugins, such as `options` and `max_length`.
    """
    if unknown := sorted(settings.keys() - _SETTINGS):
        raise DebiasQAError(f"wrap has no setting '{unknown[0]}'. {choices(unknown[0], _SETTINGS)}")
    source = PretrainedLoader(model, tokenizer)
    if source.is_named:
        raise DebiasQAError("wrap takes a loaded model. Load it with AutoModelForQuestionAnswering.")
    if any(parameter.dtype in (torch.float16, torch.bfloat16) for parameter in model.parameters()):
        logging.getLogger("debiasqa").warning(
            "The model's weights are turned to float32, since small updates vanish in half precision. "
            "For speed, use the Trainer's mixed precision."
        )
        model.float()
    given = {"model": source.name, "train": train, "plugins": plugins}
    return Wrapped(source, RunSettings.layered({"epochs": 1}, settings, given))
