"""Tuning the memory allocator. A command owns its process, so it may, where a library call may not."""

from __future__ import annotations

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_BYTES = 1 << 30


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which must then zero its pages for the next one."""
    chosen = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen:
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_MMAP_THRESHOLD, _BYTES):  # An older glibc refuses so high a value.
            mallopt(_TRIM_THRESHOLD, _BYTES)
