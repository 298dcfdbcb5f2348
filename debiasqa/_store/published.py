"""Finding a published model on the Hub."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from debiasqa._store.folder import PUBLISHED, RunFolder
from debiasqa._store.result import Saved, read_record
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import expanded
from debiasqa._util.hub import commit_of, model_file, pinned

MARK = "debiasqa"
"""The key in a model's config.json that says what a run answered with besides the weights."""


def published_on_hub(name: str, access: Mapping[str, Any]) -> RunFolder | None:
    """Fetch a model that `publish` wrote. Any other model costs no request but that for its config.json."""
    if expanded(name).exists():
        return None
    config = model_file(name, "config.json", access)
    if config is None:
        return None
    with suppress(ValueError, TypeError):  # Loading the model will say what is wrong with the file.
        if MARK not in json.loads(config.read_bytes()):
            return None
    # Every further file comes from the commit that config.json came from.
    repository, _ = pinned(name)
    name = f"{repository}@{commit_of(config)}"
    record = model_file(name, PUBLISHED, access)
    if record is None:
        return None
    for file in read_record(record, Saved).files_sha256:
        if not model_file(name, file, access):
            raise DebiasQAError(f"'{name}' lacks {file}. Upload the whole folder that `publish` wrote.")
    return RunFolder(record.parent)
