"""What `run` and `evaluate` both end with: choosing null thresholds, answering and scoring."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from debiasqa._config import ScoringSettings
from debiasqa._engine.inputs import Inputs, Selection
from debiasqa._engine.sweep import Variant
from debiasqa._engine.system import System
from debiasqa._evaluation.metrics import score_examples
from debiasqa._evaluation.threshold import best_null_threshold
from debiasqa._modeling.answers import abstaining
from debiasqa._plugins.stack import Stack
from debiasqa._result import DataRecord, Outcome, SweepPoint

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Assessment:
    outcome: Outcome
    without_inference_plugins: Outcome | None
    sweep: list[SweepPoint]
    predictions: dict[str, dict[str, str]]
    data: dict[str, DataRecord]
    seconds: float


def assess(
    system: System,
    inputs: Inputs,
    settings: ScoringSettings,
    variants: Sequence[Variant],
    saved_threshold: Callable[[Stack], float | None] = lambda _: None,
) -> Assessment:
    """Score the system, the same model without its inference plugins, and each variant."""
    began = time.perf_counter()
    bare = [system.stack.without_inference()] if system.stack.having("inference") else []
    stacks = [system.stack, *(variant.ready(system) for variant in variants), *bare]
    data = {}
    thresholds: Sequence[float | None]
    if settings.null_threshold is not None:
        thresholds = [settings.null_threshold] * len(stacks)
    elif inputs.threshold:
        thresholds = _choose_thresholds(system, stacks, inputs.threshold, settings.language)
        data["threshold"] = inputs.threshold.record()
    else:
        thresholds = [saved_threshold(stack) for stack in stacks]
        if None in thresholds and any(selection.has_unanswerable for selection in inputs.evals):
            thresholds = [0.0] * len(stacks)
            _log.warning(
                "Some questions are unanswerable and this model has no null threshold, so 0 is used. "
                "Choose a better one with `evaluate --calibrate HELD_OUT_FILE`."
            )

    outcomes = [Outcome(null_threshold=threshold, scores={}) for threshold in thresholds]
    predictions = {}
    for selection in inputs.evals:
        windows = system.windows(selection.examples)
        answered = system.answer(windows, stacks, label=f"Evaluating {selection.name}")
        for outcome, answers in zip(outcomes, answered, strict=True):
            texts = {answer.id: abstaining(answer, outcome.null_threshold).text for answer in answers}
            outcome.scores[selection.name] = score_examples(selection.examples, texts, settings.language)
            if outcome is outcomes[0]:
                predictions[selection.name] = texts
        data[f"eval/{selection.name}"] = selection.record().model_copy(
            update={"questions_cut": windows.questions_cut}
        )
    sweep = [
        SweepPoint(option=variant.option, value=variant.value, **outcome.model_dump())
        for variant, outcome in zip(variants, outcomes[1:], strict=False)
    ]
    return Assessment(
        outcomes[0], outcomes[-1] if bare else None, sweep, predictions, data, time.perf_counter() - began
    )


def _choose_thresholds(
    system: System, stacks: Sequence[Stack], held: Selection, language: str
) -> list[float]:
    return [
        best_null_threshold(
            held.examples, [a.text for a in answers], [a.null_margin or 0.0 for a in answers], language
        )
        for answers in system.answer(
            system.windows(held.examples), stacks, label="Choosing the null threshold"
        )
    ]
