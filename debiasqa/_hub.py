"""What models and data sets on the Hugging Face Hub have in common.

A cached copy is used without a request, so that nothing waits where there is no network.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal, TypeVar

from debiasqa._errors import DebiasQAError, causes, first_line, is_out_of_memory

Kind = Literal["model", "dataset"]
T = TypeVar("T")

_TIMEOUT_SECONDS = 5
_FIRST_FILE = {"model": "config.json", "dataset": "README.md"}


@dataclass(frozen=True)
class Loading:
    """What a caller of `pipeline` can pass on to transformers."""

    access: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """How the files are reached, such as `token` and `cache_dir`."""
    config: Any = None
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """Others for `from_pretrained`."""


class Incomplete(DebiasQAError):
    """A model lacks files. If it came from the cache, the Hub may have them."""


def cache_first(name: str, read: Callable[..., T], access: Mapping[str, Any]) -> T:
    """Have `read`, which is like a `from_pretrained`, take a folder, the Hub's cache, or else the Hub."""
    folder = os.path.expanduser(name)  # noqa: PTH111 (pathlib raises on an unknown ~user)
    is_local = Path(folder).is_dir()
    if not is_local and (Path(folder).exists() or name.startswith((".", "/", "~"))):
        raise DebiasQAError(
            f"There is no model folder at {name}. Pass a folder or a Hugging Face model name."
        )
    try:
        if is_local:
            return read(folder, local_files_only=True)
        repository, revision = pinned(name)
        where = {"revision": revision, **access}
        if where.get("local_files_only"):
            return read(repository, **where)
        if not where.get("force_download"):
            with suppress(OSError, ValueError, Incomplete):  # The cache lacks all of it, or a part.
                return read(repository, **where | {"local_files_only": True})
        check_access(name, "model", where.get("token"))
        return read(repository, **where)
    except Exception as error:
        if isinstance(error, DebiasQAError) or is_out_of_memory(error):
            raise
        cause = (
            not is_local and explain(error, name, "model")
        ) or f"{first_line(error).rstrip('.')}. Mend that"
        raise DebiasQAError(
            f"Cannot load the model '{name}': {cause}, or pass a folder that holds a model."
        ) from error


def model_file(name: str, file: str, access: Mapping[str, Any]) -> Path | None:
    """One file of a model, from its folder or from the Hub. None if it has no such file."""

    def read(place: str, subfolder: str = "", **where: Any) -> Path | None:
        if Path(place).is_dir():
            return Path(place, file) if Path(place, file).is_file() else None
        from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        path = str(PurePosixPath(subfolder, file))
        if try_to_load_from_cache(place, path, where.get("cache_dir"), where["revision"]) is _CACHED_NO_EXIST:
            return None
        with suppress(RemoteEntryNotFoundError):
            return Path(hf_hub_download(place, path, **where))
        return None

    return cache_first(name, read, access)


def commit_of(cached: Path) -> str:
    """The cache keeps a model's files in a folder named after their commit."""
    return next(folder.name for folder in cached.parents if folder.parent.name == "snapshots")


def pinned(name: str) -> tuple[str, str | None]:
    """Split `NAME@REVISION`."""
    repository, _, revision = name.partition("@")
    return repository, revision or None


def check_access(name: str, kind: Kind, token: str | bool | None = None) -> None:
    """Make a download's first request, once. The libraries would retry it for minutes, and hide its error."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import EntryNotFoundError

    repository, revision = pinned(name)
    url = hf_hub_url(repository, _FIRST_FILE[kind], repo_type=kind, revision=revision)
    with suppress(EntryNotFoundError):
        get_hf_file_metadata(url, token=token, timeout=_TIMEOUT_SECONDS)


def explain(error: BaseException, name: str, kind: Kind) -> str | None:
    """Why a download failed and what to do about it, unless the fault is in what was downloaded."""
    from huggingface_hub import errors

    repository, revision = pinned(name)
    if kind == "model":
        command = f"hf download {repository}" + (f" --revision {revision}" if revision else "")
    else:
        command = "debiasqa audit SOURCE"
    fetch = f"To fetch it, run `{command}` where there is a network, and share or copy the cache ($HF_HOME)"
    for cause in causes(error):
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            page = f"https://huggingface.co/{'datasets/' * (kind == 'dataset')}{repository}"
            return f"it is gated. Ask for access at {page}, then run `hf auth login`"
        if isinstance(cause, errors.RevisionNotFoundError):
            return f"it has no revision '{revision}'. Give a branch, a tag or a commit"
        if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
            return (
                "the Hub has none of that name. Check the spelling, and for a private one run `hf auth login`"
            )
        if status == 429:
            return "the Hub's rate limit is reached. Wait a few minutes, or run `hf auth login` to raise it"
        if status is not None and status != 404:
            return f"the Hub answered with HTTP {status}. Check your token, or try again later"
        if isinstance(cause, OSError) and cause.errno in (errno.EACCES, errno.EROFS, errno.ENOSPC):
            return f"the cache cannot be written ({cause.strerror}). Set HF_HOME to a writable folder"
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return f"it is not cached, and HF_HUB_OFFLINE is set. {fetch}"
        # The Hub's client has changed its HTTP library between versions. Both have this base class.
        if any(base.__name__ == "TransportError" for base in type(cause).__mro__):
            return f"it is not cached, and the Hub is out of reach. {fetch}"
    return None
