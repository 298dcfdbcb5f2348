"""Training or loading the teacher that a plugin asks for, and keeping its logits for `--resume`."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from debiasqa._data.example import Example
from debiasqa._model.forward import TrainingForward
from debiasqa._model.network import TorchNetwork
from debiasqa._model.seeds import seeded
from debiasqa._model.tensors import read_tensors, write_tensors
from debiasqa._plugins.stack import PluginStack, names
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.open import open_model
from debiasqa._store.folder import TEACHERS
from debiasqa._store.identity import digest, identity
from debiasqa._store.settings import RunSettings, Settings
from debiasqa._training.epochs import cut_epochs
from debiasqa._training.loop import Trainer
from debiasqa._training.preparation import Tables, preparation, read_epochs
from debiasqa._training.resume import ResumeState
from debiasqa._training.teacher_request import nested_teacher, teacher_plugins, teacher_settings
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.windows import Windows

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

    start: TorchModel
    """What the student was loaded from."""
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

    def __call__(self, model: str | None, **changes: Any) -> Tables:
        """Return the logits of the named model, or else of a new teacher, trained with these `changes`."""
        settings = teacher_settings(self.settings, changes)
        stack = teacher_plugins(settings)
        name = self._file_name(model, changes, stack)
        path = self.resume_state.path.with_name(TEACHERS) / f"{name}.safetensors"
        runtime = self.student.runtime
        if runtime.on_main(path.exists):
            tables, seconds = runtime.on_main(lambda: read_tensors(path))
        else:
            if model is None:
                resume_state = ResumeState(path.with_stem(f"{name}-checkpoint"), name)
                teacher, seconds = self._train(settings, stack, resume_state)
            else:
                teacher, seconds = load_teacher(model, self.student), 0.0
            began = time.perf_counter()
            tables = dict(teacher.read(self.epochs))
            seconds += time.perf_counter() - began
            runtime.on_main(lambda: write_tensors(path, tables, seconds))
        self.seconds += seconds
        return tables

    def _file_name(self, model: str | None, changes: Mapping[str, Any], stack: PluginStack) -> str:
        """Hash the run's identity and all that was asked, so that no other teacher has the same files."""
        parts = {"run": self.resume_state.run, "teacher": model}
        parts |= {name: value for name, value in changes.items() if name not in ("plugins", "options")}
        if not stack.members:
            return digest(parts)
        plugins = identity(self.settings, stack.records(), {}).model_dump(mode="json")["plugins"]
        return digest({**parts, "plugins": plugins})

    def _train(
        self, settings: RunSettings, stack: PluginStack, resume_state: ResumeState
    ) -> tuple[TeacherModel, float]:
        """Train the starting model with these plugins. Return it, and the seconds that this took."""

        def teach(model: str | None, **_: Any) -> Tables:
            if model is None:
                raise nested_teacher(stack)
            return load_teacher(model, network).read(epochs)

        with seeded(settings.seed, self.student.runtime.device):
            network = self._untrained(settings, stack)
            epochs, _ = cut_epochs(self.student.windower, stack, self.examples, settings)
            stack.prepare(preparation(epochs, teach))
            _log.info("Training a teacher with %s.", names(stack.members) or "no plugin")
            trainer = Trainer(TrainingForward(network.backbone, stack), settings, network.runtime)
            state, _ = trainer.train(epochs, resume_state)
        return TeacherModel(network, stack), state.seconds

    def _untrained(self, settings: RunSettings, stack: PluginStack) -> TorchNetwork:
        """Return another network with the weights that the student starts from, and set the plugins up."""
        student = self.student
        if not stack.members:
            pretrained = replace(student.pretrained, model=copy.deepcopy(student.pretrained.model))
            return TorchNetwork.of(pretrained, student.windower.shape, student.runtime, student.batch_limit)
        # A plugin draws its parameters after those of a new head. Only loading again repeats a run's draws.
        return self.start.network(
            settings, student.runtime, [stack], trained=settings.preset == "adapt", allow_decoder=True
        )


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
