"""Scoring during training, keeping the best step, and stopping early."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from debiasqa._training.resume import TrainingState
from debiasqa._training.trackers import Track

_log = logging.getLogger("debiasqa")

_LABELS = {"em": "EM", "f1": "F1", "strict": "strict match"}


@dataclass(frozen=True)
class Validation:
    """How and how often the model is scored during training."""

    score: Callable[[], dict[str, float]]
    """A function that returns "em" and "f1" for the present weights, and on fields also "strict"."""
    every: int
    """The number of steps between validations."""
    patience: int | None
    """The number of validations without a new best, after which training stops."""
    from_the_start: bool
    """Whether the starting model is scored too, and so may be the best."""

    def run(self, model: nn.Module, state: TrainingState, track: Track) -> None:
        """Score the model, add the scores to `state`, and keep the weights there if they are the best."""
        model.eval()
        scores = self.score()
        model.train()
        state.validation.append({"step": state.step, **scores})
        if best_step(state) == state.step:
            state.best = {
                name: tensor.detach().to("cpu", copy=True) for name, tensor in model.state_dict().items()
            }
        figures = ", ".join(f"{_LABELS[name]} {value:.2f}" for name, value in scores.items())
        _log.info("Validation after step %d: %s.", state.step, figures)
        track({f"validation/{name}": value for name, value in scores.items()}, state.step)

    def is_stalled(self, state: TrainingState) -> bool:
        """Tell whether the patience has run out."""
        if self.patience is None:
            return False
        best = best_step(state) or 0
        since_best = [scores for scores in state.validation if scores["step"] > best]
        return len(since_best) >= self.patience


def best_step(state: TrainingState) -> int | None:
    """Return the first step with the best scores, or None if there was no validation.

    F1 decides. On fields, the strict match is scored too and decides, and F1 only breaks a tie.
    """
    if not state.validation:
        return None
    best = max(state.validation, key=lambda scores: (scores.get("strict", 0.0), scores["f1"]))
    return int(best["step"])
