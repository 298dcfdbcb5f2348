"""Carrying out the cells that share a trained model."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath

from filelock import FileLock, Timeout

from debiasqa._bench.plan import Cell
from debiasqa._errors import DebiasQAError, first_line
from debiasqa._inference.calibration import Calibrated, calibrate, plan_tunings, tuning_size
from debiasqa._inference.reader import System
from debiasqa._inference.sweep import plan_sweep
from debiasqa._plugins.stack import Stack
from debiasqa._runs.assessment import assess
from debiasqa._runs.folder import RunFolder, file_name
from debiasqa._runs.inputs import Inputs, Selection, draw_training, read, read_train
from debiasqa._runs.record import make_result, plugin_record
from debiasqa._runs.result import CellRecord, Result
from debiasqa._runs.run import FREE_TO_CHANGE, load_stack, run_in
from debiasqa._runs.saved import SavedModel
from debiasqa._runs.settings import EvaluateSettings, Settings
from debiasqa._training.runtime import Runtime

_log = logging.getLogger("debiasqa")

MODELS = "models"
"""The folder of trained models, beside the results. Git is told to leave it out."""

Faults = dict[Path, str]
"""Why cells failed, by their paths."""


def carry_out(cells: Sequence[Cell], out: Path, device: str) -> Faults:
    """Train or reopen the job's model, and write each cell's result. Only an interrupt raises."""
    faults: Faults = {}
    with _recording(faults, cells, out):
        first = cells[0].training
        runtime = Runtime.start(device, first.precision, compiled=first.compile, join=False)
        source = read_train(first)
        evals = {data: read_eval(cell) for data, cell in {cell.data: cell for cell in cells}.items()}
        # A tuning can take questions away from training, and so need a model of its own.
        shares: dict[str, list[tuple[Cell, Inputs]]] = {}
        for cell in cells:
            with _recording(faults, [cell], out):
                inputs = replace(draw_for(cell, source), evals=[evals[cell.data]])
                assert inputs.train is not None
                shares.setdefault(inputs.train.record().sha256, []).append((cell, inputs))
        for share in shares.values():
            with _recording(faults, [cell for cell, _ in share], out):
                _train_and_score(share, out, runtime, faults)
    return faults


def read_eval(cell: Cell) -> Selection:
    return replace(read(cell.settings.eval[0], cell.settings).sampled(cell.settings.max_eval), name=cell.data)


def draw_for(cell: Cell, source: Selection) -> Inputs:
    settings = cell.settings
    if cell.subset == "control":
        biased = draw_training(source, settings.model_copy(update={"answer_sentence": "1"}), 0).train
        assert biased is not None
        settings = settings.model_copy(update={"max_train": len(biased.examples)})
    return draw_training(source, settings, tuning_size(load_stack(settings)))


def _train_and_score(
    share: Sequence[tuple[Cell, Inputs]], out: Path, runtime: Runtime, faults: Faults
) -> None:
    cell, inputs = share[0]
    stack = load_stack(cell.training)
    evals = {cell.data: inputs.evals[0] for cell, inputs in share}
    sees_eval = any((ask := m.plugin.calibration()) and ask.source == "eval" for m in stack.members)
    for_training = replace(
        inputs,
        evals=list(evals.values()) if sees_eval else [],
        tuning=inputs.tuning if tuning_size(stack) else None,
    )
    folder = RunFolder(out / MODELS / _model_name(cell, stack, for_training, runtime))
    with _alone(folder.path):
        trained = run_in(folder, cell.training, stack, for_training, runtime, resume=True)
        given = cell.training.model_dump(include=set(Settings.model_fields) - {"model", "options"})
        saved = SavedModel(folder.path, EvaluateSettings, given)
        system = saved.open(runtime)
        for data in evals:
            ready = []
            for cell, inputs in share:
                with _recording(faults, [cell], out):
                    if cell.data == data and not cell.is_finished(out):
                        ready.append((cell, inputs, *_calibrated(system, cell, inputs)))
            # If their shared pass fails, each goes alone, so that one plugin's fault stays its own.
            for together in [ready, *([one] for one in ready if len(ready) > 1)]:
                if left := [one for one in together if not one[0].is_finished(out)]:
                    with _recording(faults if len(together) == 1 else {}, [one[0] for one in left], out):
                        _score(left, trained, out)


def _calibrated(system: System, cell: Cell, inputs: Inputs) -> tuple[System, Calibrated]:
    added = [member for member in load_stack(cell.settings).members if not member.trains]
    own = system.adding(added)
    return own, calibrate(own, added, inputs, plan_tunings(own.stack), cell.settings.language)


def _score(ready: Sequence[tuple[Cell, Inputs, System, Calibrated]], trained: Result, out: Path) -> None:
    entrants = [(system, plan_sweep(cell.settings.sweep, system.stack)) for cell, _, system, _ in ready]
    assessments = assess(entrants, ready[0][1], ready[0][0].settings)
    for (cell, inputs, system, calibrated), assessment in zip(ready, assessments, strict=True):
        added = [plugin_record(m) for m in system.stack.members if not m.trains]
        result = make_result(
            cell.settings,
            system,
            assessment,
            inputs=inputs,
            out=None,
            plugins=trained.plugins + added,
            data={"train": trained.data["train"]},
            calibrated=replace(calibrated, tuned=trained.tuned + calibrated.tuned),
            train_seconds=trained.timings["train_seconds"],
            training=trained.training,
        )
        result.model, result.device = trained.model, trained.device
        result.cell = CellRecord(method=cell.method, asked=cell.asked)
        if cell.subset == "control":
            result.config["max_train"] = trained.data["train"].questions
        RunFolder(out / cell.path).finish(_without_paths(result), {}, assessment.spans)


def _without_paths(result: Result) -> Result:
    """Results get published, so a file keeps only its name."""

    def shortened(source: str) -> str:
        return PurePath(source).name if Path(source).expanduser().exists() else source

    result = result.model_copy(deep=True)
    result.config |= {
        "train": shortened(result.config["train"]),
        "eval": list(map(shortened, result.config["eval"])),
    }
    for record in result.data.values():
        record.source = shortened(record.source)
    return result


def _model_name(cell: Cell, stack: Stack, inputs: Inputs, runtime: Runtime) -> str:
    """A name that changes with anything that would change the model."""
    settings = cell.training
    parts = [inputs.train, inputs.threshold, inputs.tuning, *inputs.evals]
    identity = [
        settings.model_dump(mode="json", exclude={*FREE_TO_CHANGE, "train", "plugins"}),
        [(member.name, member.version) for member in stack.members],
        [part.record().sha256 for part in parts if part],
        runtime.precision,
    ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    plugins = "+".join(member.name for member in stack.members) or "none"
    return file_name(f"{cell.path.parent.name}-{plugins}-seed{settings.seed}-{digest}")


@contextmanager
def _alone(model: Path) -> Iterator[None]:
    try:
        lock = FileLock(model.with_name(f"{model.name}.lock"), blocking=False).acquire()
    except Timeout as error:
        raise DebiasQAError(f"Another process is at work on {model}.") from error
    with lock:
        yield


@contextmanager
def _recording(faults: Faults, cells: Sequence[Cell], out: Path) -> Iterator[None]:
    """Put an error down to those of `cells` that have no result, and go on."""
    try:
        yield
    except Exception as error:
        cause = (
            str(error) if isinstance(error, DebiasQAError) else f"{type(error).__name__}: {first_line(error)}"
        )
        _log.warning("%s", cause, exc_info=not isinstance(error, DebiasQAError))
        for cell in cells:
            if not RunFolder(out / cell.path).result.exists():
                faults.setdefault(cell.path, cause)
