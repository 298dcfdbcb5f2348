"""`run`: load a model, train it, calibrate it, save it and evaluate it."""

from __future__ import annotations

import logging
import os
import shlex
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from debiasqa._api.keywords import RunKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._data.fields import as_fields, question_for
from debiasqa._model.runtime import Runtime
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.specs import name_of
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.calibration import tuning_size
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.postprocessor import holds_for_any_plugins
from debiasqa._runner.calibrate import calibrate
from debiasqa._runner.evaluate import evaluate
from debiasqa._runner.inputs import read_for_run
from debiasqa._runner.load import computing, load_stack, load_to_train
from debiasqa._runner.save import claim, save, save_result, save_rows
from debiasqa._runner.task import Evaluated, Task
from debiasqa._runner.train import is_finished, train
from debiasqa._store.folder import RunFolder, output_path, rows_path
from debiasqa._store.result import Result, RunManifest
from debiasqa._store.settings import RunSettings, Use
from debiasqa._training.trackers import tracker_classes
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.hub import Loading

_log = logging.getLogger("debiasqa")


@public_with_settings
def run(
    *,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    tokenizer: Any = None,
    rows: str | os.PathLike[str] | None = None,
    **settings: Unpack[RunKeywords],
) -> dict[str, Any]:
    """Train a model with plugins, and then calibrate, save and evaluate it.

    Args:
        config: A TOML file of settings. Those that are passed as keywords win over it.
        out: The run's folder. By default it is a new one under `runs/`.
        resume: Go on with the stopped run in `out`. If no settings are given, they are read from there.
        tokenizer: The tokenizer of a loaded model.
        rows: A `.csv` or `.jsonl` file to write with one row for each question, for error analysis.
        **settings: The flags of `debiasqa run`, with underscores. `--set` is
            `options={"plugin.option": value}`. `model` may be a loaded model, of which a copy is trained.
            Any source of questions may be a DataFrame, a Dataset or a list of dicts.

    Returns:
        What the run's `result.json` holds. Its `scores` are by evaluation set, and then by slice.

    Example:
        ```python
        import debiasqa

        result = debiasqa.run(plugins="rotate", train="demo:train", eval="demo:test", out="runs/rotate")
        for name, scores in result["scores"].items():
            print(name, scores["all"]["f1"])
        ```
    """
    if resume and out is None:
        raise DebiasQAError("`resume=True` needs the run's folder as `out`.")
    folder = None if out is None else RunFolder(output_path(out))
    begun = folder.read_manifest() if resume and folder and folder.manifest.exists() else None
    table = rows_path(rows)
    start, resolved = _open_start(config, settings, tokenizer, folder if resume else None, begun)
    runtime = Runtime.start(resolved.device, resolved.precision, compiled=resolved.compile)
    if folder is None:
        folder = RunFolder(runtime.on_main(lambda: _new_folder(resolved)))
    runtime.on_main(lambda: folder.check_free(resume=resume))
    task = _plan(start, resolved, begun)

    with _telling_how_to_resume(folder):
        evaluated = _take_steps(start, task, folder, runtime, resolved.seed, resume)
    _warn_if_worse(evaluated.result)
    if table:
        save_rows(evaluated, table, runtime)
    return evaluated.result.model_dump(mode="json")


def _take_steps(
    start: TorchModel, task: Task, folder: RunFolder, runtime: Runtime, seed: int, resume: bool
) -> Evaluated:
    """Load, train, calibrate, save and evaluate."""
    with computing(runtime, seed):
        model = load_to_train(start, task, runtime, folder)
        with claim(folder, runtime, resume=resume):
            if is_finished(model, task, folder):
                return Evaluated(runtime.on_main(folder.read_result), spans={}, rows={})
            trained = train(model, task, folder)
            calibrated = calibrate(model, task)
            save(model, calibrated, folder, runtime)
            evaluated = evaluate(calibrated, runtime, trained, folder)
            save_result(model, calibrated, evaluated, folder, runtime)
            return evaluated


def _open_start(
    config: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
    tokenizer: Any,
    resumed: RunFolder | None,
    begun: RunManifest | None,
) -> tuple[TorchModel, RunSettings]:
    """Open the starting model, and resolve the settings, with those that the model brings along."""
    model = given.get("model")
    start = None
    if not isinstance(model, str | os.PathLike | None):
        start = TorchModel(model, tokenizer)
        given = {**given, "model": start.name}
    settings = _resolve(config, given, resumed)
    settings.check_trainable()
    tracker_classes(settings.track)  # An unknown tracker is refused here, before any long work.
    if start is None:
        # A run that has begun goes on from the same weights, whatever was uploaded to the Hub since.
        commit = begun.identity.model_revision if begun else None
        start = TorchModel(settings.model, tokenizer, Loading(commit=commit))

    inherited = {name: value for name, value in start.inherited(RunSettings).items() if value is not None}
    not_given = {name: value for name, value in inherited.items() if name not in settings.model_fields_set}
    settings = settings.model_copy(update=not_given)
    if settings.fields and "fields" in inherited:
        # A field that was named without a question keeps the one that the starting run was trained on.
        own = {name: None if asks == question_for(name) else asks for name, asks in settings.fields.items()}
        settings = settings.model_copy(update={"fields": as_fields(own, known=inherited["fields"])})
    if begun:
        settings = settings.with_saved_split(begun.config)
    if begun and settings.max_question is None:
        # A run that began with a limit on its questions keeps it.
        settings = settings.model_copy(update={"max_question": begun.config.get("max_question")})
    return start, settings


def _resolve(
    config: str | os.PathLike[str] | None, given: Mapping[str, Any], resumed: RunFolder | None
) -> RunSettings:
    """Layer the settings. A bare `--resume` takes them from the folder, and any other repeats them all."""
    named = {name for name, value in given.items() if value is not None}
    is_bare = config is None and named <= set(RunSettings.named(Use.EXECUTION))
    if resumed is None or not is_bare:
        return RunSettings.resolve(config, given)
    if not resumed.manifest.exists():
        raise DebiasQAError(
            f"{resumed.path} holds no run to resume. Check `out`, or give the run's settings."
        )
    return RunSettings.layered(resumed.read_manifest().config, given)


def _plan(start: TorchModel, settings: RunSettings, begun: RunManifest | None) -> Task:
    """Load the plugins and read the questions, so that mistakes in them show before the model is loaded."""
    # A release may change a plugin's defaults. A run that has begun keeps those that it began with.
    stack = load_stack(settings, begun.identity.plugin_defaults() if begun else None)
    sweep = plan_sweep(settings.sweep, stack)
    # A run that has begun keeps its scorer, even one that does not suit its text.
    reading = settings.model_copy(update={"scorer": settings.scorer_name}) if begun else settings
    inputs = read_for_run(reading, tuning_size(stack))
    if not inputs.threshold and settings.null_threshold is None:
        threshold = _kept_threshold(start, settings)
        if not begun:
            _check_kept_threshold(start, threshold, stack)
        settings = settings.model_copy(update={"null_threshold": threshold})
    return Task(settings, inputs, stack, uncalibrated=stack.members, sweep=sweep)


def _kept_threshold(start: TorchModel, settings: RunSettings) -> float | None:
    """Return the starting run's null threshold, for training questions on which none can be chosen."""
    threshold = start.result.plain.null_threshold if start.result else None
    warning = 'Every training question has an answer, so tuning weakens any skill at saying "no answer".'
    if threshold is not None:
        _log.warning("%s Its null threshold is kept.", warning)
    elif settings.preset == "adapt":
        _log.warning("%s If you need that, add unanswerable ones.", warning)
    return threshold


def _check_kept_threshold(start: TorchModel, threshold: float | None, stack: PluginStack) -> None:
    """Refuse a kept threshold that the run's inference plugins would put out of place."""
    if stack.inference and not holds_for_any_plugins(threshold):
        raise DebiasQAError(
            f"The null threshold of {start.name} was not chosen for plugin '{stack.inference[0].name}', "
            "and no training question is unanswerable, so no other can be. Add some that are, or pass "
            "`null_threshold`."
        )


@contextmanager
def _telling_how_to_resume(folder: RunFolder) -> Iterator[None]:
    """Add the command that goes on with the run to the message of an interrupt."""
    try:
        yield
    except KeyboardInterrupt as stop:
        if not folder.manifest.exists():
            raise
        command = f"debiasqa run --resume --out {shlex.quote(str(folder.path))}"
        raise KeyboardInterrupt(f"{str(stop) or 'Interrupted.'} To continue: {command}") from None


def _warn_if_worse(result: Result) -> None:
    if result.starting_model is None:
        return
    for name, scores in result.starting_model.scores.items():
        before, after = scores["all"]["f1"], result.scores[name]["all"]["f1"]
        if after < before:
            _log.warning("Tuning made the model worse on %s: F1 fell from %.2f to %.2f.", name, before, after)


def _new_folder(settings: RunSettings) -> Path:
    """Name a new folder under `runs/` after the time and the plugins."""
    plugins = "+".join(map(name_of, settings.plugins)) or "none"
    return output_path(Path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{plugins}-{uuid.uuid4().hex[:4]}"))
