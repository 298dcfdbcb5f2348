"""Scoring a trained model, and debiasing it without training."""

from __future__ import annotations

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import scorer_name
from debiasqa._inference.calibration import calibrate, plan_tunings, tuning_size
from debiasqa._inference.sweep import plan_sweep
from debiasqa._plugins.registry import Loaded
from debiasqa._runs.assessment import assess
from debiasqa._runs.folder import RunFolder
from debiasqa._runs.inputs import THRESHOLD_QUESTIONS, Inputs, hold_back, read, read_evals
from debiasqa._runs.record import make_result
from debiasqa._runs.saved import SavedModel
from debiasqa._runs.settings import EvaluateSettings
from debiasqa._training.runtime import Runtime


def evaluate(
    model: str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """Score a run folder or a Hugging Face QA checkpoint. Returns what `result.json` holds.

    `settings` are the flags of `debiasqa evaluate`, with underscores; `eval` is required. If anything
    is calibrated, `out` also receives the model, and can be used like a run folder.
    """
    saved = SavedModel(model, EvaluateSettings, settings)
    chosen = saved.settings
    if not chosen.eval:
        raise DebiasQAError("There is nothing to evaluate on. Pass --eval.")
    scorer_name(chosen.language)
    variants = plan_sweep(chosen.sweep, saved.stack)
    tunings = plan_tunings(saved.stack)
    runtime = Runtime.start(chosen.device, chosen.precision, compiled=chosen.compile)
    folder = None if out is None else RunFolder(Path(out))
    if folder:
        runtime.on_main(folder.check_free)
    pending, inputs = _plan_calibration(saved)
    system = saved.open(runtime)

    with folder.claimed(runtime) if folder else nullcontext():
        calibrated = calibrate(system, pending, inputs, tunings, chosen.language)
        [assessment] = assess([(system, variants)], inputs, chosen, saved.null_threshold)
        result = make_result(
            chosen,
            system,
            assessment,
            inputs=inputs,
            out=folder.path if folder else None,
            plugins=saved.records(),
            data={"calibrate": inputs.train.record()} if inputs.train else {},
            calibrated=calibrated,
        )
        if folder:
            if pending or inputs.train:
                runtime.on_main(lambda: folder.save_model(system.pretrained, saved.plugin_state()))
            runtime.on_main(lambda: folder.finish(result, assessment.predictions, assessment.spans))
    return result.model_dump(mode="json")


def _plan_calibration(saved: SavedModel[EvaluateSettings]) -> tuple[list[Loaded], Inputs]:
    """Which plugins to calibrate now, and all the questions that the evaluation needs."""
    settings, pending = saved.settings, saved.uncalibrated()
    from_file = [m for m in saved.stack.members if (ask := m.plugin.calibration()) and ask.source == "train"]
    if settings.calibrate is None:
        if lacking := [member.name for member in pending if member in from_file or member.plugin.tuning()]:
            raise DebiasQAError(
                f"Plugin '{lacking[0]}' is not calibrated for this model with these options. "
                "Pass --calibrate with questions like those the model was trained on."
            )
        return pending, Inputs(read_evals(settings))
    source = read(settings.calibrate, settings)
    choose_threshold = source.has_unanswerable and settings.null_threshold is None
    source, tuning = hold_back(source, None, tuning_size(saved.stack))
    if not (from_file or tuning or choose_threshold):
        raise DebiasQAError(
            "--calibrate would go unused: no plugin in use calibrates on it, and no null threshold is to be "
            "chosen. Pass --plugins, or leave it out."
        )
    threshold = source.sampled(THRESHOLD_QUESTIONS) if choose_threshold else None
    pending = [member for member in saved.stack.members if member in pending or member in from_file]
    return pending, Inputs(read_evals(settings), source, threshold, tuning)
