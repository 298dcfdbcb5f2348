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

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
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


class _Masks:
    """Dropout masks that can be drawn again. Each 64-bit random number gives four, where torch's gives one.

    p is rounded up to a multiple of 2^-16, so there is never less dropout than asked for.
    """

    def __init__(self, p: float) -> None:
        self._dropped = math.ceil(p * _LEVELS)
        self._seed = int(torch.randint(2**62, ()))
        self.scale = _LEVELS / (_LEVELS - self._dropped)

    def like(self, x: Tensor, number: int = 0) -> Tensor:
        """1 for each element that is kept. Equal numbers give equal masks."""
        words = np.random.SFC64([self._seed, number]).random_raw((x.numel() + 3) // 4)
        kept = words.view(np.uint16)[: x.numel()] >= self._dropped
        return torch.from_numpy(kept.view(np.uint8)).view(x.shape).to(x.dtype)


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor | None:
    if not training or inplace or not 0 < p < 1 - 1 / _LEVELS:
        return None
    masks = _Masks(p)
    return x * masks.like(x).mul_(masks.scale)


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
    if query.ndim != 4 or not query.shape[:2] == key.shape[:2] == value.shape[:2]:
        return None
    bias = query.new_zeros(()) if attn_mask is None else attn_mask
    if bias.requires_grad:
        return None
    if bias.dtype == torch.bool:
        bias = torch.where(bias, 0.0, torch.finfo(query.dtype).min)
    bias = bias.to(query.dtype).expand(*query.shape[:-1], key.shape[-2])
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    output: Tensor = _Attention.apply(  # type: ignore[no-untyped-call]
        query, key.to(query.dtype), value.to(query.dtype), bias, scale, _Masks(dropout_p)
    )
    return output


class _Attention(torch.autograd.Function):
    """One window at a time, so that its matrix stays in the cache. The backward pass makes the matrix again.

    Kept for every layer, those matrices would be most of the memory of training.
    """

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, masks: _Masks
    ) -> Tensor:
        ctx.save_for_backward(query, key, value, bias)
        ctx.scale, ctx.masks = scale, masks
        outputs = []
        for number, (q, k, v, b) in enumerate(zip(query, key, value, bias, strict=True)):
            weights = torch.baddbmm(b, q, k.mT, alpha=scale).softmax(-1)
            outputs.append(weights.mul_(masks.like(weights, number)) @ v)
        return torch.stack(outputs).mul_(masks.scale)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        by_window = []
        for number, (q, k, v, b, g) in enumerate(
            zip(*ctx.saved_tensors, gradient * ctx.masks.scale, strict=True)
        ):
            weights = torch.baddbmm(b, q, k.mT, alpha=ctx.scale).softmax(-1)
            kept = ctx.masks.like(weights, number).mul_(weights)
            # The softmax's derivative: with t = weights × their gradient, it is t - weights × Σt.
            scores = (g @ v.mT).mul_(kept)
            scores.addcmul_(weights, scores.sum(-1, keepdim=True), value=-1)
            by_window.append((scores @ k, scores.mT @ q, kept.mT @ g))
        for_query, for_key, for_value = map(torch.stack, zip(*by_window, strict=True))
        return for_query.mul_(ctx.scale), for_key.mul_(ctx.scale), for_value, None, None, None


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
    # Chosen by processor and not by timing, so that a run repeats exactly. With AVX2 alone, MKL is as fast.
    wanted = {"0": False, "1": True}.get(os.environ.get("DEBIASQA_ONEDNN", ""))
    is_amd = "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    if not (is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512" if wanted is None else wanted):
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
