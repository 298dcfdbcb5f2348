"""Carrying out the cells of a language model, which has no training."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._bench.questions import EvalSet, TrainingSource, as_stored
from debiasqa._model.runtime import Runtime
from debiasqa._readers.chat.model import ChatModel
from debiasqa._runner.calibrate import calibrate
from debiasqa._runner.evaluate import evaluate_together
from debiasqa._runner.inputs import Inputs, Selection
from debiasqa._runner.load import computing, load
from debiasqa._runner.task import Task
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import EvaluateSettings
from debiasqa._util.files import write_text


def score_chat(
    cells: Sequence[Cell], source: TrainingSource, scored: EvalSet, out: Path, runtime: Runtime
) -> None:
    """Score the cells of one evaluation set. They go in one pass, and so share a bound on their calls."""
    opened = ChatModel(cells[0].settings.model)
    tasks = [_plan(opened, cell, source.pool, scored.selection) for cell in cells]
    with computing(runtime):
        model = load(opened, tasks, runtime)
        calibrated = [calibrate(model, task) for task in tasks]
        evaluated = evaluate_together(calibrated, runtime)

    for cell, task, one in zip(cells, tasks, evaluated, strict=True):
        result, spans, rows = as_stored(cell, one, source, scored)
        # Only a method that measures the model on the training source can have seen the set.
        result.data[f"eval/{cell.data}"].all_seen = task.inputs.evals[0].all_seen
        # Cells are made to be committed, and these two folders quote the data.
        write_text(out / cell.path / ".gitignore", "/.gitignore\n/predictions/\n/questions/\n")
        RunFolder(out / cell.path).finish(result, rows, spans)


def _plan(model: ChatModel, cell: Cell, source: Selection, scored: Selection) -> Task:
    """Turn a cell, whose settings are a run's, into an evaluation."""
    names = cell.settings.model_fields_set & EvaluateSettings.model_fields.keys()
    settings = model.settings(EvaluateSettings, {name: getattr(cell.settings, name) for name in names})
    stack = model.plugins(settings.plugins, settings.options)
    inputs = Inputs(evals=[], train=source if stack.unmeasured else None)
    return Task(settings, inputs.scored_on([scored]), stack)
