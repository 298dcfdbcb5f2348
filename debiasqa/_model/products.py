"""Setting the precision of float32 matrix products, of which torch has one setting for the whole process."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import torch

from debiasqa._util.global_settings import shared_override

T = TypeVar("T")
Products = Literal["cpu", "cuda", "cuda tf32"]
"""Exact on the CPU, exact on a GPU, or TF32 on a GPU."""

_backends: Any = torch.backends
_CPU_FLAGS = (_backends.mkldnn.matmul, _backends.mkldnn.conv)
_CUDA_FLAGS = (_backends.cuda.matmul, _backends.cudnn.conv, _backends.cudnn.rnn)
_LOWERED = ("tf32", "bf16")

_lock = threading.Lock()
_calls: Counter[Products] = Counter()
"""How many calls under way want each kind."""


@contextmanager
def float32_products(wanted: Products) -> Iterator[None]:
    """Compute as `wanted`, whatever the host has set. While calls overlap, the exact ones prevail."""
    with _host_restored():
        _count(wanted, 1)
        try:
            yield
        finally:
            _count(wanted, -1)


def _count(wanted: Products, change: int) -> None:
    """Record that a call starts (+1) or ends (-1), and set torch's flags for the calls under way."""
    with _lock:
        _calls[wanted] += change
        if _calls["cpu"]:
            _make_exact(_CPU_FLAGS)
        # `allow_tf32` is torch's older flag. Reading it raises unless it agrees with `fp32_precision`.
        if _calls["cuda"]:
            _backends.cuda.matmul.allow_tf32 = False
            _backends.cudnn.allow_tf32 = False
            _make_exact(_CUDA_FLAGS)
        elif _calls["cuda tf32"] and _backends.cuda.matmul.fp32_precision != "tf32":
            _backends.cuda.matmul.allow_tf32 = True


def _make_exact(flags: tuple[Any, ...]) -> None:
    for flag in flags:
        if flag.fp32_precision in _LOWERED:
            flag.fp32_precision = "ieee"


@shared_override
def _host_restored() -> Iterator[None]:
    """Give the host program its own settings back when the last call ends."""
    before = _settings()
    yield
    if _settings() == before:
        return
    matmul, cudnn, precisions = before
    torch.set_float32_matmul_precision(matmul)
    _backends.cudnn.allow_tf32 = cudnn
    for flag, precision in zip(_CPU_FLAGS + _CUDA_FLAGS, precisions, strict=True):
        flag.fp32_precision = "none"  # A flag that followed its parent, `torch.backends`, goes on doing so.
        if flag.fp32_precision != precision:
            flag.fp32_precision = precision


def _settings() -> tuple[str, bool, list[str]]:
    """Return the matmul precision, cuDNN's `allow_tf32`, and each backend's `fp32_precision`."""
    return (
        _older_flag(torch.get_float32_matmul_precision, "highest"),
        _older_flag(lambda: bool(_backends.cudnn.allow_tf32), True),
        [flag.fp32_precision for flag in _CPU_FLAGS + _CUDA_FLAGS],
    )


def _older_flag(read: Callable[[], T], default: T) -> T:
    """Read a flag that torch refuses to give once the host has set the newer ones in its place."""
    try:
        return read()
    except RuntimeError:
        return default
