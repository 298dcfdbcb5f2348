"""`evaluate`: the sequence without training."""

from __future__ import annotations

import os
from typing import Any

from debiasqa._errors import DebiasQAError, explaining_file_errors
from debiasqa._files import output_path
from debiasqa._inference.calibration import tuning_size
from debiasqa._inference.sweep import plan_sweep
from debiasqa._plugins.registry import Loaded
from debiasqa._plugins.stack import Stack
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.inputs import THRESHOLD_QUESTIONS, Inputs, hold_back, read, read_evals
from debiasqa._runs.saved import SavedModel
from debiasqa._runs.sequence import Task, carry_out
from debiasqa._runs.settings import EvaluateSettings
from debiasqa._training.runtime import Runtime


@explaining_file_errors()
def evaluate(
    model: str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """Score a run folder or a Hugging Face QA checkpoint. Returns what `result.json` holds.

    `settings` are the flags of `debiasqa evaluate`, with underscores; `eval` is required. If anything
    is calibrated, `out` also receives the model, and can be used like a run folder.
    """
    saved = SavedModel(model)
    chosen = saved.settings(EvaluateSettings, settings)
    if not chosen.eval:
        raise DebiasQAError("There is nothing to evaluate on. Pass --eval.")
    stack = saved.plugins(chosen.plugins, chosen.options)
    sweep = plan_sweep(chosen.sweep, stack)
    runtime = Runtime.start(chosen.device, chosen.precision, compiled=chosen.compile)
    folder = None if out is None else RunFolder(output_path(out))
    if folder:
        runtime.on_main(folder.check_free)
    inputs, pending = _plan_calibration(chosen, stack, saved.uncalibrated(stack))
    [finished] = carry_out([Task(chosen, stack, inputs, pending, sweep)], runtime, saved=saved, folder=folder)
    return finished.result.model_dump(mode="json")


def _plan_calibration(
    settings: EvaluateSettings, stack: Stack, pending: list[Loaded]
) -> tuple[Inputs, list[Loaded]]:
    """All the questions that the evaluation needs, and which plugins to calibrate now."""
    from_file = [m for m in stack.members if (ask := m.calibration()) and ask.source == "train"]
    if settings.calibrate is None:
        if lacking := [member.name for member in pending if member in from_file or member.tuning()]:
            raise DebiasQAError(
                f"Plugin '{lacking[0]}' is not calibrated for this model with these options. "
                "Pass --calibrate with questions like those the model was trained on."
            )
        return Inputs(read_evals(settings)), pending
    source = read(settings.calibrate, settings)
    choose_threshold = source.has_unanswerable and settings.null_threshold is None
    source, tuning = hold_back(source, None, tuning_size(stack))
    if not (from_file or tuning or choose_threshold):
        raise DebiasQAError(
            "--calibrate would go unused: no plugin in use calibrates on it, and no null threshold is to be "
            "chosen. Pass --plugins, or leave it out."
        )
    threshold = source.sampled(THRESHOLD_QUESTIONS) if choose_threshold else None
    pending = [member for member in stack.members if member in pending or member in from_file]
    return Inputs(read_evals(settings), source, threshold, tuning), pending
