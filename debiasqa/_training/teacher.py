"""Training or loading the teacher that a plugin asks for, and keeping its logits for `--resume`."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from debiasqa._data.example import Example
from debiasqa._model.forward import TrainingForward
from debiasqa._model.network import TorchNetwork
from debiasqa._model.seeds import seeded
from debiasqa._model.tensors import read_tensors, write_tensors
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.open import open_model
from debiasqa._store.folder import TEACHERS
from debiasqa._store.identity import digest
from debiasqa._store.settings import RunSettings, Settings
from debiasqa._training.epochs import cut_epochs
from debiasqa._training.loop import Trainer
from debiasqa._training.preparation import Tables, read_epochs
from debiasqa._training.resume import ResumeState
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._windows.windows import Windows

_SETTINGS = {"epochs", "batch_size", "lr", "warmup", "weight_decay", "max_grad_norm", "seed"}
"""The settings that a plugin may change for the teacher that it has trained."""
_log = logging.getLogger("debiasqa")


class TeacherModel(NamedTuple):
    """A trained model, with the plugins and the null threshold that it answers with."""

    network: TorchNetwork
    stack: PluginStack
    null_threshold: float = 0.0

    def read(self, epochs: Sequence[Windows]) -> Tables:
        """Return its logits for each distinct epoch."""
        return read_epochs(self.network, epochs, [self.stack], self.null_threshold)


@dataclass
class Teachers:
    """The source of a run's teachers. A plugin's `prepare` calls it, through its `Preparation`."""

    student: TorchNetwork
    examples: Sequence[Example]
    """The training questions, as no plugin has changed them."""
    epochs: Sequence[Windows]
    """What the student will train on."""
    settings: RunSettings
    resume_state: ResumeState
    """The student's. The teachers' files are kept beside it."""
    seconds: float = 0.0
    """The time that the teachers have taken."""

    def __call__(self, model: str | None, **changes: float) -> Tables:
        """Return the logits of the named model, or else of a new teacher, trained with these `changes`."""
        unknown = sorted(changes.keys() - _SETTINGS)
        if unknown:
            raise DebiasQAError(f"A teacher has no setting '{unknown[0]}'. {choices(unknown[0], _SETTINGS)}")
        checked = RunSettings.layered(changes)
        settings = self.settings.model_copy(update={name: getattr(checked, name) for name in changes})

        # The files are named by the run's identity, so that no other run's can be taken for them.
        name = digest({"run": self.resume_state.run, "teacher": model, **changes})
        path = self.resume_state.path.with_name(TEACHERS) / f"{name}.safetensors"
        runtime = self.student.runtime
        if runtime.on_main(path.exists):
            tables, seconds = runtime.on_main(lambda: read_tensors(path))
        else:
            if model is None:
                resume_state = ResumeState(path.with_stem(f"{name}-checkpoint"), name)
                teacher, seconds = self._train(settings, resume_state)
            else:
                teacher, seconds = load_teacher(model, self.student), 0.0
            began = time.perf_counter()
            tables = dict(teacher.read(self.epochs))
            seconds += time.perf_counter() - began
            runtime.on_main(lambda: write_tensors(path, tables, seconds))
        self.seconds += seconds
        return tables

    def _train(self, settings: RunSettings, resume_state: ResumeState) -> tuple[TeacherModel, float]:
        """Train a copy of the starting model with no plugin. Return it, and the seconds that this took."""
        _log.info("Training a teacher with no plugin.")
        student = self.student
        start = replace(student.pretrained, model=copy.deepcopy(student.pretrained.model))
        network = TorchNetwork.of(start, student.windower.shape, student.runtime, student.batch_limit)
        trainer = Trainer(TrainingForward(network.backbone, PluginStack()), settings, network.runtime)
        epochs, _ = cut_epochs(student.windower, PluginStack(), self.examples, settings)
        state, _ = trainer.train(epochs, resume_state)
        return TeacherModel(network, PluginStack()), state.seconds


def load_teacher(name: str, student: TorchNetwork) -> TeacherModel:
    """Load a model as `Answerer` would, on the student's device."""
    model = open_model(name)
    if not isinstance(model, TorchModel):
        raise DebiasQAError(f"{name} cannot be a teacher. Name a run folder or a QA checkpoint.")
    settings = model.settings(Settings, {"micro_batch_size": student.batch_limit})
    stack = model.plugins(settings.plugins, settings.options)
    with seeded(0):
        network = model.network(settings, student.runtime, [stack])
    if network.pretrained.tokenizer.get_vocab() != student.pretrained.tokenizer.get_vocab():
        raise DebiasQAError(
            f"The teacher {name} has another vocabulary than the model. Choose one with the same."
        )
    if network.max_positions < student.windower.shape.max_length:
        raise DebiasQAError(
            f"The teacher {name} reads {network.max_positions} tokens. Lower `max_length` to that."
        )
    return TeacherModel(network, stack, model.null_threshold(stack) or 0.0)
