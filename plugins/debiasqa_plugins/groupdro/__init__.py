"""Group distributionally robust optimization (Sagawa et al. 2020)."""

from __future__ import annotations

import logging
from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor

from debiasqa import Context, Plugin, PluginOptions, Preparation, Targets, hookimpl


class GroupDRO(Plugin):
    """Group DRO: train most on the answer positions whose loss is highest."""

    class Options(PluginOptions):
        eta: float = Field(0.01, ge=0, le=10)
        """The step size of the groups' weights."""
        groups: int = Field(5, ge=2, le=64)
        """How many ranks to tell apart. The last group also holds all later ones."""
        shortcut: str = "position"
        """The shortcut whose ranks form the groups, such as overlap."""

    options: Options
    title = "group distributionally robust optimization"
    shares: Tensor
    """Each group's share of the training answers."""
    latest: Tensor
    """Each group's mean loss in the last batch that had any of it."""
    log_weights: Tensor
    """The logarithm of each group's weight, before the weights are normalised."""

    @hookimpl
    def setup(self) -> None:
        """Create the buffers, with equal weights for all groups."""
        for name in ("shares", "latest", "log_weights"):
            self.register_buffer(name, torch.zeros(self.options.groups))

    @hookimpl
    def prepare(self, run: Preparation) -> None:
        """Count each group's share of the training answers."""
        membership = self._membership(run.answer_ranks(self.options.shortcut))
        self.shares.copy_(membership.mean(0))
        if self.shares.count_nonzero() < 2:
            logging.getLogger("debiasqa").warning(
                "All training answers are in one group, so 'groupdro' changes nothing. It needs mixed data."
            )

    @hookimpl
    def targets(self, targets: Targets, ctx: Context) -> Targets:
        """Weight each window by its group's weight over its group's share."""
        has_answers = self.shares > 0
        weights = self.log_weights.masked_fill(~has_answers, -torch.inf).softmax(0)
        # Dividing by its share gives each group its weight in the expected loss, whatever a batch holds.
        factors = (weights / self.shares).where(has_answers, 1)
        membership = self._membership(ctx.answer_ranks(self.options.shortcut))
        # A window gets its group's factor, or 1 if it is in no group.
        return targets.weighted(1 + membership @ (factors - 1))

    @hookimpl
    def tally(self, losses: Tensor, ctx: Context) -> dict[str, Tensor]:
        """Add up each group's losses, and count its windows."""
        membership = self._membership(ctx.answer_ranks(self.options.shortcut))
        return {"loss": losses @ membership, "count": membership.sum(0)}

    @hookimpl
    def step(self, totals: Mapping[str, Tensor]) -> None:
        """Raise each group's weight by its latest mean loss."""
        loss, count = totals["loss"], totals["count"]
        self.latest.copy_((loss / count).where(count > 0, self.latest))
        # A group that no batch has held yet counts with the mean loss of this step.
        mean_loss = loss.sum() / count.sum().clamp(min=1)
        self.log_weights += self.options.eta * self.latest.where(self.latest > 0, mean_loss)

    def _membership(self, ranks: Tensor) -> Tensor:
        """Mark each window's group with a 1, as [windows, groups]. A window without the answer has none."""
        groups = torch.arange(self.options.groups, device=ranks.device)
        return (ranks.clamp(max=self.options.groups - 1)[:, None] == groups).float()
