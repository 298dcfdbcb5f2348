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
"""How the name of a file still being written starts. Only a killed process leaves one behind."""
_CACHES = ("replies", "windows")
_PRIVATE = 0o700


def expanded(path: str | os.PathLike[str]) -> Path:
    """With any ~ spelled out. pathlib would raise on an unknown user, where this leaves a missing path."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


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
    return re.sub(r"[^\w.+-]", "_", name)


def checksum(files: Iterable[Path]) -> str:
    """The SHA-256 of some files' contents, wherever they lie."""
    total = hashlib.sha256()
    for file in sorted(files):
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def package_hash(classes: Iterable[type], depth: int = 1) -> str:
    """Hash the Python files of the packages that classes come from, which are `depth` names deep."""
    files: set[Path] = set()
    for kind in classes:
        module = sys.modules.get(".".join(kind.__module__.split(".")[:depth]))
        files |= {file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")}
        files |= {Path(file)} if (file := getattr(module, "__file__", None)) else set()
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
    """`atomic` for a folder. Those can be large, so any that a killed process left beside it are deleted."""
    from filelock import FileLock

    for left in path.parent.glob(f"{PARTIAL}????????-*/"):
        with suppress(OSError), FileLock(f"{left}.lock", blocking=False):  # A living writer holds its lock.
            remove(left)
            remove(Path(f"{left}.lock"))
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
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
