"""Finishing an answer: the null threshold, the confidence, and choosing both on labelled questions."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.confidence import fit_weights, probabilities
from debiasqa._evaluation.intervals import Floats
from debiasqa._evaluation.threshold import best_null_threshold
from debiasqa._readers import ranking
from debiasqa._readers.reader import Answer
from debiasqa._store.result import Confidence
from debiasqa._util.errors import BadInput

NEUTRAL_THRESHOLD = 0.0
"""It takes whichever is likelier, the span or "no answer". A foreign checkpoint answers with it."""


@dataclass(frozen=True)
class Postprocessor:
    null_threshold: float | None = None
    confidence: Confidence | None = None
    min_confidence: float | None = None
    default_threshold: float | None = None
    """A foreign checkpoint's, which nobody saved or gave. It acts only through `for_answering`."""

    def __call__(self, answer: Answer) -> Answer:
        if answer._candidates:
            return self._of_list(answer)
        answer = self._thresholded(answer)
        if not (weights := self.weights(lists=False)):
            return answer
        confidence = float(probabilities(_inputs(answer), weights)) if answer._features else 0.0
        answer = replace(answer, confidence=confidence)
        return _no_answer(answer) if confidence < (self.min_confidence or 0) else answer

    def weights(self, *, lists: bool) -> list[float] | None:
        """Confidence is fitted for single passages and for lists of documents apart."""
        fitted = self.confidence or Confidence()
        return fitted.list_weights if lists else fitted.weights

    def check_confidence(self, *, lists: bool) -> None:
        """Refuse questions of a kind to which `min_confidence` cannot be applied."""
        if self.min_confidence and not self.weights(lists=lists):
            kind = "lists of documents" if lists else "single passages"
            raise BadInput(
                f"`min_confidence` needs a confidence for {kind}, and this model has none. Fit one on {kind} "
                "with `debiasqa evaluate MODEL --eval SRC --fit-confidence SRC --out DIR`."
            )

    def for_answering(self) -> Postprocessor:
        """Put the default threshold in the place of a missing one."""
        if self.null_threshold is not None:
            return self
        return replace(self, null_threshold=self.default_threshold)

    def _thresholded(self, answer: Answer) -> Answer:
        threshold, margin = self.null_threshold, answer.null_margin
        if threshold is not None and margin is not None and margin > threshold:
            return replace(_no_answer(answer), score=1 / (1 + math.exp(threshold - margin)))
        return answer

    def _of_list(self, answer: Answer) -> Answer:
        candidates = answer._candidates
        if weights := self.weights(lists=True):
            candidates = ranking.ranked(candidates, weights)
        allowed = tuple(
            candidate
            for candidate in candidates
            if self._thresholded(candidate) is candidate
            and (candidate.confidence is None or candidate.confidence >= (self.min_confidence or 0))
        )
        best = allowed[0] if allowed else _no_answer(self._thresholded(candidates[0]))
        return replace(best, n_best=allowed[: len(answer.n_best)], _candidates=answer._candidates)

    def with_threshold(self, threshold: float | None) -> Postprocessor:
        """None keeps the present one. Confidence holds only for the threshold that it was fitted with."""
        if threshold in (None, self.null_threshold):
            return self
        if self.confidence:
            logging.getLogger("debiasqa").warning(
                "Confidence was fitted for another null threshold, so there is none."
            )
        return Postprocessor(threshold)


def holds_for_any_plugins(threshold: float | None) -> bool:
    """Tell a threshold that was fitted to no model from one that plugins would put out of place."""
    return threshold in (None, NEUTRAL_THRESHOLD)


def best_threshold(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> float:
    return best_null_threshold(
        examples, [a.text for a in answers], [a.null_margin or 0.0 for a in answers], scorer
    )


def fit_confidence(answers: Sequence[Answer], right: Sequence[float]) -> list[float]:
    usable = [i for i, answer in enumerate(answers) if answer._features]
    return fit_weights(np.array([_inputs(answers[i]) for i in usable]), [right[i] for i in usable])


def _no_answer(answer: Answer) -> Answer:
    return replace(answer, text="", start=None, end=None, logit=None, document=None, documents=())


def _inputs(answer: Answer) -> Floats:
    """Spans and "no answer" get separate weights, as a strong span makes one likelier and the other less."""
    features = np.array([1.0, *answer._features])
    return np.concatenate([features * (answer.start is not None), features * (answer.start is None)])
