"""The step "save": holding a run folder, and writing the model and then the result into it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from debiasqa._evaluation.analysis import write_rows
from debiasqa._model.runtime import Runtime
from debiasqa._readers.extractive.bare import needs
from debiasqa._readers.model import DEFAULT_THRESHOLD, LoadedModel
from debiasqa._runner.task import Calibrated, Evaluated
from debiasqa._store.folder import RunFolder
from debiasqa._store.seen import write_seen

_log = logging.getLogger("debiasqa")


@contextmanager
def claim(folder: RunFolder, runtime: Runtime, *, resume: bool = False) -> Iterator[None]:
    """Hold the folder against other runs. Under a launcher, the main process holds it for all."""
    with ExitStack() as lock:
        runtime.on_main(lambda: lock.enter_context(folder.claimed(resume=resume)))
        yield


def save(model: LoadedModel, calibrated: Calibrated, folder: RunFolder, runtime: Runtime) -> None:
    """Write the weights and the plugins' state. This comes before `evaluate`, to outlast a failure there."""
    task, postprocessor = calibrated.task, calibrated.variants.main.postprocessor
    missing_parts = needs(
        calibrated.stack.records(),
        dict(task.settings),
        threshold=postprocessor.for_answering().null_threshold,
        chooses_threshold=bool(task.inputs.threshold),
        confidence=bool(task.inputs.confidence or postprocessor.confidence),
    )
    runtime.on_main(lambda: model.save(folder, calibrated.stack, missing_parts))


def save_result(
    model: LoadedModel, calibrated: Calibrated, evaluated: Evaluated, folder: RunFolder, runtime: Runtime
) -> None:
    """Add the checksums of the folder's files to the result, and write it. That finishes the folder."""
    result = evaluated.result
    result.out = str(folder.path)
    has_weights = runtime.on_main(folder.model.is_dir)
    if has_weights:
        result.weights_sha256, result.files_sha256 = runtime.on_main(folder.checksums)
        default_threshold = calibrated.variants.main.postprocessor.default_threshold
        if result.null_threshold is None and default_threshold is not None:
            result.config[DEFAULT_THRESHOLD] = default_threshold  # It was only calibrated, and stays foreign.
    if has_weights or model.is_saved_by_its_result:
        result.seen_sha256 = runtime.on_main(lambda: write_seen(folder, calibrated.task.inputs.seen))
    runtime.on_main(lambda: folder.finish(result, evaluated.rows, evaluated.spans))


def save_rows(evaluated: Evaluated, table: Path, runtime: Runtime) -> None:
    """Write the rows of all evaluation sets to one file, for error analysis."""
    if not evaluated.rows:
        _log.warning("`rows` has no effect on a finished run. Its rows are in its folder, under questions.")
        return
    rows = [row for rows_of_set in evaluated.rows.values() for row in rows_of_set]
    runtime.on_main(lambda: write_rows(table, rows))
