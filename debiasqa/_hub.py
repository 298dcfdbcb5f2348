"""What models and data sets on the Hugging Face Hub have in common.

A cached copy is used without a request, so that nothing waits where there is no network.
"""

from __future__ import annotations

import errno
from contextlib import suppress
from typing import Literal

from debiasqa._errors import causes

Kind = Literal["model", "dataset"]

_TIMEOUT_SECONDS = 5
_FIRST_FILE = {"model": "config.json", "dataset": "README.md"}


def pinned(name: str) -> tuple[str, str | None]:
    """Split `NAME@REVISION`."""
    repository, _, revision = name.partition("@")
    return repository, revision or None


def check_access(name: str, kind: Kind) -> None:
    """Make a download's first request, once. The libraries would retry it for minutes, and hide its error."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import EntryNotFoundError

    repository, revision = pinned(name)
    url = hf_hub_url(repository, _FIRST_FILE[kind], repo_type=kind, revision=revision)
    with suppress(EntryNotFoundError):
        get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)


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
