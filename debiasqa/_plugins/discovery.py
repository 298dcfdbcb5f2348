"""Finding a plugin's class: by its entry point, or as `path/to/file.py:Class`."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import NamedTuple

from debiasqa._plugins.base import INTERFACE, Plugin
from debiasqa._plugins.specs import IN_MEMORY, Given
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.files import package_hash
from debiasqa._util.plugin_errors import blaming
from debiasqa._util.source_file import in_file, names_a_file

_GROUP = "debiasqa.plugins"


class Origin(NamedTuple):
    kind: type[Plugin]
    package: str
    version: str


def installed() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def name_of(spec: str) -> str:
    """A plugin from a file is named after its class, in lower case."""
    return spec.rpartition(":")[2].lower() if ":" in spec else spec


def find(spec: str) -> Origin:
    name = name_of(spec)
    if spec.startswith(IN_MEMORY):
        fetch, package, version = _in_memory(spec)
    else:
        fetch, package, version = in_file(spec) if names_a_file(spec) else _in_package(name)
    with blaming(name, "cannot be imported"):
        kind = fetch()
    if not (isinstance(kind, type) and issubclass(kind, Plugin)):
        raise DebiasQAError(f"Plugin '{name}' must be a subclass of debiasqa.Plugin.")
    if kind.interface not in range(1, INTERFACE + 1):
        raise DebiasQAError(
            f"Plugin '{name}' needs version {kind.interface!r} of the plugin interface, and this debiasqa "
            f"has version {INTERFACE}. Upgrade debiasqa, or use an older release of {package}."
        )
    return Origin(kind, package, version)


def instance_of(spec: str) -> Plugin | None:
    return spec.plugin if isinstance(spec, Given) and isinstance(spec.plugin, Plugin) else None


def code_hash(kind: type[Plugin], package: str) -> str:
    """Hash the Python files that a plugin's class and its bases come from, with the rest of their packages.

    The bundled plugins share a package and are independent, so each has only its own folder.
    """
    if package == IN_MEMORY:
        return _hash_of_methods(kind)
    return package_hash(
        [base for base in kind.__mro__ if base not in Plugin.__mro__], 2 if package == "debiasqa" else 1
    )


def _hash_of_methods(kind: type) -> str:
    """A notebook's class has no file. One that is typed at a prompt has no source either."""
    texts = []
    for _, method in inspect.getmembers(kind, inspect.isfunction):
        if getattr(Plugin, method.__name__, None) is not method:
            try:
                texts.append(inspect.getsource(method))
            except OSError:
                constants = [c for c in method.__code__.co_consts if isinstance(c, int | float | str)]
                texts.append(repr((method.__code__.co_code, constants)))
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:12]


def _in_memory(spec: str) -> tuple[Callable[[], object], str, str]:
    if not isinstance(spec, Given):
        raise DebiasQAError(f"Plugin '{name_of(spec)}' was in the memory of another call. Pass it again.")
    kind = spec.plugin if isinstance(spec.plugin, type) else type(spec.plugin)
    return lambda: kind, IN_MEMORY, _hash_of_methods(kind)


def _in_package(name: str) -> tuple[Callable[[], object], str, str]:
    points = list(entry_points(group=_GROUP).select(name=name))
    if not points:
        raise DebiasQAError(f"No plugin named '{name}' is installed. {choices(name, installed())}")
    if len(points) > 1:
        rivals = " and ".join(point.value for point in points)
        raise DebiasQAError(f"Two installed plugins are named '{name}': {rivals}. Uninstall one.")
    package = points[0].dist
    return points[0].load, package.name if package else "", package.version if package else ""
