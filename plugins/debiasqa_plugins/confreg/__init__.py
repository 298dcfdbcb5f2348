"""Confidence regularization (Utama et al. 2020)."""

from __future__ import annotations

import logging

import torch

from debiasqa import Context, Plugin, PluginOptions, Preparation, Targets, hookimpl

_NEARLY_CERTAIN = 0.9
"""If the shortcut's mean chance is above this, the targets are too flat to learn from."""


class ConfidenceRegularization(Plugin):
    """Confidence regularization: learn a teacher's answers, flattened where the shortcut works."""

    class Options(PluginOptions):
        teacher: str | None = None
        """A run folder or a QA checkpoint. Unset, the model is first trained with no plugin."""
        shortcut: str = "position"
        """The shortcut whose prior to train against, such as overlap."""

    options: Options
    title = "confidence regularization"
    cost = "trains a teacher too"
    claims = frozenset({"soft targets"})

    @hookimpl
    def prepare(self, run: Preparation) -> None:
        """Get the teacher, after a warning if the data is too biased for this method."""
        chance = float(run.answer_chances(self.options.shortcut).mean())
        if chance > _NEARLY_CERTAIN:
            logging.getLogger("debiasqa").warning(
                "The shortcut's chance for a training answer is %.2f on average, so the targets of 'confreg' "
                "are nearly flat, and the model will learn little. It needs more mixed data.",
                chance,
            )
        self._teacher = run.teacher(self.options.teacher)

    @hookimpl
    def targets(self, targets: Targets, ctx: Context) -> Targets:
        """Aim at the teacher's distribution to the power 1 - β, where β is the prior at the label."""
        assert ctx.labels is not None
        prior = ctx.answer_prior(shortcut=self.options.shortcut)
        chance = prior.gather(2, ctx.labels[..., None])
        # A softmax of scaled logits is the distribution raised to that power, and normalised.
        flattened = ((1 - chance) * self._teacher(ctx)).masked_fill(~ctx.mask[:, None], -torch.inf)
        return targets.with_distribution(flattened.softmax(-1))
