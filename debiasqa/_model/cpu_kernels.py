"""Faster CPU versions of the three operations that take most of a transformer's time.

They are swapped in by function and not by module, so they serve every architecture and leave the
model as it was. For anything out of the ordinary a kernel returns None, and torch's own version runs.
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
"""How many values the random number has that decides whether one element is dropped."""
_SMALLEST_PRODUCT = 2**22
"""Below this many multiplications, oneDNN's set-up costs more than it saves."""


class CpuKernels(TorchFunctionMode):
    """A context in which calls of torch's functions go to the kernels of this module."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        kernel = _KERNELS.get(func)
        if kernel is not None and args and args[0].dtype in _DTYPES and args[0].is_cpu:
            result = kernel(*args, **kwargs)
            if result is not None:
                return result
        return func(*args, **kwargs)


class _Masks:
    """Dropout masks that can be drawn again.

    One 64-bit random number serves four elements, where torch spends one on each. The probability p is
    rounded up to a multiple of 2^-16, so there is never less dropout than asked for.
    """

    def __init__(self, p: float) -> None:
        self._dropped = math.ceil(p * _LEVELS)
        self._seed = int(torch.randint(2**62, ()))
        self.scale = _LEVELS / (_LEVELS - self._dropped)

    def like(self, x: Tensor, number: int = 0) -> Tensor:
        """Return a mask like `x`, with 1 for each kept element. The same `number` gives the same mask."""
        words = np.random.SFC64([self._seed, number]).random_raw((x.numel() + 3) // 4)
        kept = words.view(np.uint16)[: x.numel()] >= self._dropped
        return torch.from_numpy(kept.view(np.uint8)).view(x.shape).to(x.dtype)


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor | None:
    """Apply dropout with masks that are cheaper to draw than torch's."""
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
    """Compute attention with dropout, for which torch has no fused CPU kernel."""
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
    """Attention on one window at a time, so that its matrix of weights stays in the cache.

    The backward pass computes the matrix again. Kept for every layer, those matrices would be most of the
    memory of training. `q`, `k`, `v`, `b` and `g` are one window's query, key, value, bias and gradient.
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
        query, key, value, bias = ctx.saved_tensors
        windows = zip(query, key, value, bias, gradient * ctx.masks.scale, strict=True)
        for_query, for_key, for_value = [], [], []
        for number, (q, k, v, b, g) in enumerate(windows):
            weights = torch.baddbmm(b, q, k.mT, alpha=ctx.scale).softmax(-1)
            kept = ctx.masks.like(weights, number).mul_(weights)
            # The softmax's derivative: with t = weights × their gradient, it is t - weights × Σt.
            scores = (g @ v.mT).mul_(kept)
            scores.addcmul_(weights, scores.sum(-1, keepdim=True), value=-1)
            for_query.append(scores @ k)
            for_key.append(scores.mT @ q)
            for_value.append(kept.mT @ g)
        return (
            torch.stack(for_query).mul_(ctx.scale),
            torch.stack(for_key).mul_(ctx.scale),
            torch.stack(for_value),
            None,  # The bias, the scale and the masks get no gradient.
            None,
            None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """Apply a float32 linear layer through oneDNN, on processors where torch's default, MKL, is slower."""
    if x.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return None
    if not _prefer_onednn() or x.numel() * len(weight) < _SMALLEST_PRODUCT:
        return None
    output: Tensor = OneDnnLinear.apply(x, weight, bias)  # type: ignore[no-untyped-call]
    return output


class OneDnnLinear(torch.autograd.Function):
    """A linear layer on oneDNN's matrix product, which has no derivative of its own."""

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
    """Tell whether oneDNN is wanted, and its operator works."""
    if not _wants_onednn():
        return False
    try:  # The operator is private to torch, so any release may change or drop it.
        return _product(torch.ones(1, 2), torch.ones(1, 2), torch.ones(1)).item() == 3
    except (AttributeError, RuntimeError, TypeError):
        return False


def _wants_onednn() -> bool:
    """Follow DEBIASQA_ONEDNN if it is set, and otherwise choose by the processor."""
    asked = os.environ.get("DEBIASQA_ONEDNN")
    if asked in ("0", "1"):
        return asked == "1"
    # Not chosen by timing, so that a run repeats exactly. With AVX2 alone, MKL is as fast.
    is_amd = "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"


_KERNELS: dict[Callable[..., Any], Callable[..., Tensor | None]] = {
    functional.dropout: dropout,
    functional.linear: linear,
    functional.scaled_dot_product_attention: attention,
}
