"""Writing files that appear whole or not at all."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from debiasqa._errors import DebiasQAError

PARTIAL = ".partial-"
"""How the name of a file still being written starts. Only a killed process leaves one behind."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder, and move it to `path` once it is on disk."""
    draft = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        for file in (draft, *draft.rglob("*")):
            if file.is_file():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise DebiasQAError(
            f"Cannot write {path}: {error.strerror or error}. Check the free space and permissions there."
        ) from error
    finally:
        remove(draft)


def remove(path: Path) -> None:
    """Delete a file or a folder if it is there."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
