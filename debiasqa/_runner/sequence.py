"""The one sequence: load, train, calibrate, save, evaluate.

`run` takes every step. `evaluate` leaves out training, and for a model that is no torch model also
saving. A `bench` job first trains and saves a model, and then calibrates and evaluates all its cells on it.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from debiasqa._data.documents import has_documents
from debiasqa._evaluation.analysis import Rows, write_rows
from debiasqa._model.network import TorchNetwork
from debiasqa._model.runtime import Runtime
from debiasqa._model.seeds import seeded
from debiasqa._model.sweep import Variant
from debiasqa._model.tensors import atomic_tensors, write_tensors
from debiasqa._plugins.discovery import name_of
from debiasqa._plugins.registry import LoadedPlugin, load, options_by_plugin
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.bare import needs
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.measuring import calls_to_measure, measure
from debiasqa._readers.model import DEFAULT_THRESHOLD, Model, PostprocessedReader
from debiasqa._readers.postprocessor import Postprocessor
from debiasqa._readers.text import TextModel
from debiasqa._runner.assessment import Assessment, ModelVariants, assess
from debiasqa._runner.calibration import calibrate, plan_tunings, tune
from debiasqa._runner.fitting import Fitted, fit
from debiasqa._runner.inputs import Inputs
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import identity
from debiasqa._store.result import Result, Tuned, versions
from debiasqa._store.seen import write_seen
from debiasqa._store.settings import RunSettings, ScoringSettings
from debiasqa._store.spans import SetSpans
from debiasqa._training.resume import ResumeState
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import remove

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Task:
    """One result to produce."""

    settings: ScoringSettings
    inputs: Inputs
    stack: PluginStack = field(default_factory=PluginStack)
    uncalibrated: Sequence[LoadedPlugin] = ()
    sweep: Sequence[Variant] = ()


class Finished(NamedTuple):
    result: Result
    spans: dict[str, SetSpans]
    rows: dict[str, Rows]

    def report(self, table: Path | None, runtime: Runtime) -> dict[str, Any]:
        """Write the rows to any `table`, and give the result as JSON holds it."""
        if table and self.rows:
            runtime.on_main(lambda: write_rows(table, [row for rows in self.rows.values() for row in rows]))
        elif table:
            _log.warning(
                "`rows` has no effect on a finished run. Its rows are in its folder, under questions."
            )
        return self.result.model_dump(mode="json")


class Calibrated(NamedTuple):
    """A task's model, once nothing is left but to evaluate it."""

    lineup: ModelVariants
    stack: PluginStack
    tuned: Sequence[Tuned] = ()
    seconds: float = 0.0


def load_stack(settings: RunSettings, defaults: Mapping[str, Any] | None = None) -> PluginStack:
    """The plugins of a run. `defaults`, by "plugin.option", stand in for the plugins' own."""
    options = options_by_plugin(settings.options, settings.plugins)
    with seeded(settings.seed):
        stack = PluginStack(
            load(spec, options[name_of(spec)], forms=settings.forms, defaults=defaults)
            for spec in settings.plugins
        )
        plan_tunings(stack)  # So that one which cannot work is refused before training.
    return stack


def execute(
    tasks: Sequence[Task],
    model: Model,
    runtime: Runtime,
    *,
    folder: RunFolder | None = None,
    train: bool = False,
    resume: bool = False,
    fitted: Fitted | None = None,
) -> list[Finished]:
    """The tasks share their model and their evaluation sets. The first is the one trained and saved.

    `fitted` tells of training that was done outside.
    """
    first, settings = tasks[0], tasks[0].settings
    has_model = False
    for task in tasks:
        _check_measuring(task)
        _check_threshold(model, task)
    with runtime.computing(), seeded(getattr(settings, "seed", 0), runtime.device), ExitStack() as locks:

        def claim() -> None:
            if folder:
                runtime.on_main(partial(locks.enter_context, folder.claimed(resume=resume)))

        if isinstance(model, TorchModel):
            needs_head = not train or getattr(settings, "preset", None) == "adapt"
            stacks = [task.stack for task in tasks]
            anew = [member for task in tasks for member in task.uncalibrated]
            network = model.network(settings, runtime, stacks, trained=needs_head, anew=anew)
            if train:
                for selection in first.inputs.evals:
                    network.windower.check_questions(selection.examples)
            # A foreign checkpoint is trained and fitted under the threshold that it answers with.
            threshold = model.default_threshold(network) if train or first.inputs.confidence else None
            claim()
            if folder and train and not (fitted := _train(network, first, folder, threshold)):
                return [Finished(runtime.on_main(folder.read_result), {}, {})]
            threshold = fitted.null_threshold if fitted else threshold
            network = network.for_answering()
            ready = [_calibrate(model, network, task, threshold) for task in tasks]
            # The model is saved before it is evaluated, so that it outlasts a failure there.
            if folder and (first.inputs.train or first.inputs.confidence or first.uncalibrated):
                runtime.on_main(partial(_save, model, network, first, ready[0], folder))
                has_model = True
        elif isinstance(model, TextModel):
            claim()
            ready = _measure(model, tasks)
        else:
            ready = [Calibrated(ModelVariants(model.load(settings)), first.stack)]
            claim()

        assessments = assess([one.lineup for one in ready], first.inputs, settings)
        finished = [
            Finished(_result(task, runtime, fitted, one, assessment), assessment.spans, assessment.rows)
            for task, one, assessment in zip(tasks, ready, assessments, strict=True)
        ]
        if folder:
            result, spans, rows = finished[0]
            result.out = str(folder.path)
            if has_model:
                result.weights_sha256, result.files_sha256 = runtime.on_main(folder.checksums)
                default = ready[0].lineup.main.finish.default_threshold
                if result.null_threshold is None and default is not None:
                    result.config[DEFAULT_THRESHOLD] = default  # It was only calibrated, and stays foreign.
            if has_model or isinstance(model, TextModel):
                result.seen_sha256 = runtime.on_main(lambda: write_seen(folder, first.inputs.seen))
            runtime.on_main(lambda: folder.finish(result, rows, spans))
        return finished


def _train(network: TorchNetwork, task: Task, folder: RunFolder, threshold: float | None) -> Fitted | None:
    """Begin the run, or go on with it. Returns None if it is finished."""
    settings, runtime = task.settings, network.runtime
    assert isinstance(settings, RunSettings)
    wanted = identity(settings, task.stack.records(), task.inputs.described(), network.revision)
    name = runtime.on_main(lambda: folder.begin(settings.model_dump(mode="json"), wanted))
    finished, stopped = runtime.on_main(lambda: (folder.result.exists(), folder.checkpoint.exists()))
    if finished:
        _log.info("%s is already finished.", folder.path)
        if runtime.is_main and not folder.model.is_dir():
            _log.warning(
                "Its model folder is gone. To train it again, delete the run or choose another `out`."
            )
        return None
    if stopped and not all(runtime.gather(folder.checkpoint.exists())):
        raise DebiasQAError(f"To resume, every machine must see {folder.checkpoint}. Share or copy it.")
    try:
        checkpoints = ResumeState(folder.checkpoint, name)
        return fit(network, task.stack, task.inputs, settings, checkpoints, threshold)
    except DebiasQAError:
        if runtime.is_main:
            folder.abandon()
        raise


def _calibrate(model: TorchModel, network: TorchNetwork, task: Task, threshold: float | None) -> Calibrated:
    """Ready the plugins. `threshold` is for a model that has no saved one."""
    began, settings, inputs = time.perf_counter(), task.settings, task.inputs
    sources = inputs.by_source(settings.language) if task.stack.members else {}
    calibrate(network, task.stack, task.uncalibrated, sources)
    stack, tuned = tune(network, task.stack, sources, settings.scorer_name)
    if inputs.train:
        reader = model.reader(network, stack, settings, cache=True)
        tuned += measure(reader, stack, inputs.train.examples, settings.scorer_name)

    def under(stack: PluginStack) -> PostprocessedReader:
        saved = model.null_threshold(stack)
        finish = Postprocessor(threshold if saved is None else saved)
        return PostprocessedReader(model.reader(network, stack, settings, cache=True), finish)

    main = under(stack)
    if not inputs.threshold:
        # Saved confidence no longer holds once plugins are calibrated anew.
        holds = not inputs.train
        finish = model.finish(stack, network, settings.null_threshold, confidence=holds)
        if isinstance(settings, RunSettings):  # Once it is trained here, it is foreign no more.
            finish = replace(finish, default_threshold=None)
        if finish.null_threshold is None:
            finish = finish.with_threshold(threshold)
        main = main._replace(finish=finish)
    sweep = [(variant.option, variant.value, under(variant.within(stack, network))) for variant in task.sweep]
    lineup = ModelVariants(main, sweep, under(stack.without_inference()) if stack.inference else None)
    return Calibrated(lineup, stack, tuned, time.perf_counter() - began)


def _check_threshold(model: Model, task: Task) -> None:
    """Refuse, before any plugin is calibrated, a saved threshold that the task would outdate and use."""
    if isinstance(model, TorchModel) and not task.inputs.threshold and task.settings.null_threshold is None:
        model.check_threshold(task.stack, varied=bool(task.sweep or task.uncalibrated))


def _check_measuring(task: Task) -> None:
    source = task.inputs.train
    if (pending := task.stack.unmeasured) and not (source and has_documents(source.examples)):
        raise DebiasQAError(
            f"Plugin '{pending[0].name}' must first measure the model on labelled questions with documents. "
            "Use `debiasqa evaluate --calibrate SRC --out DIR`, with `distractors` for single passages."
        )


def _measure(model: TextModel, tasks: Sequence[Task]) -> list[Calibrated]:
    """The step "calibrate" for a function or a language model."""
    settings, inputs = tasks[0].settings, tasks[0].inputs
    plain, ready = model.reader(settings), []
    readers = [replace(plain, stack=task.stack) for task in tasks]
    sources = [task.inputs.train.examples if task.inputs.train else [] for task in tasks]
    measuring = sum(map(calls_to_measure, (task.stack for task in tasks), sources))
    if measuring or len(inputs.evals) > 1:  # Each pass tells its own number, but that is too late.
        compared = [plain] if any(task.stack.members for task in tasks) else []
        examples = [example for selection in inputs.evals for example in selection.examples]
        scoring = sum(len(reader.readings(e)) for reader in (*readers, *compared) for e in examples)
        _log.warning("In all, the reader will be called at most %s times.", f"{measuring + scoring:,}")
    for task, reader, source in zip(tasks, readers, sources, strict=True):
        began = time.perf_counter()
        measured = measure(reader, task.stack, source, settings.scorer_name)
        lineup = ModelVariants(
            PostprocessedReader(reader), plain=PostprocessedReader(plain) if task.stack.members else None
        )
        ready.append(Calibrated(lineup, task.stack, measured, time.perf_counter() - began))
    return ready


def _save(model: TorchModel, network: TorchNetwork, task: Task, ready: Calibrated, folder: RunFolder) -> None:
    finish = ready.lineup.main.finish
    beside = needs(
        ready.stack.records(),
        dict(task.settings),
        threshold=finish.for_answering().null_threshold,
        chooses_threshold=bool(task.inputs.threshold),
        confidence=bool(task.inputs.confidence or finish.confidence),
    )
    remove(folder.model)  # From an earlier attempt at this same run.
    with atomic_tensors(folder.model, folder=True) as draft:
        network.pretrained.save(draft, beside)
    write_tensors(folder.plugin_state, model.plugin_state(ready.stack))


def _result(
    task: Task, runtime: Runtime, fitted: Fitted | None, ready: Calibrated, assessment: Assessment
) -> Result:
    settings, inputs = task.settings, task.inputs
    model, plugins, precision, effective = ready.lineup.main.reader.describe()
    data = {"train": fitted.data} if fitted else {}
    if inputs.train and (fitted is None or fitted.model):  # The training was not ours.
        data["calibrate"] = inputs.train.record()
    options = {f"{p.name}.{option}": value for p in plugins for option, value in p.options.items()}
    config = settings.model_dump(mode="json") | dict(fitted.config if fitted else {})
    return Result(
        command="run" if isinstance(settings, RunSettings) else "evaluate",
        out=None,
        config=config
        | {**effective, "plugins": sorted(plugin.name for plugin in plugins), "options": options},
        plugins=list(plugins),
        model=(fitted and fitted.model) or model,
        data=data | inputs.held_out_records() | assessment.data,
        seed=config.get("seed"),
        device=runtime.device_name,
        precision=precision,
        processes=runtime.processes,
        versions=versions(),
        scorer=settings.scorer_name,
        saw_eval_inputs=inputs.overlap() > 0
        or any(p.calibration and p.calibration["source"] == "eval" for p in plugins),
        timings={
            "train_seconds": fitted.seconds if fitted else 0.0,
            "calibrate_seconds": ready.seconds,
            "eval_seconds": assessment.seconds,
        },
        training=fitted.training if fitted else None,
        tuned=list(ready.tuned),
        without_inference_plugins=assessment.without_inference_plugins,
        sweep=assessment.sweep,
        confidence=assessment.confidence,
        starting_model=fitted.starting_model if fitted else None,
        **assessment.outcome.model_dump(),
    )
