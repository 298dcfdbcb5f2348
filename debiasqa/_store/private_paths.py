"""Keeping the user's paths out of what is published or exported.

A relative path was written in another working folder, so whether it exists here says nothing.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from debiasqa._plugins.record import PluginRecord
from debiasqa._util.files import expanded

PATH_SETTINGS = ("options", "shortcut", "sweep")
"""The settings that can hold a path, besides those that name the model and the data."""

_SEPARATOR = re.compile(r"[/\\]")
_PATH = re.compile(r"^(\.{0,2}|~\w*)/|^[A-Za-z]:[/\\]|/.*/|[/\\][\w .-]+\.[A-Za-z]\w*$")
"""Text that starts as a path does, has several folders, or ends in a file's name with a suffix."""


def public_records(plugins: Iterable[PluginRecord], *, as_run: bool) -> list[PluginRecord]:
    """Cut whatever may be a path to its last part.

    With `as_run`, the plugins that act in prediction will be built from these records, and keep their
    options. Check those with `names_a_path` first.
    """
    records = []
    for plugin in plugins:
        fields = without_paths(plugin.model_dump())
        fields |= {"title": plugin.title, "cost": plugin.cost}  # A slash in these is prose.
        if as_run and plugin.role.predicts:
            fields |= {"options": plugin.options, "calibration": plugin.calibration}
        records.append(PluginRecord.model_validate(fields))
    return records


def without_paths(value: Any) -> Any:
    """Cut each text with a separator to its last part, even a name on the Hub, which looks like a path."""
    return _replace_texts(value, _last_part)


def hide_paths(value: Any) -> Any:
    """Replace each path by its last part and a hash of the whole, such as "teacher#1f0c93ab".

    The hash keeps /a/model and /b/model apart, so that results with one are not taken for the other's.
    """
    return _replace_texts(value, lambda text: _hidden(text) if names_a_path(text) else text)


def hide_option_paths(result: dict[str, Any]) -> None:
    """Apply `hide_paths`, in place, wherever the JSON of a cell's result repeats an option or a shortcut."""
    config, cell = result["config"], result["cell"]
    # Unless it is given a name, a method from the command line is named after its options.
    for option, value in config["options"].items():
        cell["method"] = cell["method"].replace(f"{option}={value}", f"{option}={hide_paths(value)}")
    for name in config.keys() & PATH_SETTINGS:
        config[name] = hide_paths(config[name])
    for plugin in result["plugins"]:
        for key in plugin.keys() & ("options", "defaults"):
            plugin[key] = hide_paths(plugin[key])
    for point in result["sweep"]:
        point["value"] = hide_paths(point["value"])
    result["tuned"] = hide_paths(result.get("tuned", []))


def is_same_value(first: Any, second: Any) -> bool:
    """Tell whether two values are equal, or were before `hide_paths` was applied to either."""
    return bool(_replace_texts(first, _hidden) == _replace_texts(second, _hidden))


def names_a_path(value: Any) -> bool:
    """Tell whether a value holds a path. Text such as "owner/name" or "km/h" counts only if it exists."""
    if isinstance(value, Mapping):
        return names_a_path(list(value)) or names_a_path(list(value.values()))
    if isinstance(value, list):
        return any(names_a_path(item) for item in value)
    if not (isinstance(value, str) and _SEPARATOR.search(value)):
        return False
    return bool(_PATH.search(value)) or os.path.exists(expanded(value))  # noqa: PTH110


def _replace_texts(value: Any, replace: Callable[[str], str]) -> Any:
    """Apply `replace` to each text with a separator, at any depth of a value that JSON can hold."""
    if isinstance(value, Mapping):
        return {_replace_texts(key, replace): _replace_texts(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_texts(item, replace) for item in value]
    if isinstance(value, str) and _SEPARATOR.search(value):
        return replace(value)
    return value


def _last_part(path: str) -> str:
    return PureWindowsPath(path).name  # It splits at both kinds of separator.


def _hidden(path: str) -> str:
    sha256 = hashlib.sha256(path.encode(errors="surrogatepass")).hexdigest()
    return f"{_last_part(path)}#{sha256[:8]}"
