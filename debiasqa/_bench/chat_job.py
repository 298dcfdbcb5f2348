"""Carrying out the cells of a language model, which has no training."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._model.runtime import Runtime
from debiasqa._readers.chat.model import ChatModel
from debiasqa._runner.inputs import Inputs, Selection
from debiasqa._runner.sequence import Task, execute
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import EvaluateSettings
from debiasqa._util.files import write_text


def score_chat(
    cells: Sequence[Cell], source: Selection, scored: Selection, out: Path, runtime: Runtime
) -> None:
    """The cells of one evaluation set. They go in one pass, and so share a bound on their calls."""
    model, tasks = ChatModel(cells[0].settings.model), []
    for cell in cells:
        names = cell.settings.model_fields_set & EvaluateSettings.model_fields.keys()
        settings = model.settings(EvaluateSettings, {name: getattr(cell.settings, name) for name in names})
        stack = model.plugins(settings.plugins, settings.options)
        inputs = Inputs([], source if stack.unmeasured else None).scored_on([scored])
        tasks.append(Task(settings, inputs, stack))
    finished = execute(tasks, model, runtime)
    for cell, task, (result, spans, rows) in zip(cells, tasks, finished, strict=True):
        # Only a method that measures the model on the training source can have seen the set.
        result.data[f"eval/{cell.data}"].all_seen = task.inputs.evals[0].all_seen
        # Cells are made to be committed, and these two folders quote the data.
        write_text(out / cell.path / ".gitignore", "/.gitignore\n/predictions/\n/questions/\n")
        RunFolder(out / cell.path).finish(cell.published(result), rows, spans)
