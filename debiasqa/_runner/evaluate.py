"""The step "evaluate": choosing null thresholds, fitting confidence, answering and scoring."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._model.runtime import Runtime
from debiasqa._readers import ranking
from debiasqa._readers.model import PostprocessedReader, postprocessed_answers
from debiasqa._readers.postprocessor import best_threshold, fit_confidence
from debiasqa._readers.reader import Answer, Request
from debiasqa._runner.answers import AnswerSheet, exact_matches
from debiasqa._runner.inputs import Inputs, Selection
from debiasqa._runner.kept_answers import KeptAnswers, place_for_answers
from debiasqa._runner.result import Assessment, build_result
from debiasqa._runner.task import Calibrated, Evaluated, ModelVariants, Trained
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import digest
from debiasqa._store.result import Confidence, DataRecord, SweepPoint
from debiasqa._store.settings import ScoringSettings
from debiasqa._store.stored import rows_checksum

_log = logging.getLogger("debiasqa")


def evaluate(
    calibrated: Calibrated, runtime: Runtime, trained: Trained | None = None, folder: RunFolder | None = None
) -> Evaluated:
    """Score a task's model on its evaluation sets, and build its result.

    Given the `folder` in which the model is saved, a stopped scoring goes on from the answers it kept there.
    """
    task = calibrated.task
    keep_in = place_for_answers([calibrated], runtime, folder)
    [assessment] = assess([calibrated.variants], task.inputs, task.settings, keep_in)
    result = build_result(calibrated, assessment, runtime, trained)
    return Evaluated(result, assessment.spans, assessment.rows)


def evaluate_together(
    calibrated: Sequence[Calibrated], runtime: Runtime, folder: RunFolder | None = None
) -> list[Evaluated]:
    """Evaluate tasks that share their model and their evaluation sets, in one pass over each set."""
    first = calibrated[0].task
    keep_in = place_for_answers(calibrated, runtime, folder)
    assessments = assess([one.variants for one in calibrated], first.inputs, first.settings, keep_in)
    return [
        Evaluated(build_result(one, assessment, runtime, None), assessment.spans, assessment.rows)
        for one, assessment in zip(calibrated, assessments, strict=True)
    ]


def assess(
    groups: Sequence[ModelVariants], inputs: Inputs, settings: ScoringSettings, keep_in: Path | None = None
) -> list[Assessment]:
    """Score every variant in every group, in one pass over each set. Return one assessment for each group."""
    began = time.perf_counter()
    models = [model for group in groups for model in group.models]
    models = _with_thresholds(models, inputs, settings)
    if inputs.confidence:
        models[0] = _with_confidence(models[0], inputs.confidence.examples, settings.choosing_scorer)

    records: dict[str, DataRecord] = {}
    sheets = [AnswerSheet(model, settings.scorer_name) for model in models]
    earlier_seconds = 0.0
    for selection in inputs.evals:
        questions_cut = models[0].reader.check(selection.name, selection.examples)
        records[selection.name] = selection.record().model_copy(update={"questions_cut": questions_cut})
        by_model, seconds = _answer_set(models, selection, keep_in)
        earlier_seconds += seconds
        for sheet, answers in zip(sheets, by_model, strict=True):
            sheet.sets.append((selection, answers))

    assessments = []
    remaining = iter(sheets)  # They are in the order of `ModelVariants.models`.
    for group in groups:
        main = next(remaining)
        sweep = [
            SweepPoint(option=option, value=value, **next(remaining).outcome().model_dump())
            for option, value, _ in group.sweep
        ]
        plain = next(remaining).outcome() if group.plain else None
        rows = main.rows()
        data = {
            f"eval/{name}": record.model_copy(update={"rows_sha256": rows_checksum(rows[name])})
            for name, record in records.items()
        }
        assessment = Assessment(
            outcome=main.outcome(),
            without_inference_plugins=plain,
            sweep=sweep,
            rows=rows,
            spans=main.spans(),
            data=data,
            confidence=main.confidence(settings.choosing_scorer),
            seconds=earlier_seconds + time.perf_counter() - began,
        )
        assessments.append(assessment)
    return assessments


def _answer_set(
    models: Sequence[PostprocessedReader], selection: Selection, keep_in: Path | None
) -> tuple[list[list[Answer]], float]:
    """Return each model's answers, and the seconds that stopped attempts had already spent on them."""
    request = Request(label=f"Evaluating {selection.name}")
    if keep_in is None:
        return postprocessed_answers(models, selection.examples, request), 0.0
    kept = KeptAnswers(keep_in / digest({selection.name: selection.sha256}))
    if kept.answers:
        _log.info("Resuming %s after %s answers.", selection.name, f"{len(kept.answers):,}")
    request = request._replace(answered=tuple(kept.answers), on_answered=kept.add)
    by_model = postprocessed_answers(models, selection.examples, request)
    kept.write()
    return by_model, kept.earlier_seconds


def _with_thresholds(
    models: list[PostprocessedReader], inputs: Inputs, settings: ScoringSettings
) -> list[PostprocessedReader]:
    """Give each model the null threshold that it is scored with."""
    thresholds = _thresholds(models, inputs, settings)
    return [
        model._replace(postprocessor=model.postprocessor.with_threshold(threshold))
        for model, threshold in zip(models, thresholds, strict=True)
    ]


def _thresholds(
    models: list[PostprocessedReader], inputs: Inputs, settings: ScoringSettings
) -> list[float | None]:
    """Return the given threshold, or else those chosen on held-out questions, or else the models' own."""
    if settings.null_threshold is not None:
        return [settings.null_threshold] * len(models)
    if inputs.threshold:
        examples = inputs.threshold.examples
        unthresholded = [PostprocessedReader(model.reader) for model in models]
        by_model = postprocessed_answers(
            unthresholded, examples, Request(label="Choosing the null threshold")
        )
        return [best_threshold(examples, answers, settings.choosing_scorer) for answers in by_model]

    own = [model.postprocessor.null_threshold for model in models]
    needs_one = models[0].reader.has_logits and any(selection.has_unanswerable for selection in inputs.evals)
    if not (needs_one and None in own):
        return own
    # The model is scored as it answers: only a foreign checkpoint abstains without a saved threshold.
    default = models[0].postprocessor.default_threshold
    _log.warning(
        "Some questions are unanswerable and this model has no null threshold, so %s. "
        "Choose one with `evaluate --calibrate HELD_OUT_FILE`.",
        "it gives a span for each" if default is None else f"{default:g} is used",
    )
    return [default if threshold is None else threshold for threshold in own]


def _with_confidence(
    model: PostprocessedReader, examples: Sequence[Example], scorer: str
) -> PostprocessedReader:
    """Fit confidence on `examples`. What was fitted for the other kind, single passages or lists, stays."""
    without_confidence = model._replace(postprocessor=replace(model.postprocessor, confidence=None))
    answers = without_confidence.answer(examples, Request(features=True, label="Fitting confidence"))
    if has_documents(examples):
        fitted = {"list_weights": ranking.fit(examples, answers, scorer)}
    else:
        fitted = {"weights": fit_confidence(answers, exact_matches(examples, answers, scorer))}
    confidence = (model.postprocessor.confidence or Confidence()).model_copy(update=fitted)
    return model._replace(postprocessor=replace(model.postprocessor, confidence=confidence))
