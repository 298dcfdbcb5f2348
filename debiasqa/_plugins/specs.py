"""How a plugin is named in settings: `name`, `path/to/file.py:Class`, or a class or an instance."""

from __future__ import annotations

from typing import Any

IN_MEMORY = "<in memory>"


class Given(str):
    """Stands for a class or an instance wherever a plugin's spec is shown or stored."""

    plugin: Any


def as_spec(plugin: object) -> str:
    if isinstance(plugin, str):
        return plugin if isinstance(plugin, Given) else plugin.strip()
    spec = Given(f"{IN_MEMORY}:{(plugin if isinstance(plugin, type) else type(plugin)).__name__}")
    spec.plugin = plugin
    return spec
