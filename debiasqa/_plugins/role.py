"""Whether a plugin acts in training, in prediction or in both. Nothing else infers that from its hooks."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

ActsIn = Literal["training", "prediction", "both"]

_HOOKS = {
    "training": {"examples", "logits", "loss", "prepare", "step", "tally", "targets"},
    "prediction": {"inference", "orders", "views"},
}


@dataclass(frozen=True)
class Role:
    acts_in: ActsIn
    is_inference: bool
    """An inference plugin can be added to, or taken from, a trained model."""

    @property
    def trains(self) -> bool:
        """Whether a model trained with this plugin can differ from one trained without it."""
        return self.acts_in != "prediction"

    @property
    def predicts(self) -> bool:
        """Whether the plugin must be loaded to answer."""
        return self.acts_in != "training"


def role_of(hooks: Collection[str], declared: ActsIn | None, embeds_in_training: bool = True) -> Role:
    """Raises ValueError if the hooks contradict what is declared."""
    phases = {phase for phase, names in _HOOKS.items() if not names.isdisjoint(hooks)}
    is_inference = "prediction" in phases or declared == "prediction"
    if declared is None:
        trains = "training" in phases or not is_inference or ("embed" in hooks and embeds_in_training)
        predicts = is_inference or "embed" in hooks
        declared = "both" if trains and predicts else "training" if trains else "prediction"
    elif declared not in ("both", *_HOOKS):
        raise ValueError('acts_in must be "training", "prediction" or "both"')
    elif declared != "both" and (other := phases - {declared}):
        raise ValueError(f'acts_in is "{declared}", but it has a hook for {other.pop()}')
    return Role(declared, is_inference)
