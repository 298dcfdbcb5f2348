"""`evaluate`: the sequence without training."""

from __future__ import annotations

import logging
import os
from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any, Unpack

from debiasqa._api.keywords import EvaluateKeywords
from debiasqa._model.runtime import Runtime
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.model import Model
from debiasqa._readers.open import open_model
from debiasqa._readers.text import TextModel
from debiasqa._runner.calibration import plan_tunings, tuning_size
from debiasqa._runner.inputs import THRESHOLD_QUESTIONS, Inputs, Selection, hold_back, read, read_evals
from debiasqa._runner.sequence import Task, execute
from debiasqa._store.folder import RunFolder, output_path, rows_path
from debiasqa._store.seen import Seen, read_seen
from debiasqa._store.settings import EvaluateSettings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.validation import public

_CONFIDENCE_QUESTIONS = 10, 5000
"""The fewest and the most on which confidence is fitted."""


@public
def evaluate(
    model: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    tokenizer: Any = None,
    rows: str | os.PathLike[str] | None = None,
    answers: MutableMapping[str, str] | None = None,
    **settings: Unpack[EvaluateKeywords],
) -> dict[str, Any]:
    """Score a trained model. Returns what `result.json` holds.

    `model` is a run folder, an export, a Hugging Face QA checkpoint, a loaded model with `tokenizer`,
    `openai:NAME`, or a function from a question and a passage (or a list of them) to text, whose earlier
    answers `answers` holds. `settings` are the flags of
    `debiasqa evaluate`, with underscores; `eval` is required. If anything is calibrated, `out`
    also receives the model, and can be used like a run folder.
    """
    table, opened = rows_path(rows), open_model(model, tokenizer, answers)
    resolved = opened.settings(EvaluateSettings, settings)
    if not resolved.eval:
        raise DebiasQAError("There is nothing to evaluate on. Pass `eval`.")
    runtime = Runtime.start(resolved.device, resolved.precision, compiled=resolved.compile)
    folder = None if out is None else RunFolder(output_path(out))
    if folder:
        runtime.on_main(folder.check_free)
    elif resolved.fit_confidence:
        logging.getLogger("debiasqa").warning("Without `out`, the fitted confidence is not saved.")
    seen = read_seen(os.fspath(model)) if isinstance(model, str | os.PathLike) else Seen()
    [finished] = execute([_plan(opened, resolved, seen)], opened, runtime, folder=folder)
    return finished.report(table, runtime)


def _plan(model: Model, settings: EvaluateSettings, seen: Seen) -> Task:
    if not isinstance(model, TorchModel | TextModel):
        return Task(settings, Inputs(read_evals(settings)))
    stack, is_torch = model.plugins(settings.plugins, settings.options), isinstance(model, TorchModel)
    sweep = plan_sweep(settings.sweep, stack)
    pending = model.uncalibrated(stack) if isinstance(model, TorchModel) else []
    inputs, pending = _plan_calibration(settings, stack, pending, has_threshold=is_torch)
    if settings.fit_confidence:
        inputs = replace(inputs, confidence=_for_confidence(settings.fit_confidence, settings))
    inputs = replace(inputs, seen_before=seen).scored_on(read_evals(settings))
    inputs.warn_of_overlap("training or calibration")
    return Task(settings, inputs, stack, pending, sweep)


def _for_confidence(source: str, settings: EvaluateSettings) -> Selection:
    fewest, most = _CONFIDENCE_QUESTIONS
    selection = read(source, settings, most)
    if len(selection.examples) < fewest:
        raise DebiasQAError(
            f"`fit_confidence` needs at least {fewest} questions, and {selection.source} has "
            f"{len(selection.examples)}. A thousand or more give a good fit."
        )
    return selection


def _plan_calibration(
    settings: EvaluateSettings, stack: PluginStack, pending: list[LoadedPlugin], *, has_threshold: bool
) -> tuple[Inputs, list[LoadedPlugin]]:
    """Choose the questions to calibrate on, and the plugins to calibrate."""
    from_file = [m for m in stack.members if (ask := m.calibration()) and ask.source == "train"]
    if settings.calibrate is None:
        if lacking := [member.name for member in pending if member in from_file or member.tuning()]:
            raise DebiasQAError(
                f"Plugin '{lacking[0]}' is not calibrated for this model with these options. "
                "Pass `calibrate` with questions like those the model was trained on."
            )
        return Inputs([]), pending
    source = read(settings.calibrate, settings)
    choose_threshold = has_threshold and source.has_unanswerable and settings.null_threshold is None
    source, tuning = hold_back(source, None, tuning_size(stack))
    if not (from_file or stack.unmeasured or plan_tunings(stack) or choose_threshold):
        raise DebiasQAError(
            "`calibrate` would go unused: no plugin in use calibrates on it, and no null threshold is to be "
            "chosen. Pass `plugins`, or leave it out."
        )
    threshold = source.sampled(THRESHOLD_QUESTIONS) if choose_threshold else None
    pending = [member for member in stack.members if member in pending or member in from_file]
    return Inputs([], source, threshold, tuning), pending
