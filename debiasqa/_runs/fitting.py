"""The step "train": from a run's examples to trained weights."""

from __future__ import annotations

import logging
from dataclasses import dataclass, fields

from debiasqa._errors import DebiasQAError, some
from debiasqa._inference.torch_reader import TorchReader
from debiasqa._modeling.hooked import HookedModel
from debiasqa._plugins.stack import Stack
from debiasqa._runs.inputs import Selection
from debiasqa._runs.result import DataRecord, Training
from debiasqa._runs.settings import RunSettings
from debiasqa._training.checkpoints import Checkpoints
from debiasqa._training.loop import Recipe, Trainer

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Fitted:
    training: Training
    data: DataRecord
    seconds: float


def recipe_of(settings: RunSettings) -> Recipe:
    return Recipe(**{field.name: getattr(settings, field.name) for field in fields(Recipe)})


def fit(
    reader: TorchReader, stack: Stack, train: Selection, settings: RunSettings, checkpoints: Checkpoints
) -> Fitted:
    changed = [stack.examples(train.examples, epoch, settings.seed) for epoch in range(settings.epochs)]
    first = reader.windower.cut(changed[0], cache=changed[0] is train.examples)
    uncut = [
        first if these is changed[0] else reader.windower.cut(these, cache=False, warn=False)
        for these in changed
    ]
    epochs, left_out = zip(*(windows.for_training() for windows in uncut), strict=True)
    unfit = list(dict.fromkeys(id_ for ids in left_out for id_ in ids))
    if not all(windows.rows["last"].any() for windows in epochs):
        raise DebiasQAError("No training answer fits in a window. Raise --max-length or --max-train.")
    if unfit:
        _log.warning(
            "Not training on %d questions whose answer fits in no window: %s", len(unfit), some(unfit)
        )
    questions = f"{len(train.examples) - len(unfit):,}"
    _log.info("Training %s on %s questions, on %s.", settings.model, questions, reader.runtime.device_name)
    state = Trainer(HookedModel(reader.backbone, stack), recipe_of(settings), reader.runtime).train(
        epochs, checkpoints
    )
    loss = [
        {name: total / len(windows) for name, total in sums.items()}
        for windows, sums in zip(epochs, state.loss_sums, strict=True)
    ]
    return Fitted(
        Training(windows=len(epochs[0]), steps=state.step, loss=loss, answers_in_no_window=unfit),
        train.record().model_copy(update={"questions_cut": first.questions_cut}),
        state.seconds,
    )
