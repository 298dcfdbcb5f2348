"""How each method compares with the others that were trained on the same questions with the same settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from debiasqa._leaderboard.noise import gain_on_same_models, gain_over
from debiasqa._leaderboard.rows import UNKNOWN_SUBSET, Gain
from debiasqa._leaderboard.seeds import Method


class Standing(NamedTuple):
    """A method's place among its rivals. `Row` describes the fields."""

    gain: Gain | None
    inference_gain: Gain | None
    gap_closed: float | None
    leads: bool


class Rivals:
    """Methods that differ only in their plugins and options, with their baseline and their control."""

    def __init__(self, methods: Sequence[Method], control: Method | None, seed_margin: float) -> None:
        """`methods` come best first. `seed_margin` is the board's pooled one."""
        self.methods = methods
        self.control = control
        self.baseline = None
        first = methods[0].first
        if first.subset != UNKNOWN_SUBSET or first.usage:  # Otherwise each row is another model.
            self.baseline = next((method for method in methods if not method.has_plugins), None)
        self._seed_margin = seed_margin
        self._gap = self._clear_gap()

    def standing(self, method: Method) -> Standing:
        inference_gain = self._inference_gain(method)
        gain = self._gain(method, inference_gain)

        gap_closed = None
        if self._gap is not None:
            gap_closed = 100 * gain.value / self._gap if gain else 0.0

        advantage = gain or gain_over(method, self.baseline or self.methods[-1], self._seed_margin)
        leads = (
            method is not self.control
            and advantage.value > advantage.noise
            and gain_over(method, self.methods[0], self._seed_margin).is_noise
        )
        return Standing(gain, inference_gain, gap_closed, leads)

    def _clear_gap(self) -> float | None:
        """Return the control's gain over the baseline, if that is clearly above zero."""
        if not (self.baseline and self.control):
            return None
        gain = gain_over(self.control, self.baseline, self._seed_margin)
        return gain.value if gain.value > gain.noise else None

    def _gain(self, method: Method, inference_gain: Gain | None) -> Gain | None:
        """Measure a method against the baseline. One that trains as the baseline does has its own."""
        if self.baseline is None or method is self.baseline:
            return None
        if method.changes_training or method.inference_change is None:
            return gain_over(method, self.baseline, self._seed_margin)
        if inference_gain:
            return inference_gain
        # Only its models' mean F1 was stored, so the interval's width must come from other trainings.
        return replace(gain_over(method, self.baseline, self._seed_margin), value=method.inference_change)

    def _inference_gain(self, method: Method) -> Gain | None:
        """Measure a method's inference plugins against the models that they ran on, if a row has those."""
        for other in self.methods:
            models = method.models_among(other)
            if models:
                return gain_on_same_models(method, models, self._seed_margin)
        return None
