"""The step "evaluate": choosing null thresholds, fitting confidence, answering and scoring."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.analysis import Rows, analyse
from debiasqa._evaluation.confidence import judge
from debiasqa._evaluation.metrics import by_question, f1_by_question, score_examples
from debiasqa._readers import ranking
from debiasqa._readers.model import PostprocessedReader, finished_answers
from debiasqa._readers.postprocessor import Postprocessor, best_threshold, fit_confidence
from debiasqa._readers.reader import Answer, Request, context_offsets
from debiasqa._runner.inputs import Inputs, Selection
from debiasqa._store.result import Confidence, DataRecord, Outcome, SweepPoint, Usage
from debiasqa._store.settings import ScoringSettings
from debiasqa._store.spans import SetSpans
from debiasqa._store.stored import rows_checksum


class ModelVariants(NamedTuple):
    """A model under one task's plugins, and what it is compared with."""

    main: PostprocessedReader
    sweep: Sequence[tuple[str, Any, PostprocessedReader]] = ()
    """With each option and value."""
    plain: PostprocessedReader | None = None
    """Without the inference plugins, if there are any."""

    @property
    def models(self) -> list[PostprocessedReader]:
        return [self.main, *(model for *_, model in self.sweep), *([self.plain] if self.plain else [])]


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


def assess(lineups: Sequence[ModelVariants], inputs: Inputs, settings: ScoringSettings) -> list[Assessment]:
    """Score every model of every lineup, in one pass over each set."""
    began, scorer = time.perf_counter(), settings.scorer_name
    models = _with_thresholds([model for lineup in lineups for model in lineup.models], inputs, settings)
    if inputs.confidence:
        models[0] = _with_confidence(models[0], inputs.confidence.examples, scorer)

    data = {}
    sheets = [_Answered(model.finish, scorer, not model.reader.has_logits, []) for model in models]
    for selection in inputs.evals:
        cut = models[0].reader.check(selection.name, selection.examples)
        data[selection.name] = selection.record().model_copy(update={"questions_cut": cut})
        answers = finished_answers(models, selection.examples, Request(label=f"Evaluating {selection.name}"))
        for sheet, some in zip(sheets, answers, strict=True):
            sheet.sets.append((selection, some))

    assessments, remaining = [], iter(sheets)
    for lineup in lineups:
        main = next(remaining)
        sweep = [
            SweepPoint(option=option, value=value, **next(remaining).outcome().model_dump())
            for option, value, _ in lineup.sweep
        ]
        plain = next(remaining).outcome() if lineup.plain else None
        rows = main.rows()
        records = {
            f"eval/{name}": record.model_copy(update={"rows_sha256": rows_checksum(rows[name])})
            for name, record in data.items()
        }
        scored = main.outcome(), plain, sweep, rows, main.spans(), records, main.confidence()
        assessments.append(Assessment(*scored, seconds=time.perf_counter() - began))
    return assessments


def _with_thresholds(
    models: list[PostprocessedReader], inputs: Inputs, settings: ScoringSettings
) -> list[PostprocessedReader]:
    thresholds = [model.finish.null_threshold for model in models]
    if settings.null_threshold is not None:
        thresholds = [settings.null_threshold] * len(models)
    elif inputs.threshold:
        examples, unfinished = (
            inputs.threshold.examples,
            [PostprocessedReader(model.reader) for model in models],
        )
        answers = finished_answers(unfinished, examples, Request(label="Choosing the null threshold"))
        thresholds = [best_threshold(examples, some, settings.scorer_name) for some in answers]
    elif None in thresholds and models[0].reader.has_logits and any(s.has_unanswerable for s in inputs.evals):
        # The model is scored as it answers: only a foreign checkpoint abstains without a saved threshold.
        default = models[0].finish.default_threshold
        logging.getLogger("debiasqa").warning(
            "Some questions are unanswerable and this model has no null threshold, so %s. "
            "Choose one with `evaluate --calibrate HELD_OUT_FILE`.",
            "it gives a span for each" if default is None else f"{default:g} is used",
        )
        thresholds = [default if threshold is None else threshold for threshold in thresholds]
    return [
        model._replace(finish=model.finish.with_threshold(threshold))
        for model, threshold in zip(models, thresholds, strict=True)
    ]


def _with_confidence(
    model: PostprocessedReader, examples: Sequence[Example], scorer: str
) -> PostprocessedReader:
    """What was fitted for the other kind of question, single passages or lists, stays."""
    unranked = model._replace(finish=replace(model.finish, confidence=None))
    answers = unranked.answer(examples, Request(features=True, label="Fitting confidence"))
    if has_documents(examples):
        fitted = {"list_weights": ranking.fit(examples, answers, scorer)}
    else:
        fitted = {"weights": fit_confidence(answers, _exact_matches(examples, answers, scorer))}
    confidence = (model.finish.confidence or Confidence()).model_copy(update=fitted)
    return model._replace(finish=replace(model.finish, confidence=confidence))


class _Answered(NamedTuple):
    """One model's answers to each set, and what a result holds of them."""

    finish: Postprocessor
    scorer: str
    generated: bool
    sets: list[tuple[Selection, list[Answer]]]

    def outcome(self) -> Outcome:
        scores = {s.name: score_examples(s.examples, texts(answers), self.scorer) for s, answers in self.sets}
        usage = {s.name: _usage(answers) for s, answers in self.sets if self.generated}
        return Outcome(null_threshold=self.finish.null_threshold, scores=scores, usage=usage)

    def rows(self) -> dict[str, Rows]:
        rows = {}
        for s, answers in self.sets:
            table = analyse(s.name, s.examples, texts(answers), self.scorer, {a.id: a.score for a in answers})
            if self.generated:
                table = [row | {"fault": answer.fault} for row, answer in zip(table, answers, strict=True)]
            rows[s.name] = table
        return rows

    def spans(self) -> dict[str, SetSpans]:
        sets = {}
        for s, answers in self.sets:
            offsets = list(map(context_offsets, s.examples, answers))
            sets[s.name] = SetSpans(
                ids=[answer.id for answer in answers],
                passages=passage_numbers(s.examples),
                starts=[start for start, _ in offsets],
                ends=[end for _, end in offsets],
                f1=f1_by_question(s.examples, texts(answers), self.scorer),
                failed=[answer.id for answer in answers if answer.failed],
                generated=any(answer.text and answer.start is None for answer in answers),
            )
        return sets

    def confidence(self) -> Confidence | None:
        by_set = {
            s.name: judge(
                [a.confidence or 0.0 for a in answers], _exact_matches(s.examples, answers, self.scorer)
            )
            for s, answers in self.sets
            if self.finish.weights(lists=has_documents(s.examples))
        }
        return self.finish.confidence and self.finish.confidence.model_copy(update={"by_set": by_set})


def _usage(answers: Sequence[Answer]) -> Usage:
    replies = [reply for answer in answers for reply in answer._replies]
    return Usage(
        calls=len(replies),
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        reply_tokens=sum(reply.reply_tokens for reply in replies),
        faults=dict(Counter(reply.fault for reply in replies if reply.fault)),
    )


def texts(answers: Sequence[Answer]) -> dict[str, str]:
    """Give the answers by id. A failed reply is left out, so it scores 0 even where there is no answer."""
    return {answer.id: answer.text for answer in answers if not answer.failed}


def _exact_matches(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> list[float]:
    return [em for em, _ in by_question(examples, texts(answers), scorer)]
