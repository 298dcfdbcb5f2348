"""Output paths, checksums, and writing files that appear whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from debiasqa._util.errors import DebiasQAError

PARTIAL = ".partial-"
"""The prefix of a file that is still being written. Only a killed process leaves one behind."""
_CACHES = ("replies", "windows")
_PRIVATE = 0o700


def expanded(path: str | os.PathLike[str]) -> Path:
    """Spell out a leading ~. An unknown user gives a missing path, where pathlib would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_pipe(source: str) -> bool:
    """Tell whether a source is a pipe, which can be read only once."""
    with suppress(OSError):  # A Hub name need not be a valid path.
        return expanded(source).is_fifo()
    return False


def cache_folder(name: str) -> Path:
    """Make one of the caches. They hold users' text, so all that exist are closed to everyone else."""
    import platformdirs

    root = Path(os.environ.get("DEBIASQA_CACHE") or platformdirs.user_cache_dir("debiasqa"))
    for other in _CACHES:
        with suppress(OSError):
            (root / other).chmod(_PRIVATE)
    folder = root / name
    try:
        folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
        folder.chmod(_PRIVATE)  # It fails on another user's folder.
    except OSError as error:
        raise DebiasQAError(
            f"Cannot keep a private cache in {folder}: {error.strerror}. "
            "Set DEBIASQA_CACHE to a folder of your own."
        ) from error
    return folder


def file_name(name: str) -> str:
    """Replace each character that is not safe in a file's name by an underscore."""
    return re.sub(r"[^\w.+-]", "_", name)


def checksum(files: Iterable[Path]) -> str:
    """Return one SHA-256 of some files' contents. Their names and folders are not hashed."""
    total = hashlib.sha256()
    for file in sorted(files):
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def package_hash(classes: Iterable[type], depth: int = 1) -> str:
    """Hash the Python files of the packages that the classes come from.

    A class's package is the first `depth` parts of its module's dotted name.
    """
    files: set[Path] = set()
    for kind in classes:
        module = sys.modules.get(".".join(kind.__module__.split(".")[:depth]))
        for folder in getattr(module, "__path__", ()):
            files.update(Path(folder).rglob("*.py"))
        module_file = getattr(module, "__file__", None)
        if module_file:
            files.add(Path(module_file))
    # By line, so that a checkout with other line ends has the same hash.
    texts = sorted(file.read_bytes().splitlines() for file in files if file.is_file())
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:12]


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


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a new folder to fill, and move it to `path` once it is on disk.

    Such folders can be large, so any that a killed process left beside `path` are deleted first.
    """
    from filelock import FileLock

    for leftover in path.parent.glob(f"{PARTIAL}????????-*/"):
        # A writer that is still alive holds its lock, so its folder is skipped.
        with suppress(OSError), FileLock(f"{leftover}.lock", blocking=False):
            remove(leftover)
            remove(Path(f"{leftover}.lock"))
    with ExitStack() as held, atomic(path) as draft:
        held.callback(remove, Path(f"{draft}.lock"))
        held.enter_context(FileLock(f"{draft}.lock"))
        draft.mkdir()
        yield draft


def remove(path: Path) -> None:
    """Delete a file or a folder if it is there."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file that appears whole or not at all."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, document: object) -> None:
    """Write a JSON file that appears whole or not at all."""
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
