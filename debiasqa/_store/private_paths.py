"""Keeping the user's paths out of what is published or exported.

A relative path was written in another working folder, so whether it exists here says nothing.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from debiasqa._plugins.record import PluginRecord
from debiasqa._util.files import expanded

_SEPARATOR = re.compile(r"[/\\]")
_PATH = re.compile(r"^(\.{0,2}|~\w*)/|^[A-Za-z]:[/\\]|/.*/|[/\\][\w .-]+\.[A-Za-z]\w*$")
"""It starts as a path does, has several folders, or ends in a file's name with a suffix."""


def public_records(plugins: Iterable[PluginRecord], *, as_run: bool) -> list[PluginRecord]:
    """Cut whatever may be a path to its last part.

    With `as_run`, the plugins that act in prediction will be built from these records, and keep their
    options. Check those with `names_a_path` first.
    """
    records = []
    for plugin in plugins:
        fields = without_paths(plugin.model_dump())
        if as_run and plugin.role.predicts:
            fields |= {"options": plugin.options, "calibration": plugin.calibration}
        records.append(PluginRecord.model_validate(fields))
    return records


def without_paths(value: Any) -> Any:
    """Cut each text with a separator, even a name on the Hub, which looks like a relative path."""
    if isinstance(value, Mapping):
        return {without_paths(key): without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    if isinstance(value, str) and _SEPARATOR.search(value):
        return PureWindowsPath(value).name  # It splits at both kinds of separator.
    return value


def names_a_path(value: Any) -> bool:
    """Tell whether a value holds a path. Text such as "owner/name" or "km/h" counts only if it exists."""
    if isinstance(value, Mapping):
        return names_a_path([*value, *value.values()])
    if isinstance(value, list):
        return any(names_a_path(item) for item in value)
    if not (isinstance(value, str) and _SEPARATOR.search(value)):
        return False
    return bool(_PATH.search(value)) or os.path.exists(expanded(value))  # noqa: PTH110
