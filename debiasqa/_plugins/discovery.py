"""Finding a plugin's class: by its entry point, in a file, or in memory."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import NamedTuple

from debiasqa._plugins.base import Plugin
from debiasqa._plugins.specs import IN_MEMORY, InMemorySpec, name_of
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.files import package_hash
from debiasqa._util.plugin_errors import blaming
from debiasqa._util.source_file import in_file, names_a_file

_GROUP = "debiasqa.plugins"

_Location = tuple[Callable[[], object], str, str]
"""A function that imports a plugin's class, with the name and the version of its package."""


class Origin(NamedTuple):
    """A plugin's class, and the package that it comes from."""

    kind: type[Plugin]
    package: str
    version: str


def installed() -> list[str]:
    """List the names of the installed plugins."""
    return sorted(entry_points(group=_GROUP).names)


def find(spec: str) -> Origin:
    """Import the class that `spec` names, and check that it is a plugin."""
    name = name_of(spec)
    if spec.startswith(IN_MEMORY):
        import_class, package, version = _in_memory(spec)
    elif names_a_file(spec):
        import_class, package, version = in_file(spec)
    else:
        import_class, package, version = _in_package(name)
    with blaming(name, "cannot be imported"):
        kind = import_class()
    if not (isinstance(kind, type) and issubclass(kind, Plugin)):
        raise DebiasQAError(f"Plugin '{name}' must be a subclass of debiasqa.Plugin.")
    return Origin(kind, package, version)


def instance_of(spec: str) -> Plugin | None:
    """Return the plugin instance that the user passed, if `spec` stands for one."""
    if isinstance(spec, InMemorySpec) and isinstance(spec.plugin, Plugin):
        return spec.plugin
    return None


def code_hash(kind: type[Plugin], package: str) -> str:
    """Hash the Python files that a plugin's class and its bases come from, and the rest of their packages."""
    if package == IN_MEMORY:
        return _hash_of_methods(kind)
    own_classes = [base for base in kind.__mro__ if base not in Plugin.__mro__]
    # The bundled plugins share a package and are independent, so each has only its own subpackage.
    depth = 2 if package == "debiasqa" else 1
    return package_hash(own_classes, depth)


def _hash_of_methods(kind: type) -> str:
    """Hash the methods of a class that has no file, such as one in a notebook."""
    texts = []
    for _, method in inspect.getmembers(kind, inspect.isfunction):
        if getattr(Plugin, method.__name__, None) is method:
            continue
        try:
            texts.append(inspect.getsource(method))
        except OSError:  # A class that is typed at a prompt has no source, so its bytecode stands in.
            code = method.__code__
            constants = [value for value in code.co_consts if isinstance(value, int | float | str)]
            texts.append(repr((code.co_code, constants)))
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:12]


def _in_memory(spec: str) -> _Location:
    """Locate a class or an instance that the user passed. The hash of its methods serves as its version."""
    if not isinstance(spec, InMemorySpec):
        raise DebiasQAError(f"Plugin '{name_of(spec)}' was in the memory of another call. Pass it again.")
    kind = spec.plugin if isinstance(spec.plugin, type) else type(spec.plugin)
    return lambda: kind, IN_MEMORY, _hash_of_methods(kind)


def _in_package(name: str) -> _Location:
    """Locate an installed plugin by its entry point."""
    points = list(entry_points(group=_GROUP).select(name=name))
    if not points:
        raise DebiasQAError(f"No plugin named '{name}' is installed. {choices(name, installed())}")
    if len(points) > 1:
        rivals = " and ".join(point.value for point in points)
        raise DebiasQAError(f"Two installed plugins are named '{name}': {rivals}. Uninstall one.")
    [point] = points
    if point.dist is None:
        return point.load, "", ""
    return point.load, point.dist.name, point.dist.version
