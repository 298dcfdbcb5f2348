"""`evaluate`: load a model of any kind, calibrate it, save it if that changed it, and score it."""

from __future__ import annotations

import logging
import os
from collections.abc import MutableMapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Unpack

from debiasqa._api.keywords import EvaluateKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._model.runtime import Runtime
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.calibration import plan_tunings, tuning_size
from debiasqa._readers.model import Model
from debiasqa._readers.open import open_model
from debiasqa._runner.calibrate import calibrate
from debiasqa._runner.evaluate import evaluate as evaluate_step
from debiasqa._runner.inputs import THRESHOLD_QUESTIONS, Inputs, Selection, hold_back, read, read_evals
from debiasqa._runner.load import computing, load
from debiasqa._runner.save import claim, save, save_result, save_rows
from debiasqa._runner.task import Evaluated, Task
from debiasqa._store.folder import RunFolder, output_path, rows_path
from debiasqa._store.seen import Seen, read_seen
from debiasqa._store.settings import EvaluateSettings
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")

_FEWEST_CONFIDENCE_QUESTIONS = 10
_MOST_CONFIDENCE_QUESTIONS = 5000


@public_with_settings
def evaluate(
    model: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    tokenizer: Any = None,
    rows: str | os.PathLike[str] | None = None,
    answers: MutableMapping[str, str] | None = None,
    **settings: Unpack[EvaluateKeywords],
) -> dict[str, Any]:
    """Score a trained model, overall and by the position of the answer.

    Args:
        model: A run folder, an export, a Hugging Face QA checkpoint, a loaded model, `openai:NAME`, or a
            function from a question and a passage (or a list of passages) to text.
        out: A folder for the result and the predictions. If anything is calibrated, it also receives the
            model, and can be used like a run folder.
        tokenizer: The tokenizer of a loaded model.
        rows: A `.csv` or `.jsonl` file to write with one row for each question, for error analysis.
        answers: For a function, a mapping that keeps its answers, so that none is asked for twice.
        **settings: The flags of `debiasqa evaluate`, with underscores. `eval` is required.

    Returns:
        What `result.json` holds. Its `scores` are by evaluation set, and then by slice.

    Example:
        ```python
        import debiasqa

        result = debiasqa.evaluate("distilbert/distilbert-base-cased-distilled-squad", eval="demo:test")
        for name, scores in result["scores"].items():
            print(name, scores["all"]["f1"])
        ```
    """
    table = rows_path(rows)
    opened = open_model(model, tokenizer, answers)
    resolved = opened.settings(EvaluateSettings, settings)
    if not resolved.eval:
        raise DebiasQAError("There is nothing to evaluate on. Pass `eval`.")
    runtime = Runtime.start(resolved.device, resolved.precision, compiled=resolved.compile)
    folder = None if out is None else RunFolder(output_path(out))
    if folder:
        runtime.on_main(folder.check_free)
    elif resolved.fit_confidence:
        _log.warning("Without `out`, the fitted confidence is not saved.")
    seen = read_seen(os.fspath(model)) if isinstance(model, str | os.PathLike) else Seen()
    task = _plan(opened, resolved, seen)

    evaluated = _take_steps(opened, task, folder, runtime)
    if table:
        save_rows(evaluated, table, runtime)
    return evaluated.result.model_dump(mode="json")


def _take_steps(opened: Model, task: Task, folder: RunFolder | None, runtime: Runtime) -> Evaluated:
    """Load, calibrate, save and evaluate."""
    with computing(runtime):
        model = load(opened, [task], runtime)
        with claim(folder, runtime) if folder else nullcontext():
            calibrated = calibrate(model, task)
            if folder and task.changes_model:
                save(model, calibrated, folder, runtime)
            evaluated = evaluate_step(calibrated, runtime)
            if folder:
                save_result(model, calibrated, evaluated, folder, runtime)
            return evaluated


def _plan(model: Model, settings: EvaluateSettings, seen: Seen) -> Task:
    """Load the plugins and read the questions, so that mistakes in them show before the model is loaded."""
    stack = model.plugins(settings.plugins, settings.options)
    sweep = plan_sweep(settings.sweep, stack)
    inputs, uncalibrated = _plan_calibration(model, stack, settings)
    if settings.fit_confidence:
        inputs = replace(inputs, confidence=_read_for_confidence(settings.fit_confidence, settings))
    inputs = replace(inputs, seen_before=seen).scored_on(read_evals(settings))
    inputs.warn_of_overlap("training or calibration")
    return Task(settings, inputs, stack, uncalibrated, sweep)


def _plan_calibration(
    model: Model, stack: PluginStack, settings: EvaluateSettings
) -> tuple[Inputs, list[LoadedPlugin]]:
    """Choose the questions to calibrate on, and the plugins to calibrate."""
    uncalibrated = model.uncalibrated(stack)
    if settings.calibrate is None:
        for member in uncalibrated:
            if member.tuning() or _calibrates_on_a_file(member):
                raise DebiasQAError(
                    f"Plugin '{member.name}' is not calibrated for this model with these options. "
                    "Pass `calibrate` with questions like those the model was trained on."
                )
        return Inputs(evals=[]), uncalibrated

    source = read(settings.calibrate, settings)
    # Only a model with logits has a null threshold.
    chooses_threshold = model.takes_plugins and source.has_unanswerable and settings.null_threshold is None
    source, tuning = hold_back(source, None, tuning_size(stack))
    from_file = [member for member in stack.members if _calibrates_on_a_file(member)]
    if not (from_file or stack.unmeasured or plan_tunings(stack) or chooses_threshold):
        raise DebiasQAError(
            "`calibrate` would go unused: no plugin in use calibrates on it, and no null threshold is to be "
            "chosen. Pass `plugins`, or leave it out."
        )
    threshold = source.sampled(THRESHOLD_QUESTIONS) if chooses_threshold else None
    inputs = Inputs(evals=[], train=source, threshold=threshold, tuning=tuning)
    return inputs, [member for member in stack.members if member in uncalibrated or member in from_file]


def _calibrates_on_a_file(member: LoadedPlugin) -> bool:
    """Tell whether a plugin calibrates on the questions of `calibrate`, and not on those that are scored."""
    request = member.calibration()
    return request is not None and request.source == "train"


def _read_for_confidence(source: str, settings: EvaluateSettings) -> Selection:
    selection = read(source, settings, _MOST_CONFIDENCE_QUESTIONS)
    if len(selection.examples) < _FEWEST_CONFIDENCE_QUESTIONS:
        raise DebiasQAError(
            f"`fit_confidence` needs at least {_FEWEST_CONFIDENCE_QUESTIONS} questions, and "
            f"{selection.source} has {len(selection.examples)}. A thousand or more give a good fit."
        )
    return selection
