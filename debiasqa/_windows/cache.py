"""Tables of integers, kept as memory-mapped NumPy files under a hash of what they were made from."""

from __future__ import annotations

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import atomic, cache_folder, checksum, remove
from debiasqa._windows.tokens import Ints

Columns = dict[str, Ints]

_MOST_BYTES = 4 << 30
"""Past this size, the tables that have gone unused for longest are deleted."""
_CHECKSUM = "sha256"

_log = logging.getLogger("debiasqa")


def cached(key: object, build: Callable[[], list[Columns]]) -> list[Columns]:
    """Read the tables stored under `key`, or build and store them. A cache that fails costs only time."""
    try:
        cache = cache_folder("windows")
    except DebiasQAError as error:
        _log.warning("Windows were not cached. %s", error)
        return build()
    folder = cache / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if folder.exists():
        with suppress(OSError, ValueError):
            return _read(folder)
        remove(folder)
    tables = build()
    try:
        _write(folder, tables)
    except DebiasQAError as error:
        if not folder.exists():  # Otherwise another process stored the same tables first.
            _log.warning("Windows were not cached. %s DEBIASQA_CACHE moves the cache.", error)
        return tables
    _prune(cache)
    with suppress(OSError, ValueError):  # Another process may have pruned it already.
        tables = _read(folder)
    return tables


def _write(folder: Path, tables: list[Columns]) -> None:
    with atomic(folder) as draft:
        draft.mkdir()
        for number, columns in enumerate(tables):
            for name, column in columns.items():
                np.save(draft / f"{number}-{name}.npy", column)
        (draft / _CHECKSUM).write_text(checksum(draft.glob("*.npy")))


def _read(folder: Path) -> list[Columns]:
    """Map a folder's tables into memory, or raise ValueError if they are damaged."""
    files = sorted(folder.glob("*.npy"))
    if checksum(files) != (folder / _CHECKSUM).read_text():
        _log.warning("The cached windows in %s are damaged, and are made again.", folder)
        raise ValueError(folder)
    with suppress(OSError):
        os.utime(folder)  # It marks the tables as used, for `_prune`.
    tables: dict[str, Columns] = defaultdict(dict)
    for file in files:
        number, _, name = file.stem.partition("-")
        tables[number][name] = np.asarray(np.load(file, mmap_mode="r"))
    return list(tables.values())


def _prune(cache: Path) -> None:
    """Delete the tables that have gone unused for longest, until the cache is within its limit."""
    size = 0
    with suppress(OSError):  # Another process is pruning too.
        newest_first = sorted(cache.iterdir(), key=lambda folder: -folder.stat().st_mtime_ns)
        for folder in newest_first:
            size += sum(file.stat().st_size for file in folder.iterdir())
            if size > _MOST_BYTES:
                remove(folder)
