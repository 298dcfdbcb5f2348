"""The one sequence: load, train, calibrate, evaluate, save.

`run` takes every step. `evaluate` leaves out training. A `bench` job first trains and saves a model, and
then calibrates and evaluates all its cells on it at once.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.analysis import Rows
from debiasqa._inference.calibration import calibrate, tune
from debiasqa._inference.reader import Reader
from debiasqa._inference.sweep import Variant
from debiasqa._inference.torch_reader import TorchReader
from debiasqa._modeling.source import ModelSource
from debiasqa._plugins.registry import Loaded
from debiasqa._plugins.stack import Stack
from debiasqa._runs.assessment import Assessment, assess
from debiasqa._runs.fitting import Fitted, fit
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.identity import identity, model_hash
from debiasqa._runs.inputs import Inputs
from debiasqa._runs.record import plugin_record, resolved, versions
from debiasqa._runs.result import ModelRecord, PluginRecord, Result, Tuned, read_result
from debiasqa._runs.saved import SavedModel
from debiasqa._runs.settings import RunSettings, ScoringSettings
from debiasqa._runs.spans import SetSpans
from debiasqa._runs.trained import TrainedModel
from debiasqa._training.runtime import Runtime
from debiasqa._training.seeds import seeded

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Task:
    """One result to produce."""

    settings: ScoringSettings
    stack: Stack
    inputs: Inputs
    uncalibrated: Sequence[Loaded]
    sweep: Sequence[Variant] = ()


class Finished(NamedTuple):
    result: Result
    spans: dict[str, SetSpans]
    rows: dict[str, Rows]


class _Calibrated(NamedTuple):
    stack: Stack
    tuned: list[dict[str, Any]]
    seconds: float


def carry_out(
    tasks: Sequence[Task],
    model: ModelSource | TrainedModel,
    runtime: Runtime,
    *,
    folder: RunFolder | None = None,
    resume: bool = False,
) -> list[Finished]:
    """Carry out tasks that share their model and their evaluation sets.

    A model that is not trained yet is trained in `folder`. The first task is the one trained and saved.
    """
    first, settings = tasks[0], tasks[0].settings
    saved = model if isinstance(model, TrainedModel) else None
    with runtime.computing(), seeded(getattr(settings, "seed", 0), runtime.device):
        reader = _load(model, tasks, runtime)
        with folder.claimed(runtime, resume=resume) if folder else nullcontext():
            fitted = None
            if folder and not saved:
                fitted = _train(reader, first, folder)
                if fitted is None:
                    return [Finished(runtime.on_main(lambda: read_result(folder.result)), {}, {})]

            calibrated = [_calibrate(reader, task) for task in tasks]

            # The model is saved before it is evaluated, so that it outlasts a failure there.
            weights = None
            if folder and (first.inputs.train or first.inputs.confidence or first.uncalibrated):
                assert isinstance(reader, TorchReader)
                stack = calibrated[0].stack
                state = saved.plugin_state(stack) if isinstance(saved, SavedModel) else stack.saved_state()
                weights = runtime.on_main(lambda: folder.save_model(reader.pretrained, state))

            entrants = [(own.stack, task.sweep) for own, task in zip(calibrated, tasks, strict=True)]
            assessments = assess(reader, entrants, first.inputs, settings, runtime, saved)

            finished = []
            for task, own, assessment in zip(tasks, calibrated, assessments, strict=True):
                plugins = saved.records(own.stack) if saved else list(map(plugin_record, own.stack.members))
                result = _result(task, reader, runtime, plugins, fitted, own, assessment)
                finished.append(Finished(result, assessment.spans, assessment.rows))
            if folder:
                result, spans, rows = finished[0]
                result.out, result.weights_sha256 = str(folder.path), weights
                runtime.on_main(lambda: folder.finish(result, rows, spans))
            return finished


def _load(model: ModelSource | TrainedModel, tasks: Sequence[Task], runtime: Runtime) -> Reader:
    settings = tasks[0].settings
    if isinstance(model, TrainedModel):
        return model.load(settings, runtime, [task.stack for task in tasks])
    reader = TorchReader.of(
        model.load(trained=getattr(settings, "preset", None) == "adapt"),
        settings.window_shape,
        runtime,
        settings.micro_batch_size,
    )
    reader.attach(tasks[0].stack)
    return reader


def _train(reader: Reader, task: Task, folder: RunFolder) -> Fitted | None:
    """Begin the run, or go on with it. Returns None if it is finished."""
    assert isinstance(reader, TorchReader)
    settings, runtime = task.settings, reader.runtime
    assert isinstance(settings, RunSettings)
    own = identity(settings, map(plugin_record, task.stack.members), task.inputs.described(), reader.revision)
    checkpoints = runtime.on_main(lambda: folder.begin(settings.model_dump(mode="json"), own))
    finished, stopped = runtime.on_main(lambda: (folder.result.exists(), folder.checkpoint.exists()))
    if finished:
        _log.info("%s is already finished.", folder.path)
        if runtime.is_main and not folder.model.is_dir():
            _log.warning(
                "Its model folder is gone. To train it again, delete the run or choose another --out."
            )
        return None
    if stopped and not all(runtime.gather(folder.checkpoint.exists())):
        raise DebiasQAError(f"To resume, every machine must see {folder.checkpoint}. Share or copy it.")
    try:
        return fit(reader, task.stack, task.inputs, settings, checkpoints)
    except DebiasQAError:
        if runtime.is_main:
            folder.abandon()
        raise


def _calibrate(reader: Reader, task: Task) -> _Calibrated:
    if not isinstance(reader, TorchReader):  # An export has its plugins inside.
        return _Calibrated(task.stack, [], 0.0)
    began = time.perf_counter()
    calibrate(reader, task.stack, task.uncalibrated, task.inputs.by_source())
    held_out = task.inputs.tuning.examples if task.inputs.tuning else []
    stack, tuned = tune(reader, task.stack, held_out, task.settings.scorer_name)
    return _Calibrated(stack, tuned, time.perf_counter() - began)


def _result(
    task: Task,
    reader: Reader,
    runtime: Runtime,
    plugins: list[PluginRecord],
    fitted: Fitted | None,
    calibrated: _Calibrated,
    assessment: Assessment,
) -> Result:
    settings, inputs = task.settings, task.inputs
    data = {"train": fitted.data} if fitted else {"calibrate": inputs.train.record()} if inputs.train else {}
    return Result(
        command="run" if isinstance(settings, RunSettings) else "evaluate",
        out=None,
        config=resolved(settings, reader.windower.shape, plugins),
        plugins=plugins,
        model=ModelRecord(
            name=settings.model,
            revision=reader.revision,
            architecture=reader.architecture,
            sha256=model_hash(settings.model),
        ),
        data=data | inputs.held_out_records() | assessment.data,
        seed=getattr(settings, "seed", None),
        device=runtime.device_name,
        precision=reader.precision,
        processes=runtime.processes,
        versions=versions(),
        scorer=settings.scorer_name,
        saw_eval_inputs=inputs.overlap() > 0
        or any(p.calibration and p.calibration["source"] == "eval" for p in plugins),
        timings={
            "train_seconds": fitted.seconds if fitted else 0.0,
            "calibrate_seconds": calibrated.seconds,
            "eval_seconds": assessment.seconds,
        },
        training=fitted.training if fitted else None,
        tuned=[Tuned(**tuned) for tuned in calibrated.tuned],
        without_inference_plugins=assessment.without_inference_plugins,
        sweep=assessment.sweep,
        confidence=assessment.confidence,
        starting_model=fitted.starting_model if fitted else None,
        **assessment.outcome.model_dump(),
    )
