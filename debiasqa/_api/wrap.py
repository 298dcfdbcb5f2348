"""`wrap`: the plugins in a training loop that is the user's own."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import torch

from debiasqa._api.keywords import Plugins, WrapKeywords
from debiasqa._api.signatures import WRAP_DEFAULTS, public_with_settings
from debiasqa._api.wrap_callback import StepCallback
from debiasqa._api.wrap_data import WindowSet, locate
from debiasqa._api.wrap_model import WrappedModel
from debiasqa._api.wrap_start import describe_start
from debiasqa._data.memory import Data, as_source
from debiasqa._model.loading import PretrainedLoader
from debiasqa._model.network import TorchNetwork
from debiasqa._model.processes import is_launched
from debiasqa._model.runtime import Runtime
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.calibration import tuning_size
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._runner.calibrate import calibrate
from debiasqa._runner.evaluate import evaluate
from debiasqa._runner.inputs import draw_training, read, read_evals, read_train
from debiasqa._runner.load import computing, load_stack, load_trained_elsewhere
from debiasqa._runner.save import claim, save, save_result
from debiasqa._runner.task import Task, Trained
from debiasqa._runner.train import validate, validation_settings
from debiasqa._store.folder import RunFolder, output_path
from debiasqa._store.result import Training
from debiasqa._store.settings import RunSettings, Use
from debiasqa._training.epochs import cut_epochs
from debiasqa._training.preparation import Tables, preparation
from debiasqa._training.teacher import load_teacher
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.validation import public
from debiasqa._windows.batching import Array, Batch
from debiasqa._windows.network import Network
from debiasqa._windows.windows import WindowShape, joined

_log = logging.getLogger("debiasqa")

_SETTINGS = set(RunSettings.named(Use.WRAP))


class Wrapped:
    """What `wrap` returns: the parts that a Trainer takes, and `save` for afterwards.

    Attributes:
        model: Your model with the plugins' parameters. Called on a batch, it returns "loss" and its terms.
        dataset: The training windows.
        collator: The function that turns items of a data set into a batch.
        callback: For a Trainer. It tells the plugins of each step, and notes the Trainer's settings.

    Example:
        ```python
        import torch

        optimizer = torch.optim.AdamW(wrapped.model.parameters(), lr=3e-5)
        batches = torch.utils.data.DataLoader(wrapped.dataset, 12, shuffle=True, collate_fn=wrapped.collator)
        wrapped.model.train()
        for batch in batches:
            optimizer.zero_grad()
            wrapped.model(**batch)["loss"].backward()
            optimizer.step()
            wrapped.step()
        ```
    """

    def __init__(self, source: PretrainedLoader, settings: RunSettings) -> None:
        self._source = source
        self._settings = settings
        self._stack = load_stack(settings)
        self._inputs = draw_training(read_train(settings), settings, tuning_size(self._stack))
        assert self._inputs.train is not None

        # The plugins are set up on a copy of the model. They then join the caller's own.
        pretrained = source.load(trained=True)
        network = TorchNetwork.of(
            pretrained, WindowShape.of(settings), Runtime.start("cpu", "fp32", join=False)
        )
        network.attach(self._stack)
        self._network_fields = network.shared_fields()
        epochs, self._in_no_window = cut_epochs(
            network.windower, self._stack, self._inputs.train.examples, settings
        )
        windows = joined(epochs)

        def teach(model: str | None, **_: float) -> Tables:
            if model is None:
                raise DebiasQAError("wrap trains no teacher. Name a trained model in the plugin's options.")
            runtime = Runtime.start(_teachers_device(source.model.device), "fp32", join=False)
            return load_teacher(model, replace(network, runtime=runtime)).read([windows])

        self._stack.prepare(preparation([windows], teach))
        self._start = describe_start(source, pretrained)
        self._eval_sets: list[
            WindowSet
        ] = []  # Batches find their set by a weak reference, so it is kept here.

        self.model = WrappedModel(source.model, self._stack, windows).to(source.model.device)
        self.dataset = WindowSet(windows)
        self.collator = self.dataset.collate
        self.callback = StepCallback(self.model, data_versions=settings.epochs)

    def step(self) -> None:
        """Tell the plugins that the optimizer has taken a step. A Trainer takes `callback` instead.

        Example:
            ```python
            optimizer.step()
            wrapped.step()
            ```
        """
        self.model.step()

    @public
    def eval_dataset(self, source: Data, *, max_eval: int | None = None) -> WindowSet:
        """Read held-out questions for a Trainer to validate on.

        Args:
            source: The questions, in any form that `train` takes.
            max_eval: The most questions to use. They are a fixed sample.

        Returns:
            A data set to pass as the Trainer's `eval_dataset`, which `compute_metrics` scores.

        Example:
            ```python
            held_out = wrapped.eval_dataset("demo:test", max_eval=100)
            ```
        """
        examples = read(as_source(source), self._settings, max_eval).examples
        eval_set = WindowSet(self._network_fields["windower"].cut(examples), held_out=True)
        self._eval_sets.append(eval_set)
        return eval_set

    def compute_metrics(self, prediction: Any) -> dict[str, float]:
        """Score a Trainer's predictions, without the inference plugins, which are not calibrated yet.

        Args:
            prediction: The `EvalPrediction` that a Trainer gathered on a set from `eval_dataset`.

        Returns:
            "em" and "f1", from 0 to 100. With `fields`, also "strict", by which to choose the best step.

        Example:
            ```python
            trainer = Trainer(
                wrapped.model,
                TrainingArguments("trainer"),
                data_collator=wrapped.collator,
                compute_metrics=wrapped.compute_metrics,
            )
            print(trainer.evaluate(wrapped.eval_dataset("demo:test"))["eval_f1"])
            ```
        """
        # For a held-out set, the model's last two outputs are the logits and the windows' numbers.
        outputs = prediction.predictions
        if not isinstance(outputs, tuple) or np.ndim(outputs[-2]) != 3:
            raise DebiasQAError("compute_metrics needs a set from wrapped.eval_dataset(SRC).")
        logits, numbers = outputs[-2:]
        eval_set, rows = locate(numbers.tolist())
        by_row = dict(zip(rows.tolist(), logits, strict=True))
        if len(by_row) < len(eval_set):
            raise DebiasQAError(
                "compute_metrics needs every window of its set. To score fewer, pass `max_eval`."
            )
        network = _GatheredLogits(**self._network_fields, by_row=by_row)
        settings = validation_settings(self._settings, self._inputs, self._start.null_threshold)
        reader = ExtractiveReader(
            network,
            language=settings.language,
            split=settings.split,
            field_questions=settings.field_questions,
        )
        return validate(reader, eval_set.windows.examples, settings)

    @public
    def save(
        self, out: str | os.PathLike[str], *, eval: Any = None, max_eval: int | None = None
    ) -> dict[str, Any]:
        """Calibrate the inference plugins, write a run folder, and score the model.

        Under a launcher such as torchrun, every process must call it.

        Args:
            out: The new run folder.
            eval: The questions to score on: one source, or a list of them. Those that were trained on are
                left out.
            max_eval: The most questions to score from each source.

        Returns:
            What the folder's `result.json` holds.

        Example:
            ```python
            result = wrapped.save("runs/mine", eval="demo:test")
            ```
        """
        self.model.refuse_if_never_stepped()
        opened = TorchModel(self._source.model, self._source.tokenizer).with_plugins(self._stack)
        task = self._plan(opened, eval, max_eval)
        device = self._source.model.device
        runtime = Runtime.start(device.type if is_launched() else str(device), "auto")
        folder = RunFolder(output_path(out))

        with computing(runtime, self._settings.seed):
            model = load_trained_elsewhere(opened, task, runtime, self._start.null_threshold)
            with claim(folder, runtime):
                calibrated = calibrate(model, task)
                save(model, calibrated, folder, runtime)
                evaluated = evaluate(calibrated, runtime, self._trained())
                save_result(model, calibrated, evaluated, folder, runtime)
        return evaluated.result.model_dump(mode="json")

    def _plan(self, model: TorchModel, eval: Any, max_eval: int | None) -> Task:
        """Load fresh inference plugins with the options that were given, and read the evaluation sets."""
        checked = RunSettings.layered({"eval": eval, "max_eval": max_eval})
        settings = self._settings.model_copy(update={"eval": checked.eval, "max_eval": checked.max_eval})
        options = {
            f"{member.name}.{option}": value
            for member in self._stack.inference
            for option, value in member.options.items()
        }
        stack = model.plugins(settings.plugins, options)
        inputs = self._inputs.scored_on(read_evals(settings))
        return Task(settings, inputs, stack, uncalibrated=stack.members)

    def _trained(self) -> Trained:
        """Describe the caller's training, as far as the model and the callback saw it."""
        assert self._inputs.train is not None
        model = self.model
        means = {name: float(total) / model.windows_seen for name, total in model.loss_sums.items()}
        return Trained(
            training=Training(
                windows=len(self.dataset) // self._settings.epochs,
                steps=model.steps or model.batches,
                loss=[means] if means else [],
                answers_in_no_window=self._in_no_window,
            ),
            data=self._inputs.train.record(),
            seconds=self.callback.seconds,
            config=self.callback.settings | {"model": self._start.record.name},
            starting_model=self._start.record,
        )


@public_with_settings
def wrap(
    model: Any,
    tokenizer: Any,
    *,
    train: Data,
    plugins: Plugins | None = None,
    **settings: Unpack[WrapKeywords],
) -> Wrapped:
    """Prepare a model to be trained with plugins by a `transformers.Trainer`, or by a loop of your own.

    Args:
        model: A loaded QA model. It is trained in place.
        tokenizer: The model's tokenizer.
        train: The training questions: a file, a data set's name, a DataFrame, a Dataset or a list of dicts.
        plugins: Names joined by commas, or a list of names, `Plugin` classes and instances.
        **settings: The settings of `run` that concern the data and the plugins. `epochs` is the number of
            versions of the data that the data set holds, for a plugin such as `rotate` that changes it.

    Returns:
        The model, the data set, the collator and the callback for a Trainer, and `save` for afterwards.

    Example:
        ```python
        import debiasqa
        from transformers import AutoModelForQuestionAnswering, AutoTokenizer, Trainer, TrainingArguments

        name = "distilbert/distilbert-base-cased-distilled-squad"
        model = AutoModelForQuestionAnswering.from_pretrained(name)
        wrapped = debiasqa.wrap(model, AutoTokenizer.from_pretrained(name), train="demo:train", plugins="lm")
        trainer = Trainer(
            wrapped.model,
            TrainingArguments("trainer", num_train_epochs=1),
            train_dataset=wrapped.dataset,
            data_collator=wrapped.collator,
            callbacks=[wrapped.callback],
        )
        trainer.train()
        ```
    """
    unknown = sorted(settings.keys() - _SETTINGS)
    if unknown:
        raise DebiasQAError(f"wrap has no setting '{unknown[0]}'. {choices(unknown[0], _SETTINGS)}")
    source = PretrainedLoader(model, tokenizer)
    if source.is_named:
        raise DebiasQAError("wrap takes a loaded model. Load it with AutoModelForQuestionAnswering.")
    if any(parameter.dtype in (torch.float16, torch.bfloat16) for parameter in model.parameters()):
        _log.warning(
            "The model's weights are turned to float32, since small updates vanish in half precision. "
            "For speed, use the Trainer's mixed precision."
        )
        model.float()
    given = {"model": source.name, "train": train, "plugins": plugins}
    return Wrapped(source, RunSettings.layered(WRAP_DEFAULTS, settings, given))


@dataclass(frozen=True, kw_only=True)
class _GatheredLogits(Network[PluginStack]):
    """A network that looks its logits up among those that a Trainer has gathered."""

    by_row: Mapping[int, Array]
    """Each window's logits, as [tokens, 2]."""

    def logits(self, stacks: Sequence[PluginStack], batch: Batch[Array]) -> Array:
        assert batch.source
        size, width = batch.mask.shape
        lengths = batch.mask.sum(1)
        logits = np.zeros((1, size, 2, width), np.float32)
        for place, row in enumerate(batch.source.rows.tolist()):
            logits[0, place, :, : lengths[place]] = self.by_row[row][: lengths[place]].T
        return logits

    def views(self, stack: PluginStack | None, batch: Batch[Array]) -> None:
        return None


def _teachers_device(of_model: torch.device) -> str:
    """Choose a GPU if there is one, even for a model on the CPU, since a Trainer moves that only later."""
    if of_model.type != "cpu" or not torch.cuda.is_available():
        return str(of_model)
    if "LOCAL_RANK" in os.environ:
        return f"cuda:{os.environ['LOCAL_RANK']}"
    return "auto"
