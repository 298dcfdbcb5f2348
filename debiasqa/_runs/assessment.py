"""What `run` and `evaluate` both end with: choosing null thresholds, answering and scoring."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.metrics import f1_by_question, score_examples
from debiasqa._evaluation.threshold import best_null_threshold
from debiasqa._inference.answers import abstaining
from debiasqa._inference.reader import System
from debiasqa._inference.sweep import Variant
from debiasqa._plugins.stack import Stack
from debiasqa._runs.inputs import Inputs, Selection
from debiasqa._runs.result import DataRecord, Outcome, SweepPoint
from debiasqa._runs.settings import ScoringSettings
from debiasqa._runs.spans import SetSpans

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Assessment:
    outcome: Outcome
    without_inference_plugins: Outcome | None
    sweep: list[SweepPoint]
    predictions: dict[str, dict[str, str]]
    spans: dict[str, SetSpans]
    data: dict[str, DataRecord]
    seconds: float


def assess(
    entrants: Sequence[tuple[System, Sequence[Variant]]],
    inputs: Inputs,
    settings: ScoringSettings,
    saved_threshold: Callable[[Stack], float | None] = lambda _: None,
) -> list[Assessment]:
    """Score each system, its variants, and its model without inference plugins.

    The systems must share their model, because they share its passes.
    """
    began = time.perf_counter()
    system = entrants[0][0]
    groups = [[own.stack, *(v.ready(own) for v in variants), *_bare(own.stack)] for own, variants in entrants]
    stacks = [stack for group in groups for stack in group]
    thresholds = _thresholds(system, stacks, inputs, settings, saved_threshold)
    outcomes = {
        stack: Outcome(null_threshold=threshold, scores={})
        for stack, threshold in zip(stacks, thresholds, strict=True)
    }
    predictions: dict[Stack, dict[str, dict[str, str]]] = {own.stack: {} for own, _ in entrants}
    spans: dict[Stack, dict[str, SetSpans]] = {own.stack: {} for own, _ in entrants}
    data = {"threshold": inputs.threshold.record()} if inputs.threshold else {}
    for selection in inputs.evals:
        name, examples = selection.name, selection.examples
        windows = system.windows(examples)
        data[f"eval/{name}"] = selection.record().model_copy(update={"questions_cut": windows.questions_cut})
        for stack, found in zip(
            stacks, system.answer(windows, stacks, label=f"Evaluating {name}"), strict=True
        ):
            answers = [abstaining(answer, outcomes[stack].null_threshold) for answer in found]
            texts = {answer.id: answer.text for answer in answers}
            outcomes[stack].scores[name] = score_examples(examples, texts, settings.language)
            if stack in predictions:
                predictions[stack][name] = texts
                spans[stack][name] = SetSpans(
                    ids=list(texts),
                    passages=passage_numbers(examples),
                    starts=[answer.start for answer in answers],
                    ends=[answer.end for answer in answers],
                    f1=f1_by_question(examples, texts, settings.language),
                )
    return [
        Assessment(
            outcome=outcomes[own],
            without_inference_plugins=outcomes[others[-1]] if own.having("inference") else None,
            sweep=[
                SweepPoint(option=variant.option, value=variant.value, **outcomes[stack].model_dump())
                for variant, stack in zip(variants, others, strict=False)
            ],
            predictions=predictions[own],
            spans=spans[own],
            data=data,
            seconds=time.perf_counter() - began,
        )
        for (own, *others), (_, variants) in zip(groups, entrants, strict=True)
    ]


def _bare(stack: Stack) -> list[Stack]:
    return [stack.without_inference()] if stack.having("inference") else []


def _thresholds(
    system: System,
    stacks: Sequence[Stack],
    inputs: Inputs,
    settings: ScoringSettings,
    saved: Callable[[Stack], float | None],
) -> Sequence[float | None]:
    if settings.null_threshold is not None:
        return [settings.null_threshold] * len(stacks)
    if inputs.threshold:
        return _choose_thresholds(system, stacks, inputs.threshold, settings.language)
    thresholds = [saved(stack) for stack in stacks]
    if None in thresholds and any(selection.has_unanswerable for selection in inputs.evals):
        _log.warning(
            "Some questions are unanswerable and this model has no null threshold, so 0 is used. "
            "Choose a better one with `evaluate --calibrate HELD_OUT_FILE`."
        )
        return [0.0] * len(stacks)
    return thresholds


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
