"""Uploading a published folder, but never to a wider audience or over other files than was asked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from debiasqa._util.errors import DebiasQAError, first_line, some

_IN_EVERY_REPOSITORY = ".gitattributes"


def prepare_repository(name: str, *, public: bool, replace: bool) -> str:
    """Create the repository unless it exists, check that it may be written, and return its full name."""
    with _client(name) as api:
        full_name: str = api.create_repo(name, private=not public, exist_ok=True).repo_id
    _check_may_write(full_name, public=public, replace=replace)
    return full_name


def upload(name: str, folder: Path, *, public: bool, replace: bool) -> str:
    """Upload the folder, and return the repository's address."""
    _check_may_write(name, public=public, replace=replace)  # Again, as the audit may have taken minutes.
    # A file that was left over, such as another tokenizer's, would change the answers.
    leftovers = "*" if replace else None
    with _client(name, remedy=f" The folder is complete: `hf upload {name} {folder}` tries again.") as api:
        commit = api.upload_folder(repo_id=name, folder_path=folder, delete_patterns=leftovers)
        return str(commit.repo_url)


def _check_may_write(name: str, *, public: bool, replace: bool) -> None:
    """Refuse a repository that is public or holds files, unless the user allowed that."""
    with _client(name) as api:
        is_private = api.model_info(name).private
        files = api.list_repo_files(name)
    if not (is_private or public):
        raise DebiasQAError(
            f"'{name}' is a public repository, so everyone could read the model. "
            "Choose another `hub`, or pass `public=True`."
        )
    held = [file for file in files if file != _IN_EVERY_REPOSITORY]
    if held and not replace:
        raise DebiasQAError(
            f"'{name}' already holds files ({some(held)}). Choose another `hub`, or pass `replace=True` "
            "to put this model in their place."
        )


@contextmanager
def _client(name: str, remedy: str = "") -> Iterator[Any]:
    """Give the Hub's client, and turn any failure within the block into a message with a remedy."""
    from huggingface_hub import HfApi

    try:
        yield HfApi()
    except Exception as error:  # The client's own kinds, and those of its HTTP library.
        raise DebiasQAError(
            f"Cannot upload to '{name}' ({first_line(error)}). Check the name and the network, and run "
            f"`hf auth login` with a token that may write.{remedy}"
        ) from error
