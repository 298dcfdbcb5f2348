"""Scoring during training, keeping the best step, and stopping early."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from debiasqa._training.resume import TrainingState
from debiasqa._training.trackers import Track

_log = logging.getLogger("debiasqa")


@dataclass(frozen=True)
class Validation:
    score: Callable[[], dict[str, float]]
    """The model's "em" and "f1" as it is now."""
    every: int
    patience: int | None
    from_the_start: bool
    """Whether step 0 competes too."""

    def run(self, model: nn.Module, state: TrainingState, track: Track) -> None:
        model.eval()
        scores = self.score()
        model.train()
        state.validation.append({"step": state.step, **scores})
        if best_step(state) == state.step:
            state.best = {
                name: tensor.detach().to("cpu", copy=True) for name, tensor in model.state_dict().items()
            }
        _log.info("Validation after step %d: EM %.2f, F1 %.2f.", state.step, scores["em"], scores["f1"])
        track({f"validation/{name}": value for name, value in scores.items()}, state.step)

    def is_stalled(self, state: TrainingState) -> bool:
        best = best_step(state)
        return (
            self.patience is not None
            and sum(v["step"] > (best or 0) for v in state.validation) >= self.patience
        )


def best_step(state: TrainingState) -> int | None:
    """Of equally good steps, the first."""
    return int(max(state.validation, key=lambda scores: scores["f1"])["step"]) if state.validation else None
