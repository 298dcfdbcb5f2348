"""A plugin or a shortcut that is given as `path/to/file.py:Class`."""

from __future__ import annotations

import hashlib
import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import expanded


def names_a_file(spec: str) -> bool:
    """Tell whether a spec points into a file, and is not the name of something installed."""
    return ":" in spec or spec.endswith(".py")


def in_file(spec: str, kind: str = "plugin") -> tuple[Callable[[], object], str, str]:
    """Return a function that imports the class, the file's name, and the file's hash.

    Results record the name in place of a package, and the hash in place of a version.
    """
    file, _, attribute = spec.rpartition(":")
    path = expanded(file)
    if path.suffix != ".py" or not attribute.isidentifier():
        raise DebiasQAError(f"'{spec}' is not a {kind}'s name, nor path/to/file.py:Class.")
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    except OSError as error:
        raise DebiasQAError(f"Cannot read the {kind} file {path}: {error.strerror}.") from error
    return partial(_import, path, f"_debiasqa_plugin_{digest}", attribute), path.name, digest


def _import(path: Path, module_name: str, attribute: str) -> object:
    """Import a file as a module, once, and return one of its attributes."""
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except BaseException:
            del sys.modules[module_name]
            raise
    return getattr(sys.modules[module_name], attribute)
