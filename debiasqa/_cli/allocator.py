"""Tuning the use of memory. A command owns its process, so it may, where a library call may not."""

from __future__ import annotations

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_BYTES = 1 << 30
_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
"""oneDNN's and torch's own. Each keeps 1,024 kernels unless told."""
_KERNELS = 32
"""Enough for the layers of one batch."""


def tune_memory() -> None:
    # Nearly every batch has a new shape. Its kernels, if kept, pin the heap between the freed tensors.
    for name in _KERNEL_CACHES:
        os.environ.setdefault(name, str(_KERNELS))
    # glibc hands each large tensor back to the system, which must then zero its pages for the next one.
    chosen = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_MMAP_THRESHOLD, _BYTES):  # An older glibc refuses so high a value.
            mallopt(_TRIM_THRESHOLD, _BYTES)
