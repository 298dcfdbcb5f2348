"""The state of a training run, as one file that is replaced whole."""

from __future__ import annotations

import logging
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from debiasqa._modeling.tensors import read_tensors, write_tensors

_log = logging.getLogger("debiasqa")


@dataclass
class TrainingState:
    step: int = 0
    seconds: float = 0.0
    loss_sums: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoints:
    path: Path

    def save(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scaler: torch.amp.GradScaler,
        state: TrainingState,
    ) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
        for number, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": tensor for name, tensor in moments.items()}
        write_tensors(self.path, tensors, {"state": asdict(state), "scaler": scaler.state_dict()})

    def load(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler
    ) -> TrainingState:
        """Restore the last checkpoint. With none, give the state before the first step."""
        if not self.path.exists():
            return TrainingState()
        tensors, notes = read_tensors(self.path)
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            owner, _, name = key.partition("/")
            groups[owner][name] = tensor
        model.load_state_dict(groups.pop("model"))
        moments = {int(number): group for number, group in groups.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        scaler.load_state_dict(notes["scaler"])
        _log.info("Resuming after step %d.", notes["state"]["step"])
        return TrainingState(**notes["state"])
