"""The step "evaluate": choosing null thresholds, answering and scoring."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from debiasqa._data.example import Example
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.analysis import Rows, analyse
from debiasqa._evaluation.confidence import judge
from debiasqa._evaluation.metrics import by_question, f1_by_question, score_examples
from debiasqa._evaluation.threshold import best_null_threshold
from debiasqa._inference.answers import Answer, Decoding, abstaining
from debiasqa._inference.confidence import fit_confidence, with_confidence
from debiasqa._inference.reader import Reader
from debiasqa._inference.sweep import Variant
from debiasqa._inference.torch_reader import TorchReader
from debiasqa._modeling.windows import Windower
from debiasqa._plugins.stack import Stack
from debiasqa._runs.inputs import Inputs, Selection
from debiasqa._runs.result import Confidence, DataRecord, Outcome, SweepPoint
from debiasqa._runs.settings import ScoringSettings
from debiasqa._runs.spans import SetSpans
from debiasqa._runs.trained import TrainedModel
from debiasqa._training.runtime import Runtime

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Assessment:
    outcome: Outcome
    without_inference_plugins: Outcome | None
    sweep: list[SweepPoint]
    rows: dict[str, Rows]
    spans: dict[str, SetSpans]
    data: dict[str, DataRecord]
    confidence: Confidence | None
    seconds: float


def assess(
    reader: Reader,
    entrants: Sequence[tuple[Stack, Sequence[Variant]]],
    inputs: Inputs,
    settings: ScoringSettings,
    runtime: Runtime,
    saved: TrainedModel | None = None,
) -> list[Assessment]:
    """Score each stack, its variants, and the model without its inference plugins, in shared passes."""
    began = time.perf_counter()
    decoding = Decoding(whole_words=settings.whole_words)
    ask = partial(reader.answer, among=runtime)
    groups = [[own, *_rivals(reader, own, variants)] for own, variants in entrants]
    stacks = [stack for group in groups for stack in group]
    answers: dict[Stack, dict[str, list[Answer]]] = {own: {} for own, _ in entrants}

    thresholds: Sequence[float | None] = [settings.null_threshold] * len(stacks)
    if settings.null_threshold is None and inputs.threshold:
        held = inputs.threshold.examples
        asked = ask(reader.windower.cut(held), stacks, decoding, label="Choosing the null threshold")
        thresholds = [best_threshold(held, found, settings.scorer_name) for found in asked]
    elif settings.null_threshold is None:
        thresholds = _or_zero(
            [saved.null_threshold(s, s in answers) if saved else None for s in stacks], inputs
        )
    outcomes = {s: Outcome(null_threshold=t, scores={}) for s, t in zip(stacks, thresholds, strict=True)}

    # Confidence is for the first entrant. What was saved no longer holds once plugins are calibrated anew.
    weights = (
        saved.confidence(stacks[0], thresholds[0])
        if saved and not (inputs.train or inputs.confidence)
        else None
    )
    decoding = replace(decoding, signs=bool(weights or inputs.confidence))
    if inputs.confidence:
        held = inputs.confidence.examples
        [found] = ask(reader.windower.cut(held), stacks[:1], decoding, label="Fitting confidence")
        found = [abstaining(answer, thresholds[0]) for answer in found]
        weights = fit_confidence(found, _right(held, found, settings.scorer_name))

    data, judged = {}, {}
    for selection in inputs.evals:
        name, examples, windows = selection.name, selection.examples, reader.windower.cut(selection.examples)
        _warn_of_long_answers(selection, reader.windower)
        data[f"eval/{name}"] = selection.record().model_copy(update={"questions_cut": windows.questions_cut})
        for stack, found in zip(
            stacks, ask(windows, stacks, decoding, label=f"Evaluating {name}"), strict=True
        ):
            final = [abstaining(answer, outcomes[stack].null_threshold) for answer in found]
            outcomes[stack].scores[name] = score_examples(examples, _texts(final), settings.scorer_name)
            if stack is stacks[0] and weights:
                final = [with_confidence(answer, weights) for answer in final]
                judged[name] = judge(
                    [a.confidence or 0.0 for a in final], _right(examples, final, settings.scorer_name)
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
            rows={s.name: _rows(s, answers[own][s.name], settings.scorer_name) for s in inputs.evals},
            spans={s.name: _spans(s, answers[own][s.name], settings.scorer_name) for s in inputs.evals},
            data=data,
            confidence=Confidence(weights=weights, by_set=judged) if weights and own is stacks[0] else None,
            seconds=time.perf_counter() - began,
        )
        for (own, *others), (_, variants) in zip(groups, entrants, strict=True)
    ]


def _texts(answers: Sequence[Answer]) -> dict[str, str]:
    return {answer.id: answer.text for answer in answers}


def _rows(selection: Selection, answers: Sequence[Answer], scorer: str) -> Rows:
    return analyse(
        selection.name, selection.examples, _texts(answers), scorer, {a.id: a.score for a in answers}
    )


def _warn_of_long_answers(selection: Selection, windower: Windower) -> None:
    most = windower.shape.max_answer
    shortest = (min(example.answers, key=len, default="") for example in selection.examples)
    if count := sum(
        n > most for n in windower.tokens.lengths([text for text in shortest if len(text) > most])
    ):
        _log.warning(
            "%s: %d of %d questions have only gold answers of over %d tokens, which no prediction can match. "
            "Raise --max-answer.",
            *(selection.name, count, len(selection.examples), most),
        )


def _spans(selection: Selection, answers: Sequence[Answer], scorer: str) -> SetSpans:
    return SetSpans(
        ids=[answer.id for answer in answers],
        passages=passage_numbers(selection.examples),
        starts=[answer.start for answer in answers],
        ends=[answer.end for answer in answers],
        f1=f1_by_question(selection.examples, _texts(answers), scorer),
    )


def _rivals(reader: Reader, stack: Stack, variants: Sequence[Variant]) -> list[Stack]:
    if not stack.inference:
        return []
    assert isinstance(reader, TorchReader)
    return [*(variant.within(stack, reader) for variant in variants), stack.without_inference()]


def _right(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> list[float]:
    return [em for em, _ in by_question(examples, _texts(answers), scorer)]


def best_threshold(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> float:
    return best_null_threshold(
        examples, [a.text for a in answers], [a.null_margin or 0.0 for a in answers], scorer
    )


def _or_zero(thresholds: Sequence[float | None], inputs: Inputs) -> Sequence[float | None]:
    if None in thresholds and any(selection.has_unanswerable for selection in inputs.evals):
        _log.warning(
            "Some questions are unanswerable and this model has no null threshold, so 0 is used. "
            "Choose a better one with `evaluate --calibrate HELD_OUT_FILE`."
        )
        return [0.0] * len(thresholds)
    return thresholds
