"""The step "train": from a run's examples to trained weights. The loop itself is `_training/loop.py`."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import METRICS, has_unanswerable, score_examples
from debiasqa._evaluation.scorers import STRICT
from debiasqa._model.forward import TrainingForward
from debiasqa._model.network import TorchNetwork
from debiasqa._readers.extractive.model import LoadedTorchModel
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.postprocessor import Postprocessor, best_threshold
from debiasqa._readers.reader import Reader, Request
from debiasqa._runner.answers import texts
from debiasqa._runner.evaluate import assess
from debiasqa._runner.inputs import Inputs
from debiasqa._runner.task import ModelVariants, Task, Trained
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import identity
from debiasqa._store.result import Training
from debiasqa._store.settings import RunSettings
from debiasqa._training.epochs import cut_epochs
from debiasqa._training.loop import Trainer
from debiasqa._training.preparation import preparation
from debiasqa._training.resume import ResumeState
from debiasqa._training.teacher import Teachers
from debiasqa._training.trackers import tracking
from debiasqa._training.validation import Validation, best_step
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")

_FEWEST_STEPS_FOR_A_NEW_HEAD = 30
_FEWEST_STEPS_FOR_TUNING = 5
_VALIDATIONS_PER_EPOCH = 4
_WIDE = 768
"""The hidden size of the narrowest model for which bf16 on a CPU was measured to pay."""


def is_finished(model: LoadedTorchModel, task: Task, folder: RunFolder) -> bool:
    """Tell whether the folder holds this run, finished. A finished run with another identity is refused."""
    runtime = model.network.runtime
    if not runtime.on_main(folder.result.exists):
        return False
    _begin(model.network, task, folder)
    _log.info("%s is already finished.", folder.path)
    if runtime.is_main and not folder.model.is_dir():
        _log.warning("Its model folder is gone. To train it again, delete the run or choose another `out`.")
    return True


def train(model: LoadedTorchModel, task: Task, folder: RunFolder) -> Trained:
    """Train the model in place, from the folder's checkpoint if it has one."""
    runtime = model.network.runtime
    run_name = _begin(model.network, task, folder)
    has_checkpoint = runtime.on_main(folder.checkpoint.exists)
    if has_checkpoint and not all(runtime.gather(folder.checkpoint.exists())):
        raise DebiasQAError(f"To resume, every machine must see {folder.checkpoint}. Share or copy it.")
    # A foreign checkpoint is trained under the threshold that it answers with.
    model.mark_as_trained(starting_threshold=model.default_threshold)
    try:
        return _fit(model, task, ResumeState(folder.checkpoint, run_name))
    except DebiasQAError:
        if runtime.is_main:
            folder.abandon()
        raise


def validate(reader: Reader, examples: Sequence[Example], settings: RunSettings) -> dict[str, float]:
    """Return "em" and "f1", and on fields "strict", which then decides.

    Without a given null threshold, the best one for these questions is used.
    """
    answers = reader.answer(examples, Request())
    threshold = settings.null_threshold
    if threshold is None and has_unanswerable(examples):
        threshold = best_threshold(examples, answers, settings.choosing_scorer)
    postprocess = Postprocessor(threshold)
    predictions = texts([postprocess(answer) for answer in answers])
    scores = score_examples(examples, predictions, settings.scorer_name)["all"]
    metrics = METRICS if settings.choosing_scorer == STRICT else ("em", "f1")
    return {metric: scores[metric] for metric in metrics}


def validation_settings(
    settings: RunSettings, inputs: Inputs, starting_threshold: float | None
) -> RunSettings:
    """Return the settings with the null threshold that the run will save, where that is known already."""
    if settings.null_threshold is None and not inputs.threshold:
        return settings.model_copy(update={"null_threshold": starting_threshold})
    return settings


def _begin(network: TorchNetwork, task: Task, folder: RunFolder) -> str:
    """Record the run's identity, or check it against the recorded one. Return its checkpoints' name."""
    settings = task.settings
    assert isinstance(settings, RunSettings)
    wanted = identity(settings, task.stack.records(), task.inputs.described(), network.revision)
    return network.runtime.on_main(lambda: folder.begin(settings.model_dump(mode="json"), wanted))


def _fit(model: LoadedTorchModel, task: Task, resume_state: ResumeState) -> Trained:
    """Cut the windows, prepare the plugins and run the loop."""
    network, runtime = model.network, model.network.runtime
    settings, inputs, stack = task.settings, task.inputs, task.stack
    assert isinstance(settings, RunSettings)
    assert inputs.train is not None
    examples, has_head = inputs.train.examples, network.pretrained.trained

    epochs, in_no_window = cut_epochs(network.windower, stack, examples, settings)
    steps_by_epoch = [math.ceil(len(windows) / settings.batch_size) for windows in epochs]
    _warn_if_too_short(sum(steps_by_epoch), has_head)

    validation, starting_scores = None, None
    if inputs.validation:
        reader = ExtractiveReader(
            network,
            [stack.without_inference()],
            settings.whole_words,
            language=settings.language,
            split=settings.split,
            field_questions=settings.field_questions,
        )
        scoring = validation_settings(settings, inputs, model.starting_threshold)
        validation = Validation(
            score=partial(validate, reader, inputs.validation.examples, scoring),
            every=settings.validation_steps or math.ceil(steps_by_epoch[0] / _VALIDATIONS_PER_EPOCH),
            patience=settings.patience,
            from_the_start=has_head,
        )
        if has_head and inputs.evals:
            _log.info("Scoring the starting model.")
            without_plugins = PostprocessedReader(replace(reader, stacks=()))
            [assessment] = assess([ModelVariants(without_plugins)], inputs, scoring)
            starting_scores = assessment.outcome

    teachers = Teachers(model._model, network, examples, epochs, settings, resume_state)
    stack.prepare(preparation(epochs, teachers))

    _announce(network, settings, questions=len(examples) - len(in_no_window))
    trainer = Trainer(TrainingForward(network.backbone, stack), settings, runtime)
    trackers = settings.track if runtime.is_main else []
    with tracking(trackers, resume_state.path.with_name("logs"), settings.model_dump(mode="json")) as track:
        state, loss = trainer.train(epochs, resume_state, validation, track)
    if best_step(state) == 0:
        _log.warning("No step did better in validation than the starting model, so its weights are kept.")

    return Trained(
        training=Training(
            windows=len(epochs[0]),
            steps=state.step,
            loss=loss,
            answers_in_no_window=in_no_window,
            validation=state.validation,
            best_step=best_step(state),
        ),
        data=inputs.train.record().model_copy(update={"questions_cut": epochs[0].questions_cut}),
        seconds=teachers.seconds + state.seconds,
        starting_scores=starting_scores,
    )


def _warn_if_too_short(steps: int, has_head: bool) -> None:
    if has_head and steps < _FEWEST_STEPS_FOR_TUNING:
        _log.warning(
            "Training has only %d steps, too few for a change to show. Give it more questions or `epochs`.",
            steps,
        )
    elif not has_head and steps < _FEWEST_STEPS_FOR_A_NEW_HEAD:
        _log.warning(
            "Training has only %d steps, too few for a new span head to learn. Give it more questions or "
            "`epochs`, or use `preset='adapt'`.",
            steps,
        )


def _announce(network: TorchNetwork, settings: RunSettings, questions: int) -> None:
    """Say what is about to be trained, and whether bf16 would be faster."""
    runtime = network.runtime
    _log.info("Training %s on %s questions, on %s.", settings.model, f"{questions:,}", runtime.device_name)
    if settings.precision == "auto" and runtime.wastes_bf16 and network.backbone.info(0).hidden_size >= _WIDE:
        _log.info("This processor has bf16 instructions. `precision='bf16'` may train about twice as fast.")
