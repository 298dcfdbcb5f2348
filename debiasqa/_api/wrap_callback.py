"""The callback through which a Trainer tells `wrap` of its steps and its settings."""

from __future__ import annotations

import time
from typing import Any

from transformers import TrainerCallback

from debiasqa._api.wrap_model import WrappedModel

_LOOP_SETTINGS = ("epochs", "batch_size", "lr", "warmup", "weight_decay", "max_grad_norm")


class StepCallback(TrainerCallback):
    """A callback that tells the plugins of each optimizer step, and notes the Trainer's settings."""

    def __init__(self, model: WrappedModel, data_versions: int) -> None:
        """Watch `model`. Its data set holds `data_versions` epochs, so one pass counts as that many."""
        self._model = model
        self._data_versions = data_versions
        self.settings: dict[str, Any] = dict.fromkeys(_LOOP_SETTINGS)
        """The Trainer's settings under `run`'s names. None stands for one that is not known."""
        self.seconds = 0.0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Start the clock, counting any earlier training too."""
        self._began = time.perf_counter() - self.seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Tell the plugins of the step, and note the settings as they stand."""
        self._model.step()
        self.seconds = time.perf_counter() - self._began

        epochs = state.epoch * self._data_versions
        is_whole = epochs >= 1 and abs(epochs - round(epochs)) < 1e-6
        warmup = args.warmup_steps
        if warmup >= 1:  # It is a number of steps, and not a share.
            warmup = min(args.get_warmup_steps(state.max_steps) / state.max_steps, 1)
        self.settings = {
            "epochs": round(epochs) if is_whole else None,
            "batch_size": args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
            "lr": args.learning_rate,
            "warmup": warmup,
            "weight_decay": args.weight_decay,
            "max_grad_norm": args.max_grad_norm or None,
            "seed": args.seed,
        }
