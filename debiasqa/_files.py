"""Output paths, checksums, and writing files that appear whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from debiasqa._errors import DebiasQAError

PARTIAL = ".partial-"
"""How the name of a file still being written starts. Only a killed process leaves one behind."""


def output_path(given: str | os.PathLike[str], argument: str = "out") -> Path:
    """Refuse, before the long work, a place that cannot be written."""
    if not os.fspath(given).strip() or "\0" in os.fspath(given):
        raise DebiasQAError(f"`{argument}` names no place. Pass a path, or . for the working folder.")
    try:
        path = Path(given).expanduser()
    except RuntimeError as error:
        raise DebiasQAError(
            f"`{argument}` {given} starts with the home folder of an unknown user."
        ) from error
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    folder = existing.parent if existing == path and not path.is_dir() else existing
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
        raise DebiasQAError(f"Cannot write {path}: {folder} is not a writable folder. Choose another place.")
    return path


def expanded(path: str | os.PathLike[str]) -> Path:
    """With any ~ spelled out. pathlib would raise on an unknown user, where this leaves a missing path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name)


def checksum(files: Iterable[Path]) -> str:
    """The SHA-256 of some files' contents, wherever they lie."""
    total = hashlib.sha256()
    for file in sorted(files):
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder, and move it to `path` once it is on disk."""
    draft = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name[-50:]}")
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
