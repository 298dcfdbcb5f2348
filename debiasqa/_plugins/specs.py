"""A plugin's spec, which is how settings name it: `name`, `path/to/file.py:Class`, or an object in memory."""

from __future__ import annotations

from typing import Any

IN_MEMORY = "<in memory>"


class InMemorySpec(str):
    """The spec of a class or an instance. It reads as `<in memory>:Class`, and carries the object along."""

    plugin: Any


def as_spec(plugin: object) -> str:
    """Return the spec for a plugin's name, file, class or instance."""
    if isinstance(plugin, InMemorySpec):
        return plugin
    if isinstance(plugin, str):
        return plugin.strip()
    kind = plugin if isinstance(plugin, type) else type(plugin)
    spec = InMemorySpec(f"{IN_MEMORY}:{kind.__name__}")
    spec.plugin = plugin
    return spec


def name_of(spec: str) -> str:
    """Return a plugin's name. One from a file or from memory is named after its class, in lower case."""
    if ":" not in spec:
        return spec
    class_name = spec.rpartition(":")[2]
    return class_name.lower()
