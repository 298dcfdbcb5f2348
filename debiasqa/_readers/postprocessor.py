"""Applying the null threshold and the confidence to an answer, and fitting both on labelled questions."""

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
    """The last step of answering: it decides on "no answer", and estimates the confidence."""

    null_threshold: float | None = None
    """An answer whose `null_margin` is above this becomes "no answer"."""
    confidence: Confidence | None = None
    """The fitted weights from which the confidence is computed."""
    min_confidence: float | None = None
    """An answer with less confidence becomes "no answer"."""
    default_threshold: float | None = None
    """A foreign checkpoint's, which nobody saved or gave. It acts only through `for_answering`."""

    def __call__(self, answer: Answer) -> Answer:
        if answer._candidates:
            return self._choose_candidate(answer)
        answer = self._thresholded(answer)
        weights = self.weights(lists=False)
        if not weights:
            return answer
        confidence = float(probabilities(_inputs(answer), weights)) if answer._features else 0.0
        answer = replace(answer, confidence=confidence)
        return _no_answer(answer) if self._is_unsure(answer) else answer

    def weights(self, *, lists: bool) -> list[float] | None:
        """Return the confidence's weights, which are fitted apart for passages and for lists of documents."""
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
        """Return "no answer" if the null margin is above the threshold, and otherwise `answer` itself."""
        threshold, margin = self.null_threshold, answer.null_margin
        if threshold is not None and margin is not None and margin > threshold:
            return replace(_no_answer(answer), score=1 / (1 + math.exp(threshold - margin)))
        return answer

    def _is_unsure(self, answer: Answer) -> bool:
        return answer.confidence is not None and answer.confidence < (self.min_confidence or 0)

    def _choose_candidate(self, answer: Answer) -> Answer:
        """Return the best of a list's candidates that passes both the threshold and `min_confidence`."""
        candidates = answer._candidates
        weights = self.weights(lists=True)
        if weights:
            candidates = ranking.ranked(candidates, weights)
        allowed = tuple(
            candidate
            for candidate in candidates
            if self._thresholded(candidate) is candidate and not self._is_unsure(candidate)
        )
        best = allowed[0] if allowed else _no_answer(self._thresholded(candidates[0]))
        return replace(best, n_best=allowed[: len(answer.n_best)], _candidates=answer._candidates)

    def with_threshold(self, threshold: float | None) -> Postprocessor:
        """Return a postprocessor with another threshold. None keeps the present one.

        A confidence holds only for the threshold that it was fitted with, so a new threshold drops it.
        """
        if threshold in (None, self.null_threshold):
            return self
        if self.confidence:
            logging.getLogger("debiasqa").warning(
                "Confidence was fitted for another null threshold, so there is none."
            )
        return Postprocessor(threshold)


def holds_for_any_plugins(threshold: float | None) -> bool:
    """Tell whether a threshold was fitted to no model, so that other plugins cannot make it wrong."""
    return threshold in (None, NEUTRAL_THRESHOLD)


def best_threshold(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> float:
    """Return the null threshold under which these answers score best."""
    texts = [answer.text for answer in answers]
    margins = [answer.null_margin or 0.0 for answer in answers]
    return best_null_threshold(examples, texts, margins, scorer)


def fit_confidence(answers: Sequence[Answer], right: Sequence[float]) -> list[float]:
    """Fit the weights that predict, from each answer's features, whether it is `right`."""
    usable = [number for number, answer in enumerate(answers) if answer._features]
    inputs = np.array([_inputs(answers[number]) for number in usable])
    return fit_weights(inputs, [right[number] for number in usable])


def _no_answer(answer: Answer) -> Answer:
    return replace(answer, text="", start=None, end=None, logit=None, document=None, documents=())


def _inputs(answer: Answer) -> Floats:
    """Return the regression's inputs: a span fills the first half, and "no answer" the second.

    The two get separate weights, because a strong span makes the one likelier and the other less likely.
    """
    features = np.array([1.0, *answer._features])
    zeros = np.zeros_like(features)
    if answer.start is None:
        return np.concatenate([zeros, features])
    return np.concatenate([features, zeros])
