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
_CHANCE = 0.05
_KERNEL = (1, 4, 1)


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
            return json.loads(f"[{curve.strip('[]')}]") if isinstance(curve, str) else curve

    options: Options
    title = "the best documents in the reader's best places"
    cost = "calibration"
    interface = 4
    measures = "curve"
    order = 1  # After plugins that cut or rank the list.

    @hookimpl
    def measure(
        self, examples: Sequence[Example], score: Callable[[Sequence[Example]], list[float]]
    ) -> list[float]:
        usable = [example for example in examples if example.with_gold_at(0)]
        if len(usable) < 2:
            raise DebiasQAError("it needs two questions or more that have a gold document and a distractor.")
        usable = random.Random(0).sample(usable, min(len(usable), self.options.questions))
        lengths = [len(example.documents or ()) for example in usable]
        places = np.linspace(0, 1, min(median_high(lengths), _MOST_PLACES))
        moved = (
            example.with_gold_at(round(place * (length - 1)))
            for example, length in zip(usable, lengths, strict=True)
            for place in places
        )
        scores = 100 * np.reshape(score(list(filter(None, moved))), (len(usable), len(places)))
        curve = _smoothed(scores.mean(0)) if _p_value(scores) < _CHANCE else scores.mean(keepdims=True)[0]
        return [round(float(value), 2) for value in curve]

    @hookimpl
    def orders(self, example: Example) -> list[list[int]] | None:
        if not (curve := self.options.curve):
            return None
        places = np.linspace(0, 1, len(example.documents or ()))
        expected = np.interp(places, np.linspace(0, 1, len(curve)), curve)
        best_first = np.argsort(-expected.round(6), kind="stable")
        return [np.argsort(best_first).tolist()]


def _smoothed(means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each place counts four times as much as a neighbour."""
    return np.convolve(means, _KERNEL)[1:-1] / np.convolve(np.ones(len(means)), _KERNEL)[1:-1]


def _p_value(scores: NDArray[np.float64]) -> float:
    """That places do not differ, by a repeated-measures analysis of variance on [questions, places]."""
    questions, places = scores.shape
    within = scores - scores.mean(1, keepdims=True)
    between, error = questions * (within.mean(0) ** 2).sum(), ((within - within.mean(0)) ** 2).sum()
    if between < 1e-9:
        return 1.0
    ratio = between * (questions - 1) / max(error, 1e-12)
    return float(fdtrc(places - 1, (places - 1) * (questions - 1), ratio))
