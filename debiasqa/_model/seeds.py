"""The global random generators: those of Python, of NumPy, and of torch on the CPU and one device."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def set_seed(seed: int, device: torch.device = CPU) -> None:
    """`torch.manual_seed` visits every kind of device, which is too slow for each micro-batch."""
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
    python, numpy = random.getstate(), np.random.get_state()
    devices = [_index(device)] if device.type == "cuda" else [0] if device.type == "mps" else []
    with torch.random.fork_rng(devices, device_type="mps" if device.type == "mps" else "cuda"):
        set_seed(seed, device)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def _index(device: torch.device) -> int:
    return torch.cuda.current_device() if device.index is None else device.index
