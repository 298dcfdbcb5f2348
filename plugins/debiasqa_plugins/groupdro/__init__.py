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
        """Whose ranks form the groups, such as overlap."""

    options: Options
    title = "group distributionally robust optimization"
    interface = 4
    shares: Tensor
    """Of the training answers, by group."""
    latest: Tensor
    """Each group's mean loss in the last batch that had any of it."""
    log_weights: Tensor

    @hookimpl
    def setup(self) -> None:
        for name in ("shares", "latest", "log_weights"):
            self.register_buffer(name, torch.zeros(self.options.groups))

    @hookimpl
    def prepare(self, run: Preparation) -> None:
        self.shares.copy_(self._members(run.answer_ranks(self.options.shortcut)).mean(0))
        if self.shares.count_nonzero() < 2:
            logging.getLogger("debiasqa").warning(
                "All training answers are in one group, so 'groupdro' changes nothing. It needs mixed data."
            )

    @hookimpl
    def targets(self, targets: Targets, ctx: Context) -> Targets:
        known = self.shares > 0
        weights = self.log_weights.masked_fill(~known, -torch.inf).softmax(0)
        # Dividing by its share gives each group its weight in the expected loss, whatever a batch holds.
        factors = (weights / self.shares).where(known, 1)
        return targets.weighted(1 + self._members(ctx.answer_ranks(self.options.shortcut)) @ (factors - 1))

    @hookimpl
    def tally(self, losses: Tensor, ctx: Context) -> dict[str, Tensor]:
        members = self._members(ctx.answer_ranks(self.options.shortcut))
        return {"loss": losses @ members, "count": members.sum(0)}

    @hookimpl
    def step(self, totals: Mapping[str, Tensor]) -> None:
        loss, count = totals["loss"], totals["count"]
        self.latest.copy_((loss / count).where(count > 0, self.latest))
        unseen = loss.sum() / count.sum().clamp(min=1)
        self.log_weights += self.options.eta * self.latest.where(self.latest > 0, unseen)

    def _members(self, ranks: Tensor) -> Tensor:
        """[windows, groups]. A window without the answer is in none."""
        groups = torch.arange(self.options.groups, device=ranks.device)
        return (ranks.clamp(max=self.options.groups - 1)[:, None] == groups).float()
