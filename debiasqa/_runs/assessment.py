"""The step "evaluate": choosing null thresholds, answering and scoring."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.metrics import f1_by_question, score_examples
from debiasqa._evaluation.threshold import best_null_threshold
from debiasqa._inference.answers import Answer, abstaining
from debiasqa._inference.reader import Reader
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
    reader: Reader,
    entrants: Sequence[tuple[Stack, Sequence[Variant]]],
    inputs: Inputs,
    settings: ScoringSettings,
    saved_threshold: Callable[[Stack, bool], float | None] | None = None,
) -> list[Assessment]:
    """Score each stack, its variants, and the model without its inference plugins, in shared passes."""
    began = time.perf_counter()
    groups = [
        [
            own,
            *(v.within(own, reader) for v in variants),
            *([own.without_inference()] if own.inference else []),
        ]
        for own, variants in entrants
    ]
    stacks = [stack for group in groups for stack in group]
    answers: dict[Stack, dict[str, list[Answer]]] = {own: {} for own, _ in entrants}
    thresholds = _thresholds(
        reader,
        stacks,
        inputs,
        settings,
        lambda s: saved_threshold(s, s in answers) if saved_threshold else None,
    )
    outcomes = {
        stack: Outcome(null_threshold=threshold, scores={})
        for stack, threshold in zip(stacks, thresholds, strict=True)
    }
    data = {"threshold": inputs.threshold.record()} if inputs.threshold else {}
    for selection in inputs.evals:
        name, windows = selection.name, reader.windower.cut(selection.examples)
        data[f"eval/{name}"] = selection.record().model_copy(update={"questions_cut": windows.questions_cut})
        for stack, found in zip(
            stacks, reader.answer(windows, stacks, label=f"Evaluating {name}"), strict=True
        ):
            final = [abstaining(answer, outcomes[stack].null_threshold) for answer in found]
            outcomes[stack].scores[name] = score_examples(
                selection.examples, _texts(final), settings.language
            )
            answers.get(stack, {})[name] = final
    return [
        Assessment(
            outcome=outcomes[own],
            without_inference_plugins=outcomes[others[-1]] if own.inference else None,
            sweep=[
                SweepPoint(option=variant.option, value=variant.value, **outcomes[stack].model_dump())
                for variant, stack in zip(variants, others, strict=False)
            ],
            predictions={name: _texts(final) for name, final in answers[own].items()},
            spans={s.name: _spans(s, answers[own][s.name], settings.language) for s in inputs.evals},
            data=data,
            seconds=time.perf_counter() - began,
        )
        for (own, *others), (_, variants) in zip(groups, entrants, strict=True)
    ]


def _texts(answers: Sequence[Answer]) -> dict[str, str]:
    return {answer.id: answer.text for answer in answers}


def _spans(selection: Selection, answers: Sequence[Answer], language: str) -> SetSpans:
    return SetSpans(
        ids=[answer.id for answer in answers],
        passages=passage_numbers(selection.examples),
        starts=[answer.start for answer in answers],
        ends=[answer.end for answer in answers],
        f1=f1_by_question(selection.examples, _texts(answers), language),
    )


def _thresholds(
    reader: Reader,
    stacks: Sequence[Stack],
    inputs: Inputs,
    settings: ScoringSettings,
    saved: Callable[[Stack], float | None],
) -> Sequence[float | None]:
    if settings.null_threshold is not None:
        return [settings.null_threshold] * len(stacks)
    if inputs.threshold:
        held = inputs.threshold.examples
        return [
            best_null_threshold(
                held, [a.text for a in answers], [a.null_margin or 0.0 for a in answers], settings.language
            )
            for answers in reader.answer(
                reader.windower.cut(held), stacks, label="Choosing the null threshold"
            )
        ]
    thresholds = [saved(stack) for stack in stacks]
    if None in thresholds and any(selection.has_unanswerable for selection in inputs.evals):
        _log.warning(
            "Some questions are unanswerable and this model has no null threshold, so 0 is used. "
            "Choose a better one with `evaluate --calibrate HELD_OUT_FILE`."
        )
        return [0.0] * len(stacks)
    return thresholds
