"""Carrying out the cells that share a trained model."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from debiasqa._bench.chat_job import score_chat
from debiasqa._bench.models import model_folder
from debiasqa._bench.plan import Cell
from debiasqa._bench.questions import EvalSet, TrainingSource, as_stored, read_eval, read_source
from debiasqa._model.runtime import Runtime
from debiasqa._model.sweep import plan_sweep
from debiasqa._readers.extractive.calibration import tuning_size
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._runner.calibrate import calibrate
from debiasqa._runner.evaluate import evaluate, evaluate_together
from debiasqa._runner.inputs import Inputs, Selection, draw_training
from debiasqa._runner.load import computing, load, load_stack, load_to_train
from debiasqa._runner.save import claim, save, save_result
from debiasqa._runner.task import Task
from debiasqa._runner.train import is_finished, train
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import identity
from debiasqa._store.result import Result
from debiasqa._store.stored import MODELS
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.files import remove

_log = logging.getLogger("debiasqa")

HELD = "Another `bench` is at work on it, or on its model."

Faults = dict[Path, str]
"""Why cells have no result, by their paths."""


class _Planned(NamedTuple):
    """A cell with its questions."""

    cell: Cell
    inputs: Inputs
    source: TrainingSource
    scored: EvalSet


def run_job(cells: Sequence[Cell], out: Path, device: str) -> Faults:
    """Train or reopen the job's model, and write each cell's result. Only an interrupt raises."""
    faults: Faults = {}
    with ExitStack() as locks, _recording(faults, cells):
        cells = _lock(cells, out, locks, faults)
        if not cells:
            return faults
        settings = cells[0].settings
        runtime = Runtime.start(device, settings.precision, compiled=settings.compile, join=False)
        source = read_source(cells[0])
        seen = source.seen()
        cell_by_scoring = {cell.scoring: cell for cell in cells}
        evals = {scoring: read_eval(cell).without(seen) for scoring, cell in cell_by_scoring.items()}
        if cells[0].is_chat:
            for scoring, scored in evals.items():
                score_chat([cell for cell in cells if cell.scoring == scoring], source, scored, out, runtime)
            return faults

        # A tuning can take questions away from training, and so need a model of its own.
        by_training_data: dict[str, list[_Planned]] = {}
        for cell in cells:
            with _recording(faults, [cell]):
                scored = evals[cell.scoring]
                inputs = _draw(cell, source.pool).scored_on([scored.selection])
                assert inputs.train is not None
                group = by_training_data.setdefault(inputs.train.sha256, [])
                group.append(_Planned(cell, inputs, source, scored))
        for group in by_training_data.values():
            with _recording(faults, [planned.cell for planned in group]):
                _train_and_score(group, out, runtime, faults)
    return faults


def _lock(cells: Sequence[Cell], out: Path, locks: ExitStack, faults: Faults) -> list[Cell]:
    """Lock the cells against other suites, and return those that are free and have no result."""
    to_do = []
    for cell in cells:
        path = out / MODELS / "locks" / f"{cell.path}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            locks.enter_context(FileLock(path, blocking=False))
        except Timeout:
            faults[cell.path] = HELD
            continue
        if not RunFolder(out / cell.path).result.exists():
            to_do.append(cell)
    return to_do


def _draw(cell: Cell, source: Selection) -> Inputs:
    """Draw a cell's training questions. The control has as many as the first-sentence subset."""
    settings = cell.settings
    if cell.subset == "control":
        biased = draw_training(source, settings.model_copy(update={"answer_sentence": "1"}), 0).train
        assert biased is not None
        settings = settings.model_copy(update={"max_train": len(biased.examples)})
    return draw_training(source, settings, tuning_size(load_stack(settings)))


def _train_and_score(group: Sequence[_Planned], out: Path, runtime: Runtime, faults: Faults) -> None:
    """Train the model that these cells share, unless it is stored, and score each cell on it."""
    first = group[0].cell
    task = _training_task(group)
    folder = model_folder(out, first, identity(first.training, task.stack.records(), task.inputs.described()))
    try:
        lock = FileLock(f"{folder.path}.lock", blocking=False).acquire()
    except Timeout:
        for planned in group:
            faults[planned.cell.path] = HELD
        return
    with lock:
        if folder.result.exists() and not folder.model.is_dir():
            _log.warning("The model of %s is gone, so it is trained again.", folder.path)
            remove(folder.path)
        _train(first, task, folder, runtime)
        for together in _by_questions(group):
            if len(together) > 1:
                # If this fails, each cell goes alone below, so that one plugin's fault stays its own.
                with suppress(Exception):
                    _score(together, folder, out, runtime)
                    continue
            for planned in together:
                with _recording(faults, [planned.cell]):
                    _score([planned], folder, out, runtime)
        remove(folder.kept_answers)


def _training_task(group: Sequence[_Planned]) -> Task:
    """Plan the shared model's run. It gets only the questions that its own plugins need."""
    cell, inputs = group[0].cell, group[0].inputs
    stack = load_stack(cell.training)
    requests = [member.calibration() for member in stack.members]
    evals = {}
    if any(request and request.source == "eval" for request in requests):
        evals = {planned.cell.data: planned.inputs.evals[0] for planned in group}
    tuning = inputs.tuning if tuning_size(stack) else None
    inputs = replace(inputs, evals=list(evals.values()), tuning=tuning)
    return Task(cell.training, inputs, stack, uncalibrated=stack.members)


def _train(cell: Cell, task: Task, folder: RunFolder, runtime: Runtime) -> None:
    """Make the shared model's run folder, or go on with it."""
    with computing(runtime, cell.training.seed):
        model = load_to_train(TorchModel(cell.settings.model), task, runtime, folder)
        with claim(folder, runtime, resume=True):
            if is_finished(model, task, folder):
                return
            trained = train(model, task, folder)
            calibrated = calibrate(model, task)
            save(model, calibrated, folder, runtime)
            evaluated = evaluate(calibrated, runtime, trained, folder)
            save_result(model, calibrated, evaluated, folder, runtime)


def _by_questions(group: Sequence[_Planned]) -> list[list[_Planned]]:
    """Group the cells that one pass over an evaluation set can score."""
    groups: dict[tuple[Any, ...], list[_Planned]] = {}
    for planned in group:
        [scored] = planned.inputs.evals
        groups.setdefault((planned.cell.scoring, scored.sha256, scored.all_seen), []).append(planned)
    return list(groups.values())


def _score(group: Sequence[_Planned], folder: RunFolder, out: Path, runtime: Runtime) -> None:
    """Calibrate each cell's inference plugins on the model in `folder`, and write the cells' results."""
    saved = TorchModel(folder.path)
    trained = folder.read_result()
    tasks = []
    for cell, inputs, _, _ in group:
        stack = saved.plugins(cell.settings.plugins, cell.options(trains=False), cell.settings.seed)
        added = [member for member in stack.members if not member.role.trains]
        tasks.append(Task(cell.settings, inputs, stack, added, plan_sweep(cell.settings.sweep, stack)))

    with computing(runtime, group[0].cell.settings.seed):
        model = load(saved, tasks, runtime)
        calibrated = [calibrate(model, task) for task in tasks]
        evaluated = evaluate_together(calibrated, runtime, folder)

    for (cell, _, source, scored), one in zip(group, evaluated, strict=True):
        whole = one._replace(result=_with_training(cell, one.result, trained))
        result, spans, rows = as_stored(cell, whole, source, scored)
        RunFolder(out / cell.path).finish(result, rows, spans)


def _with_training(cell: Cell, scored: Result, trained: Result) -> Result:
    """Add what the shared model's result says of its training to a cell's result."""
    data = {role: record for role, record in scored.data.items() if role != "calibrate"}
    size = {"max_train": trained.data["train"].questions} if cell.subset == "control" else {}
    return scored.model_copy(
        update={
            "config": scored.config | size,
            "data": {"train": trained.data["train"]} | data,
            "model": trained.model,
            "device": trained.device,
            "precision": trained.precision,
            "timings": scored.timings | {"train_seconds": trained.timings["train_seconds"]},
            "training": trained.training,
            "tuned": trained.tuned + scored.tuned,
        }
    )


@contextmanager
def _recording(faults: Faults, cells: Sequence[Cell]) -> Iterator[None]:
    """Record any error as the fault of `cells`, and go on."""
    try:
        yield
    except Exception as error:
        is_expected = isinstance(error, DebiasQAError)
        cause = str(error) if is_expected else f"{type(error).__name__}: {first_line(error)}"
        _log.warning("%s", cause, exc_info=not is_expected)
        for cell in cells:
            faults.setdefault(cell.path, cause)
