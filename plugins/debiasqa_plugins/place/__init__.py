"""Putting the retriever's best documents where the reader does best."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Sequence
from statistics import median_high

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator
from scipy.special import fdtrc

from debiasqa import DebiasQAError, Example, Plugin, PluginOptions, hookimpl

_MOST_PLACES = 10
"""A longer list is measured at this many evenly spaced places."""
_SIGNIFICANCE = 0.05
"""The places count as equally good unless the p-value is below this."""
_KERNEL = (1, 4, 1)
"""The weights of a place and its two neighbours in the smoothed curve."""


class Place(Plugin):
    """Place: measure where a reader uses a document best, and put the retriever's best documents there."""

    class Options(PluginOptions):
        curve: list[float] | None = Field(None, min_length=1)
        """The reader's score at evenly spaced places, from the first to the last. Measured unless given."""
        questions: int = Field(200, ge=2)
        """The most questions to measure on. Each takes a call for each of up to ten places."""

        @field_validator("curve", mode="before")
        @classmethod
        def _from_text(cls, curve: object) -> object:
            """Read a curve that is typed as "12,9,31", with or without brackets."""
            if isinstance(curve, str):
                return json.loads(f"[{curve.strip('[]')}]")
            return curve

    options: Options
    title = "the best documents in the reader's best places"
    cost = "calibration"
    measures = "curve"
    order = 1  # After plugins that cut or rank the list.

    @hookimpl
    def measure(
        self, examples: Sequence[Example], score: Callable[[Sequence[Example]], list[float]]
    ) -> list[float]:
        """Move each gold document through the places, and return the reader's mean F1 at each."""
        usable = [example for example in examples if example.with_gold_at(0)]
        if len(usable) < 2:
            raise DebiasQAError("it needs two questions or more that have a gold document and a distractor.")
        usable = random.Random(0).sample(usable, min(len(usable), self.options.questions))
        lengths = [len(example.documents or ()) for example in usable]
        places = np.linspace(0, 1, min(median_high(lengths), _MOST_PLACES))

        trials = []
        for example, length in zip(usable, lengths, strict=True):
            for place in places:
                moved = example.with_gold_at(round(place * (length - 1)))
                assert moved is not None
                trials.append(moved)
        scores = 100 * np.reshape(score(trials), (len(usable), len(places)))

        places_differ = _p_value(scores) < _SIGNIFICANCE
        # A curve of one number is flat, which keeps the retriever's order.
        curve = _smoothed(scores.mean(0)) if places_differ else [scores.mean()]
        return [round(float(value), 2) for value in curve]

    @hookimpl
    def orders(self, example: Example) -> list[list[int]] | None:
        """Put the first document in the best place, the second in the next best, and so on."""
        curve = self.options.curve
        if not curve:
            return None
        places = np.linspace(0, 1, len(example.documents or ()))
        expected_scores = np.interp(places, np.linspace(0, 1, len(curve)), curve)
        places_best_first = np.argsort(-expected_scores.round(6), kind="stable")
        # That gives each document's place. An order is the inverse: each place's document.
        return [np.argsort(places_best_first).tolist()]


def _smoothed(means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average each place's mean with those of its neighbours. At either end there is only one neighbour."""
    weighted_sums = np.convolve(means, _KERNEL)[1:-1]
    total_weights = np.convolve(np.ones(len(means)), _KERNEL)[1:-1]
    return weighted_sums / total_weights


def _p_value(scores: NDArray[np.float64]) -> float:
    """Test whether the places differ, by a repeated-measures analysis of variance on [questions, places]."""
    questions, places = scores.shape
    centred = scores - scores.mean(1, keepdims=True)
    place_effects = centred.mean(0)
    explained = questions * (place_effects**2).sum()
    residual = ((centred - place_effects) ** 2).sum()
    if explained < 1e-9:
        return 1.0
    f_statistic = explained * (questions - 1) / max(residual, 1e-12)
    return float(fdtrc(places - 1, (places - 1) * (questions - 1), f_statistic))
