"""Reading models and data sets from the Hugging Face Hub, and saying why that failed."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal, TypeVar

from debiasqa._util.errors import DebiasQAError, causes, first_line, is_out_of_memory

Kind = Literal["model", "dataset"]
T = TypeVar("T")


@dataclass(frozen=True)
class Loading:
    """The arguments for transformers' `from_pretrained`, which a caller of `pipeline` can give."""

    access: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """How the files are reached, such as `token` and `cache_dir`."""
    config: Any = None
    """A configuration in place of the model's own."""
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """Any other keywords of `from_pretrained`."""
    commit: str | None = None
    """The commit of the weights to load from the Hub, whatever was uploaded since. A resumed run gives it."""


def read_model(name: str, read: Callable[..., T], access: Mapping[str, Any]) -> T:
    """Call `read`, which is like a `from_pretrained`, on a folder or a Hub name, and explain a failure."""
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
        keywords = {"revision": revision, **access}
        return read(repository, **keywords)
    except Exception as error:
        if isinstance(error, DebiasQAError) or is_out_of_memory(error):
            raise
        cause = None if is_local else explain(error, name, "model")
        if cause is None:
            cause = f"{first_line(error).rstrip('.')}. Mend that"
        raise DebiasQAError(
            f"Cannot load the model '{name}': {cause}, or pass a folder that holds a model."
        ) from error


def model_file(name: str, file: str, access: Mapping[str, Any]) -> Path | None:
    """Return one file of a model, from its folder or from the Hub, or None if it has no such file."""

    def read(place: str, subfolder: str = "", **where: Any) -> Path | None:
        if Path(place).is_dir():
            return Path(place, file) if Path(place, file).is_file() else None
        from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

        path = str(PurePosixPath(subfolder, file))
        try:
            return Path(hf_hub_download(place, path, **where))
        except RemoteEntryNotFoundError:
            return None
        except LocalEntryNotFoundError:  # Offline, the cache remembers which files the Hub did not have.
            cached = try_to_load_from_cache(place, path, where.get("cache_dir"), where["revision"])
            if cached is _CACHED_NO_EXIST:
                return None
            raise

    return read_model(name, read, access)


def commit_of(cached: Path) -> str:
    """Return the commit of a downloaded file. The cache names the file's folder after it."""
    return next(folder.name for folder in cached.parents if folder.parent.name == "snapshots")


def pinned(name: str) -> tuple[str, str | None]:
    """Split `NAME@REVISION` into the name and the revision, which may be None."""
    repository, _, revision = name.partition("@")
    return repository, revision or None


def explain(error: BaseException, name: str, kind: Kind) -> str | None:
    """Say why a download failed and what to do. Return None if the fault is in what was downloaded."""
    from huggingface_hub import errors, is_offline_mode

    repository, revision = pinned(name)
    is_unreachable = False
    for cause in causes(error):
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if isinstance(cause, errors.GatedRepoError):
            page = f"datasets/{repository}" if kind == "dataset" else repository
            return f"it is gated. Ask for access at https://huggingface.co/{page}, then run `hf auth login`"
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
        # The Hub's client has changed its HTTP library between versions. Both have a TransportError.
        is_transport = any(base.__name__ == "TransportError" for base in type(cause).__mro__)
        if is_transport or isinstance(cause, errors.LocalEntryNotFoundError | ConnectionError):
            is_unreachable = True
    if not is_unreachable:
        return None
    fetch = _how_to_fetch(name, kind)
    if is_offline_mode():
        return f"it is not cached, and HF_HUB_OFFLINE is set. {fetch}"
    return (
        f"it is not cached, and the Hub is out of reach. {fetch}. "
        "Then set HF_HUB_OFFLINE=1, so that nothing waits for the Hub"
    )


def _how_to_fetch(name: str, kind: Kind) -> str:
    """Say how to fill the cache on another machine."""
    repository, revision = pinned(name)
    if kind == "dataset":
        command = "debiasqa audit SOURCE"
    elif revision:
        command = f"hf download {repository} --revision {revision}"
    else:
        command = f"hf download {repository}"
    return f"Run `{command}` where there is a network, and share or copy the cache ($HF_HOME)"
