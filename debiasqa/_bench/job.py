"""Carrying out the cells that share a trained model."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from debiasqa._bench.chat_job import score_chat
from debiasqa._bench.plan import Cell
from debiasqa._model.runtime import Runtime
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._runner.calibration import tuning_size
from debiasqa._runner.inputs import Inputs, Selection, draw_training, read, read_train
from debiasqa._runner.sequence import Task, execute, load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import (
    Identity,
    changes,
    digest,
    has_unchecked_code,
    identity,
    of_run,
)
from debiasqa._store.result import Result
from debiasqa._store.seen import Seen
from debiasqa._store.stored import MODELS
from debiasqa._util.errors import DebiasQAError, first_line
from debiasqa._util.files import file_name, remove

_log = logging.getLogger("debiasqa")

HELD = "Another `bench` is at work on it, or on its model."

Faults = dict[Path, str]
"""Why cells have no result, by their paths."""

_Share = Sequence[tuple[Cell, Inputs]]


def run_job(cells: Sequence[Cell], out: Path, device: str) -> Faults:
    """Train or reopen the job's model, and write each cell's result. Only an interrupt raises."""
    faults: Faults = {}
    with ExitStack() as locks, _recording(faults, cells):
        cells = _claim(cells, out, locks, faults)
        if not cells:
            return faults
        first = cells[0].settings
        runtime = Runtime.start(device, first.precision, compiled=first.compile, join=False)
        source = read_train(first)
        # Subsets differ in what they train on. Leaving out the whole source gives all rows one test set.
        in_source = Seen().plus(source.examples)
        by_data = {cell.data: cell for cell in cells}
        evals = {data: read_eval(cell).without(in_source) for data, cell in by_data.items()}
        if cells[0].is_chat:
            for data, scored in evals.items():
                score_chat([cell for cell in cells if cell.data == data], source, scored, out, runtime)
            return faults
        # A tuning can take questions away from training, and so need a model of its own.
        shares: dict[str, list[tuple[Cell, Inputs]]] = {}
        for cell in cells:
            with _recording(faults, [cell]):
                inputs = _draw(cell, source).scored_on([evals[cell.data]])
                assert inputs.train is not None
                shares.setdefault(inputs.train.sha256, []).append((cell, inputs))
        for share in shares.values():
            with _recording(faults, [cell for cell, _ in share]):
                _train_and_score(share, out, runtime, faults)
    return faults


def _claim(cells: Sequence[Cell], out: Path, locks: ExitStack, faults: Faults) -> list[Cell]:
    """Lock the cells against other suites, and return those that are free and have no result."""
    claimed = []
    for cell in cells:
        path = out / MODELS / "locks" / f"{cell.path}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            locks.enter_context(FileLock(path, blocking=False))
        except Timeout:
            faults[cell.path] = HELD
            continue
        if not RunFolder(out / cell.path).result.exists():
            claimed.append(cell)
    return claimed


def read_eval(cell: Cell) -> Selection:
    return replace(read(cell.settings.eval[0], cell.settings).sampled(cell.settings.max_eval), name=cell.data)


def _draw(cell: Cell, source: Selection) -> Inputs:
    settings = cell.settings
    if cell.subset == "control":
        biased = draw_training(source, settings.model_copy(update={"answer_sentence": "1"}), 0).train
        assert biased is not None
        settings = settings.model_copy(update={"max_train": len(biased.examples)})
    return draw_training(source, settings, tuning_size(load_stack(settings)))


def _train_and_score(share: _Share, out: Path, runtime: Runtime, faults: Faults) -> None:
    cell, inputs = share[0]
    stack = load_stack(cell.training)
    evals = {cell.data: inputs.evals[0] for cell, inputs in share}
    sees_eval = any((ask := m.calibration()) and ask.source == "eval" for m in stack.members)
    inputs = replace(
        inputs,
        evals=list(evals.values()) if sees_eval else [],
        tuning=inputs.tuning if tuning_size(stack) else None,
    )
    folder = _model_folder(out, cell, identity(cell.training, stack.records(), inputs.described()))
    try:
        lock = FileLock(f"{folder.path}.lock", blocking=False).acquire()
    except Timeout:
        faults |= {cell.path: HELD for cell, _ in share}
        return
    with lock:
        if folder.result.exists() and not folder.model.is_dir():
            _log.warning("The model of %s is gone, so it is trained again.", folder.path)
            remove(folder.path)
        execute(
            [Task(cell.training, inputs, stack, stack.members)],
            TorchModel(cell.settings.model).with_plugins(PluginStack()),
            runtime,
            folder=folder,
            train=True,
            resume=True,
        )
        for left in _by_questions(share):
            if len(left) > 1:
                with suppress(Exception):  # Each then goes alone, so that one plugin's fault stays its own.
                    _score(left, folder, out, runtime)
                    continue
            for one in left:
                with _recording(faults, [one[0]]):
                    _score([one], folder, out, runtime)


def _by_questions(share: _Share) -> list[_Share]:
    """Group the cells that one pass over an evaluation set can score."""
    groups: dict[tuple[str, str, bool], list[tuple[Cell, Inputs]]] = {}
    for cell, inputs in share:
        [scored] = inputs.evals
        groups.setdefault((cell.data, scored.sha256, scored.all_seen), []).append((cell, inputs))
    return list(groups.values())


def _model_folder(out: Path, cell: Cell, wanted: Identity) -> RunFolder:
    """The folder that holds the model with this identity, or else a new one."""
    stem = file_name(
        f"{cell.path.parent.name}-{'+'.join(wanted['--plugins']) or 'none'}-seed{cell.settings.seed}"
    )
    for path in sorted((out / MODELS).glob(f"{cell.path.parent.name}-*-seed{cell.settings.seed}-*/")):
        with suppress(DebiasQAError):
            folder = RunFolder(path)
            stored = of_run(folder.read_manifest())
            if changes(stored, wanted):
                continue
            if not has_unchecked_code(stored, wanted):
                return folder
            if _has_same_versions(folder, cell):
                _log.warning("%s is from an earlier release, so its plugins' code cannot be checked.", path)
                return folder
    return RunFolder(out / MODELS / f"{stem}-{digest(wanted)}")


def _has_same_versions(folder: RunFolder, cell: Cell) -> bool:
    """All that the first release recorded of code, and only at the end. A file's version is its hash."""
    if not folder.result.exists():
        return not any(":" in spec for spec in cell.training.plugins)
    stored = {(p.name, p.version) for p in folder.read_result().plugins if not p.is_bundled}
    return stored <= {(plugin.name, plugin.version) for plugin in cell.plugins.values()}


def _score(share: _Share, model: RunFolder, out: Path, runtime: Runtime) -> None:
    saved, trained, tasks = TorchModel(model.path), model.read_result(), []
    for cell, inputs in share:
        stack = saved.plugins(cell.settings.plugins, cell.options(trains=False), cell.settings.seed)
        added = [member for member in stack.members if not member.role.trains]
        tasks.append(Task(cell.settings, inputs, stack, added, plan_sweep(cell.settings.sweep, stack)))
    for (cell, _), (result, spans, _) in zip(share, execute(tasks, saved, runtime), strict=True):
        RunFolder(out / cell.path).finish(cell.published(_with_training(cell, result, trained)), {}, spans)


def _with_training(cell: Cell, scored: Result, trained: Result) -> Result:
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
    """Put an error down to `cells`, and go on."""
    try:
        yield
    except Exception as error:
        ours = isinstance(error, DebiasQAError)
        cause = str(error) if ours else f"{type(error).__name__}: {first_line(error)}"
        _log.warning("%s", cause, exc_info=not ours)
        for cell in cells:
            faults.setdefault(cell.path, cause)
