"""Tables of integers, kept as memory-mapped Arrow files under a hash of what they were made from."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from debiasqa._errors import DebiasQAError
from debiasqa._files import atomic, remove
from debiasqa._modeling.tokens import Ints

Columns = dict[str, Ints]

_log = logging.getLogger("debiasqa")


def cached(key: object, build: Callable[[], list[Columns]]) -> list[Columns]:
    """Read the tables stored under `key`, or build and store them. A cache that fails costs only time."""
    folder = _root() / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if folder.exists():
        with suppress(OSError, ValueError, pa.ArrowException):
            return _read(folder)
        remove(folder)
    tables = build()
    try:
        with atomic(folder) as draft:
            draft.mkdir()
            for number, columns in enumerate(tables):
                batch = pa.record_batch(columns, metadata={"tables": str(len(tables))})
                with pa.ipc.new_file(str(draft / f"{number}.arrow"), batch.schema) as writer:
                    writer.write_batch(batch)
    except DebiasQAError as error:
        if not folder.exists():  # Otherwise another process stored the same tables first.
            _log.warning("Windows were not cached. %s DEBIASQA_CACHE moves the cache.", error)
        return tables
    return _read(folder)


def _root() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("DEBIASQA_CACHE") or base / "debiasqa") / "windows"


def _read(folder: Path) -> list[Columns]:
    def table(number: int) -> pa.RecordBatch:
        return pa.ipc.open_file(pa.memory_map(str(folder / f"{number}.arrow"))).get_batch(0)

    batches = [table(number) for number in range(int(table(0).schema.metadata[b"tables"]))]
    return [{name: batch[name].to_numpy() for name in batch.schema.names} for batch in batches]
