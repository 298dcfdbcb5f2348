"""Reweighting (Clark et al. 2019), and the debiased focal loss (Mahabadi et al. 2020)."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from debiasqa import Context, Plugin, PluginOptions, Preparation, Targets, hookimpl

_FLOOR = 1e-3
"""The lower limit of 1 - β, so that the weights are never all 0."""


class Reweight(Plugin):
    """Reweight: train less on the questions that the shortcut answers."""

    class Options(PluginOptions):
        gamma: float = Field(1.0, gt=0, le=10)
        """The power of 1 - β, where β is the shortcut's chance for the gold answer."""
        normalize: bool = True
        """Scale the weights to a mean of 1 over the training set."""
        shortcut: str = "position"
        """The shortcut whose prior to train against, such as overlap."""

    options: Options
    title = "reweighting"
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {"focal": {"gamma": 2.0, "normalize": False}}

    @hookimpl
    def prepare(self, run: Preparation) -> None:
        """Find the mean weight of the training answers, and warn if all weights are about equal."""
        weights = self._weights(run.answer_chances(self.options.shortcut))
        self._mean = float(weights.mean())
        if weights.max() < 1.1 * weights.min():
            logging.getLogger("debiasqa").warning(
                "The shortcut is about as likely for every training answer, so 'reweight' will change "
                "little. It needs data on which the shortcut is sometimes wrong."
            )

    @hookimpl
    def targets(self, targets: Targets, ctx: Context) -> Targets:
        """Weight each window by how unlikely the shortcut finds its answer."""
        assert ctx.labels is not None
        start = ctx.labels[:, 0]
        start_prior = ctx.answer_prior(shortcut=self.options.shortcut)[:, 0]
        chance = start_prior.gather(1, start[:, None]).squeeze(1)
        # A window without the answer tells nothing about the shortcut, and counts as an average one.
        weights = self._weights(chance).where(start > 0, self._mean)
        if self.options.normalize:
            weights = weights / self._mean
        return targets.weighted(weights)

    def _weights(self, chance: Tensor) -> Tensor:
        """Return (1 - β) to the power γ, for each chance β."""
        return (1 - chance).clamp(min=_FLOOR).pow(self.options.gamma)
