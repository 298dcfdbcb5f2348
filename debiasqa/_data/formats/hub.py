"""Data sets on the Hugging Face Hub."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from debiasqa._data.formats.arrow import read_dataset
from debiasqa._data.records import Records
from debiasqa._errors import DebiasQAError, first_line
from debiasqa._hub import check_access, explain, pinned

_DEFAULT_CONFIGS = ("default", "plain_text")


def read_hub(name: str, config: str | None, split: str) -> Records:
    return read_dataset(_load(name, config, split))


def _load(name: str, config: str | None, split: str) -> Any:
    import datasets

    repository, revision = pinned(name)
    cached = _cached(repository, config, split, revision)
    # Only the Hub knows whether a configuration of another name is the default one.
    if cached is not None and (config or cached.config_name in _DEFAULT_CONFIGS):
        return cached
    try:
        check_access(name, "dataset")
        return datasets.load_dataset(repository, config, split=split, revision=revision)
    except Exception as error:  # datasets, the Hub's client and the network each have their own kinds.
        cause = explain(error, name, "dataset")
        if cause and cached is not None:
            return cached
        cause = cause or (
            f"the Hub did not give this data set ({first_line(error).rstrip('.')}). "
            "Write it as NAME:SPLIT or NAME:CONFIG:SPLIT"
        )
        cause = cause.replace("SOURCE", ":".join(filter(None, (name, config, split))))
        raise DebiasQAError(f"{cause}, or pass a local file instead.") from error


def _cached(repository: str, config: str | None, split: str, commit: str | None) -> Any:
    """What `load_dataset` gives in offline mode, without setting that mode for the whole process."""
    import datasets
    from datasets.packaged_modules.cache.cache import Cache

    # datasets writes a lock beside what it reads, so it is shown links to a cache that may be read-only.
    with tempfile.TemporaryDirectory() as links, suppress(OSError, ValueError):
        for folder in Path(datasets.config.HF_DATASETS_CACHE).expanduser().resolve().glob("*/"):
            Path(links, folder.name).symlink_to(folder)
        name = repository.rpartition("/")[2]
        builder = Cache(links, name, config, version="auto", hash="auto", repo_id=repository)
        if commit in (None, builder.hash):
            return builder.as_dataset(split)
    return None
