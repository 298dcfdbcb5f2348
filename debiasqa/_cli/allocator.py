"""Tuning the use of memory. A command may do this because it owns its process. A library call may not."""

from __future__ import annotations

import ctypes
import os
import platform

# The numbers of two parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_THRESHOLD_BYTES = 1 << 30
_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
"""The variables that size oneDNN's and torch's caches. Each keeps 1,024 kernels by default."""
_KERNELS = 32
"""Enough kernels for the layers of one batch."""


def tune_memory() -> None:
    """Shrink the kernel caches and let glibc reuse large blocks, unless the user has set either."""
    # Nearly every batch has a new shape. Its kernels, if kept, pin the heap between the freed tensors.
    for name in _KERNEL_CACHES:
        os.environ.setdefault(name, str(_KERNELS))
    # glibc hands each large tensor back to the system, which must then zero its pages for the next one.
    set_by_user = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not set_by_user:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_M_MMAP_THRESHOLD, _THRESHOLD_BYTES):  # An older glibc refuses so high a value.
            mallopt(_M_TRIM_THRESHOLD, _THRESHOLD_BYTES)
