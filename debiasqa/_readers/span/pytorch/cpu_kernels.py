"""Faster CPU versions of the three operations that take most of a transformer's time.

They are swapped in by function and not by module, so they serve every architecture and leave the
model as it was. Anything out of the ordinary goes to torch's own version.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_DTYPES = (torch.float32, torch.bfloat16)
_LEVELS = 2**16
_SMALLEST_PRODUCT = 2**22
"""Below this many multiplications, oneDNN's set-up costs more than it saves."""


class CpuKernels(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kernel = _KERNELS.get(func)
        plain = kernel is not None and args and args[0].dtype in _DTYPES and args[0].is_cpu
        result = kernel(*args, **(kwargs or {})) if kernel and plain else None
        return func(*args, **(kwargs or {})) if result is None else result


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor | None:
    """Dropout that cuts four decisions from each 64-bit random number, where torch draws one for each.

    p is rounded up to a multiple of 2^-16, so there is never less dropout than asked for.
    """
    dropped = math.ceil(p * _LEVELS)
    if not training or inplace or not 0 < dropped < _LEVELS:
        return None
    words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: x.numel()].view(x.shape)
    keep = torch.from_numpy(draws.numpy() >= dropped - _LEVELS // 2).view(torch.uint8)
    return x * keep.to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    **unusual: object,
) -> Tensor | None:
    """Attention with dropout, for which torch has no fused CPU kernel."""
    if not 0 < dropout_p < 1 - 1 / _LEVELS or is_causal or unusual:
        return None
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if attn_mask is not None:
        lowest = torch.finfo(scores.dtype).min
        scores += torch.where(attn_mask, 0.0, lowest) if attn_mask.dtype == torch.bool else attn_mask
    weights = dropout(scores.softmax(-1), dropout_p)
    return None if weights is None else weights @ value


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """A float32 linear layer through oneDNN, on processors where torch's default, MKL, holds back."""
    if x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return None
    if not _prefer_onednn() or x.numel() * len(weight) < _SMALLEST_PRODUCT:
        return None
    output: Tensor = OneDnnLinear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
    return output


class OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        flat = gradient.reshape(-1, gradient.shape[-1])
        return (
            _product(gradient, weight.T.contiguous()) if for_x else None,
            flat.T @ x.reshape(-1, x.shape[-1]) if for_weight else None,
            flat.sum(0) if for_bias else None,
        )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    output: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return output


@cache
def _prefer_onednn() -> bool:
    # Chosen by maker and not by timing, so that a run repeats exactly.
    wanted = {"0": False, "1": True}.get(os.environ.get("DEBIASQA_ONEDNN", ""))
    if not ("AMD" in str(torch.cpu.get_capabilities().get("cpu_name")) if wanted is None else wanted):
        return False
    try:  # The operator is private to torch, so any release may change or drop it.
        return _product(torch.ones(1, 2), torch.ones(1, 2), torch.ones(1)).item() == 3
    except (AttributeError, RuntimeError, TypeError):
        return False


_KERNELS: dict[Callable[..., Any], Callable[..., Tensor | None]] = {
    functional.dropout: dropout,
    functional.linear: linear,
    functional.scaled_dot_product_attention: attention,
}
