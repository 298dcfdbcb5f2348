"""What may leave the user's machine with a model, and finding such a model on the Hub."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from debiasqa._errors import DebiasQAError
from debiasqa._files import expanded
from debiasqa._hub import commit_of, model_file, pinned
from debiasqa._plugins.record import PluginRecord
from debiasqa._store.folder import PUBLISHED, RunFolder
from debiasqa._store.identity import public_name
from debiasqa._store.result import Saved, read_record

MARK = "debiasqa"
"""The key in a model's config.json that says what a run answered with besides the weights."""


def public_records(plugins: Iterable[PluginRecord]) -> list[PluginRecord]:
    """With a file's name in place of its path, wherever an option or a plugin's origin has one."""
    return [PluginRecord.model_validate(without_paths(plugin.model_dump())) for plugin in plugins]


def without_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_paths, value))
    return public_name(value) if isinstance(value, str) and {"/", os.sep} & set(value) else value


def published_on_hub(name: str, access: Mapping[str, Any]) -> RunFolder | None:
    """Fetch a model that `publish` wrote. Any other model costs no request but that for its config.json."""
    if expanded(name).exists() or not (config := model_file(name, "config.json", access)):
        return None
    with suppress(ValueError, TypeError):  # Loading the model will say what is wrong with the file.
        if MARK not in json.loads(config.read_bytes()):
            return None
    name = f"{pinned(name)[0]}@{commit_of(config)}"
    if not (record := model_file(name, PUBLISHED, access)):
        return None
    for file in read_record(record, Saved).files_sha256:
        if not model_file(name, file, access):
            raise DebiasQAError(f"'{name}' lacks {file}. Upload the whole folder that `publish` wrote.")
    return RunFolder(record.parent)
