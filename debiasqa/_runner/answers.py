"""Turning a model's answers into scores, rows and spans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from debiasqa._data.documents import has_documents
from debiasqa._data.example import Example
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.analysis import Rows, analyse
from debiasqa._evaluation.confidence import judge
from debiasqa._evaluation.metrics import f1_by_question, mark_each, score_examples
from debiasqa._readers.model import PostprocessedReader
from debiasqa._readers.reader import Answer, context_offsets
from debiasqa._runner.inputs import Selection
from debiasqa._store.result import Confidence, Outcome, Usage
from debiasqa._store.spans import SetSpans


@dataclass(frozen=True)
class AnswerSheet:
    """One model's answers to each evaluation set."""

    model: PostprocessedReader
    scorer: str
    sets: list[tuple[Selection, list[Answer]]] = field(default_factory=list)

    def outcome(self) -> Outcome:
        """Score each set. For a model that generates text, also count its calls and tokens."""
        scores, usage = {}, {}
        for selection, answers in self.sets:
            scores[selection.name] = score_examples(selection.examples, texts(answers), self.scorer)
            if not self.model.reader.has_logits:
                usage[selection.name] = _usage(answers)
        return Outcome(null_threshold=self.model.postprocessor.null_threshold, scores=scores, usage=usage)

    def rows(self) -> dict[str, Rows]:
        """Return a row for each question, by set."""
        by_set = {}
        for selection, answers in self.sets:
            scores = {answer.id: answer.score for answer in answers}
            starts = {
                answer.id: context_offsets(example, answer)[0]
                for example, answer in zip(selection.examples, answers, strict=True)
            }
            rows = analyse(selection.name, selection.examples, texts(answers), self.scorer, scores, starts)
            if not self.model.reader.has_logits:
                rows = [row | {"fault": answer.fault} for row, answer in zip(rows, answers, strict=True)]
            by_set[selection.name] = rows
        return by_set

    def spans(self) -> dict[str, SetSpans]:
        """Return each answer's offsets and F1, by set. They quote none of the data."""
        by_set = {}
        for selection, answers in self.sets:
            offsets = list(map(context_offsets, selection.examples, answers))
            by_set[selection.name] = SetSpans(
                ids=[answer.id for answer in answers],
                passages=passage_numbers(selection.examples),
                starts=[start for start, _ in offsets],
                ends=[end for _, end in offsets],
                f1=f1_by_question(selection.examples, texts(answers), self.scorer),
                failed=[answer.id for answer in answers if answer.failed],
                generated=any(answer.text and answer.start is None for answer in answers),
            )
        return by_set

    def confidence(self, scorer: str) -> Confidence | None:
        """Return the model's fitted confidence, if it has one, judged on each set by `scorer`."""
        postprocessor = self.model.postprocessor
        if postprocessor.confidence is None:
            return None
        by_set = {}
        for selection, answers in self.sets:
            if postprocessor.weights(lists=has_documents(selection.examples)):
                confidences = [answer.confidence or 0.0 for answer in answers]
                right = exact_matches(selection.examples, answers, scorer)
                by_set[selection.name] = judge(confidences, right)
        return postprocessor.confidence.model_copy(update={"by_set": by_set})


def texts(answers: Sequence[Answer]) -> dict[str, str]:
    """Give the answers by id. A failed reply is left out, so it scores 0 even where there is no answer."""
    return {answer.id: answer.text for answer in answers if not answer.failed}


def exact_matches(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> list[float]:
    """Score each answer by exact match."""
    return [marks.em for marks in mark_each(examples, texts(answers), scorer)]


def _usage(answers: Sequence[Answer]) -> Usage:
    replies = [reply for answer in answers for reply in answer._replies]
    return Usage(
        calls=len(replies),
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        reply_tokens=sum(reply.reply_tokens for reply in replies),
        faults=dict(Counter(reply.fault for reply in replies if reply.fault)),
    )
