"""Whether a plugin acts in training, in prediction or in both. No other module infers that from hooks."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

ActsIn = Literal["training", "prediction", "both"]

_TRAINING_HOOKS = frozenset({"examples", "logits", "loss", "prepare", "step", "tally", "targets"})
_PREDICTION_HOOKS = frozenset({"inference", "orders", "views"})


@dataclass(frozen=True)
class Role:
    """When a plugin acts."""

    acts_in: ActsIn
    is_inference: bool
    """An inference plugin can be added to, or taken from, a trained model."""

    @property
    def trains(self) -> bool:
        """Tell whether a model trained with this plugin can differ from one trained without it."""
        return self.acts_in != "prediction"

    @property
    def predicts(self) -> bool:
        """Tell whether the plugin must be loaded to answer."""
        return self.acts_in != "training"


def role_of(hooks: Collection[str], declared: ActsIn | None) -> Role:
    """Return the role that a plugin declares, or else the one that its hooks imply.

    Raise ValueError if the hooks contradict the declared role.
    """
    has_training_hook = not _TRAINING_HOOKS.isdisjoint(hooks)
    has_prediction_hook = not _PREDICTION_HOOKS.isdisjoint(hooks)
    is_inference = has_prediction_hook or declared == "prediction"

    if declared is None:
        if "embed" in hooks or (has_training_hook and has_prediction_hook):
            return Role("both", is_inference)
        return Role("prediction" if has_prediction_hook else "training", is_inference)

    if declared not in get_args(ActsIn):
        raise ValueError('acts_in must be "training", "prediction" or "both"')
    if declared == "training" and has_prediction_hook:
        raise ValueError('acts_in is "training", but it has a hook for prediction')
    if declared == "prediction" and has_training_hook:
        raise ValueError('acts_in is "prediction", but it has a hook for training')
    return Role(declared, is_inference)
