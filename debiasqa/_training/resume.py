"""The state of a training run, as one file that is replaced whole."""

from __future__ import annotations

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from debiasqa._model.tensors import read_tensors, write_tensors
from debiasqa._util.errors import DebiasQAError, is_out_of_memory

_log = logging.getLogger("debiasqa")


@dataclass
class TrainingState:
    """How far the training has come."""

    step: int = 0
    seconds: float = 0.0
    loss_sums: list[dict[str, float]] = field(default_factory=list)
    """For each epoch, each loss term's sum over the windows."""
    validation: list[dict[str, float]] = field(default_factory=list)
    """The step and the scores of each validation."""
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights at the best validation so far."""


@dataclass(frozen=True)
class ResumeState:
    """The checkpoint file from which a stopped run goes on."""

    path: Path
    run: str = ""
    """The run's name, so that another run's checkpoint is refused."""

    def save(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scaler: torch.amp.GradScaler,
        state: TrainingState,
    ) -> None:
        """Write the checkpoint. A tensor's key starts with "model", "best", or its parameter's number."""
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for number, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": tensor for name, tensor in moments.items()}
        tensors |= {f"best/{name}": tensor for name, tensor in state.best.items()}
        progress = {name: value for name, value in vars(state).items() if name != "best"}
        write_tensors(self.path, tensors, {"state": progress, "scaler": scaler.state_dict(), "run": self.run})

    def load(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
    ) -> TrainingState:
        """Restore the last checkpoint. With none, give the state before the first step."""
        if not self.path.exists():
            return TrainingState()
        try:
            tensors, notes = read_tensors(self.path)
            groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in tensors.items():
                owner, _, name = key.partition("/")
                groups[owner][name] = tensor
            if notes["run"] != self.run:
                raise ValueError("it belongs to another run")
            model.load_state_dict(groups.pop("model"))
            state = TrainingState(**notes["state"], best=groups.pop("best", {}))
            moments = {int(number): group for number, group in groups.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
            if notes["scaler"]:  # Only fp16 has a loss scale, and the precision may have changed.
                scaler.load_state_dict(notes["scaler"])
        except (DebiasQAError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            cause = f"{self.path} is not a checkpoint of this run."
            if isinstance(error, DebiasQAError):
                cause = str(error)
            raise DebiasQAError(f"{cause} Restore it, or delete it to train from the start.") from error
        _log.info("Resuming after step %d.", state.step)
        return state
