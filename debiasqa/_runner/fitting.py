"""The step "train": from a run's examples to trained weights."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import has_unanswerable, score_examples
from debiasqa._model.forward import TrainingForward
from debiasqa._model.network import TorchNetwork
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.postprocessor import Postprocessor, best_threshold
from debiasqa._readers.reader import Reader, Request
from debiasqa._runner.assessment import ModelVariants, assess, texts
from debiasqa._runner.inputs import Inputs
from debiasqa._store.result import DataRecord, ModelRecord, Outcome, Training
from debiasqa._store.settings import RunSettings
from debiasqa._training.loop import Trainer, recipe_of
from debiasqa._training.preparation import preparation
from debiasqa._training.resume import ResumeState
from debiasqa._training.teacher import Teachers
from debiasqa._training.trackers import tracking
from debiasqa._training.validation import Validation, best_step
from debiasqa._util.errors import DebiasQAError, some
from debiasqa._windows.windows import Windower, Windows

_log = logging.getLogger("debiasqa")

_FEWEST_STEPS = {False: 30, True: 5}
"""By whether the model answers questions already."""
_VALIDATIONS_PER_EPOCH = 4
_WIDE = 768
"""The narrowest model for which bf16 on a CPU was measured to pay."""


@dataclass(frozen=True)
class Fitted:
    training: Training
    data: DataRecord
    seconds: float
    starting_model: Outcome | None
    config: Mapping[str, Any] = field(default_factory=dict)
    """The settings of a loop that is the user's own. None stands for one that is not known."""
    model: ModelRecord | None = None
    """What such a loop began from."""
    null_threshold: float | None = None
    """That of the foreign checkpoint that training began from. A given or a chosen one wins over it."""


def fit(
    network: TorchNetwork,
    stack: PluginStack,
    inputs: Inputs,
    settings: RunSettings,
    checkpoints: ResumeState,
    null_threshold: float | None = None,
) -> Fitted:
    """Train the network. `null_threshold` is the one that it brings, if it is a foreign checkpoint."""
    train, runtime, trained = inputs.train, network.runtime, network.pretrained.trained
    assert train is not None
    epochs, unfit = cut_epochs(network.windower, stack, train.examples, settings)
    steps = [math.ceil(len(windows) / settings.batch_size) for windows in epochs]
    if sum(steps) < _FEWEST_STEPS[trained]:
        _log.warning(
            "Training has only %d steps, too few for %s. Give it more questions or `epochs`%s.",
            sum(steps),
            *(
                ("a change to show", "")
                if trained
                else ("a new span head to learn", ", or use `preset='adapt'`")
            ),
        )
    validation, start = None, None
    if inputs.validation:
        reader = ExtractiveReader(
            network, [stack.without_inference()], settings.whole_words, language=settings.language
        )
        # Steps are judged by the threshold that the run will save, where that is known already.
        scoring = settings
        if settings.null_threshold is None and not inputs.threshold:
            scoring = settings.model_copy(update={"null_threshold": null_threshold})
        score = partial(validate, reader, inputs.validation.examples, scoring)
        every = settings.validation_steps or math.ceil(steps[0] / _VALIDATIONS_PER_EPOCH)
        validation = Validation(score, every, settings.patience, trained)
        if trained and inputs.evals:
            _log.info("Scoring the starting model.")
            start = assess([ModelVariants(PostprocessedReader(replace(reader, stacks=())))], inputs, scoring)[
                0
            ].outcome

    teachers = Teachers(
        network,
        epochs,
        lambda changed: cut_epochs(network.windower, PluginStack(), train.examples, changed)[0],
        settings,
        checkpoints,
    )
    stack.prepare(preparation(epochs, teachers))

    questions = f"{len(train.examples) - len(unfit):,}"
    _log.info("Training %s on %s questions, on %s.", settings.model, questions, runtime.device_name)
    if settings.precision == "auto" and runtime.wastes_bf16 and network.backbone.info(0).hidden_size >= _WIDE:
        _log.info("This processor has bf16 instructions. `precision='bf16'` may train about twice as fast.")
    trainer = Trainer(TrainingForward(network.backbone, stack), recipe_of(settings), runtime)
    names = settings.track if runtime.is_main else []
    with tracking(names, checkpoints.path.with_name("logs"), settings.model_dump(mode="json")) as track:
        state, loss = trainer.train(epochs, checkpoints, validation, track)
    if best_step(state) == 0:
        _log.warning("No step did better in validation than the starting model, so its weights are kept.")
    training = Training(
        windows=len(epochs[0]),
        steps=state.step,
        loss=loss,
        answers_in_no_window=unfit,
        validation=state.validation,
        best_step=best_step(state),
    )
    data = train.record().model_copy(update={"questions_cut": epochs[0].questions_cut})
    return Fitted(training, data, teachers.seconds + state.seconds, start, null_threshold=null_threshold)


def cut_epochs(
    windower: Windower, stack: PluginStack, examples: Sequence[Example], settings: RunSettings
) -> tuple[Sequence[Windows], list[str]]:
    """Each epoch's windows, and the questions whose answer fits in none."""
    changed = [stack.examples(examples, epoch, settings.seed) for epoch in range(settings.epochs)]
    first = windower.cut(changed[0], cache=changed[0] is examples)
    uncut = [
        first if these is changed[0] else windower.cut(these, cache=False, warn=False) for these in changed
    ]
    epochs, left_out = zip(*(windows.for_training() for windows in uncut), strict=True)
    unfit = list(dict.fromkeys(id_ for ids in left_out for id_ in ids))
    if not all(windows.rows["last"].any() for windows in epochs):
        raise DebiasQAError("No training answer fits in a window. Raise `max_length` or `max_train`.")
    if unfit:
        _log.warning(
            "Not training on %d questions whose answer fits in no window: %s", len(unfit), some(unfit)
        )
    if (most := settings.max_empty_windows) is None:
        return epochs, unfit
    rng = np.random.default_rng(settings.seed)
    return [windows.with_few_empty(most, rng) for windows in epochs], unfit


def validate(reader: Reader, examples: Sequence[Example], settings: RunSettings) -> dict[str, float]:
    answers, threshold = reader.answer(examples, Request()), settings.null_threshold
    if threshold is None and has_unanswerable(examples):
        threshold = best_threshold(examples, answers, settings.scorer_name)
    scores = score_examples(
        examples, texts(list(map(Postprocessor(threshold), answers))), settings.scorer_name
    )
    return {metric: scores["all"][metric] for metric in ("em", "f1")}
