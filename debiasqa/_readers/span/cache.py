"""Tables of integers, kept as memory-mapped Arrow files under a hash of what they were made from."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from debiasqa._errors import DebiasQAError
from debiasqa._files import atomic, cache_folder, checksum, remove
from debiasqa._readers.span.tokens import Ints

Columns = dict[str, Ints]

_MOST_BYTES = 4 << 30
"""Past this size, the tables that have gone unused for longest are deleted."""
_CHECKSUM = "sha256"

_log = logging.getLogger("debiasqa")


def cached(key: object, build: Callable[[], list[Columns]]) -> list[Columns]:
    """Read the tables stored under `key`, or build and store them. A cache that fails costs only time."""
    import pyarrow as pa  # Answering from an export does without it.

    folder = cache_folder("windows") / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if folder.exists():
        with suppress(OSError, ValueError):
            return _read(folder)
        remove(folder)
    tables = build()
    try:
        with atomic(folder) as draft:
            draft.mkdir()
            for number, columns in enumerate(tables):
                batch = pa.record_batch(columns)
                with pa.ipc.new_file(str(draft / f"{number}.arrow"), batch.schema) as writer:
                    writer.write_batch(batch)
            (draft / _CHECKSUM).write_text(checksum(draft.glob("*.arrow")))
    except DebiasQAError as error:
        if not folder.exists():  # Otherwise another process stored the same tables first.
            _log.warning("Windows were not cached. %s DEBIASQA_CACHE moves the cache.", error)
        return tables
    _prune()
    with suppress(OSError, ValueError):  # Another process may have pruned it already.
        tables = _read(folder)
    return tables


def _read(folder: Path) -> list[Columns]:
    import pyarrow as pa

    files = sorted(folder.glob("*.arrow"))
    if checksum(files) != (folder / _CHECKSUM).read_text():
        _log.warning("The cached windows in %s are damaged, and are made again.", folder)
        raise ValueError(folder)
    with suppress(OSError):
        os.utime(folder)
    batches = [pa.ipc.open_file(pa.memory_map(str(file))).get_batch(0) for file in files]
    return [{name: batch[name].to_numpy() for name in batch.schema.names} for batch in batches]


def _prune() -> None:
    size = 0
    with suppress(OSError):  # Another process is pruning too.
        for folder in sorted(
            cache_folder("windows").iterdir(), key=lambda folder: -folder.stat().st_mtime_ns
        ):
            size += sum(file.stat().st_size for file in folder.glob("*.arrow"))
            if size > _MOST_BYTES:
                remove(folder)
