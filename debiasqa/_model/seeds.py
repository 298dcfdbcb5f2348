"""The global random generators: those of Python, of NumPy, and of torch on the CPU and one device."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def set_seed(seed: int, device: torch.device = CPU) -> None:
    """Seed the generators.

    `torch.manual_seed` would visit every kind of device, which is too slow for each micro-batch.
    """
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[_index(device)].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the generators, and afterwards give the caller back its own states."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    with _fork_torch(device):
        set_seed(seed, device)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _fork_torch(device: torch.device) -> AbstractContextManager[None]:
    """Return a context that restores torch's generators for the CPU and for `device`."""
    if device.type == "mps":
        return torch.random.fork_rng([0], device_type="mps")
    gpus = [_index(device)] if device.type == "cuda" else []
    return torch.random.fork_rng(gpus, device_type="cuda")


def _index(device: torch.device) -> int:
    return torch.cuda.current_device() if device.index is None else device.index
