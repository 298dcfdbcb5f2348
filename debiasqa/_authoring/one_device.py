"""Finding on a CPU what would go wrong on a GPU, with `meta` tensors in the GPU's place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_MAY_MIX = (torch.ops.aten.copy_.default, torch.ops.aten.index.Tensor)
"""The operations for which CUDA, too, accepts tensors on two devices."""


class OneDevice(TorchDispatchMode):
    """A mode in which an operation fails if it mixes devices, as on CUDA. Some `meta` kernels allow it."""

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Run one operation, unless its tensors are on two devices. A scalar may be on any."""
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        devices = {tensor.device for tensor in tensors if tensor.ndim > 0}
        if len(devices) > 1 and func not in _MAY_MIX:
            raise RuntimeError(f"{func} got tensors on two devices")
        return func(*args, **(kwargs or {}))
