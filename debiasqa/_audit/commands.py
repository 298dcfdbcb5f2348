"""Writing a call of debiasqa that runs as printed: for the shell where it can be, and otherwise in Python."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from debiasqa._data.corpus import Corpus
from debiasqa._data.memory import InMemory
from debiasqa._plugins.specs import InMemorySpec
from debiasqa._readers.function import FunctionModel
from debiasqa._readers.model import Model
from debiasqa._shortcuts.registry import LoadedShortcut
from debiasqa._store.settings import Settings


@dataclass(frozen=True, repr=False)
class Variable:
    """An object that only Python can pass. A call shows it by this name."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class AuditCall:
    """What an audit was given, and what it made of that. The next step repeats as much of it as it needs."""

    source: str
    corpus: Corpus
    shortcut: LoadedShortcut
    arguments: Mapping[str, Any]
    """The keywords that differ from their defaults, as they were given. The plugins are in `settings`."""
    model: Model | None = None
    settings: Settings | None = None

    @property
    def data(self) -> str | Variable:
        """Return the data as a call names it."""
        return Variable("data") if isinstance(self.source, InMemory) else self.source

    @property
    def plugins(self) -> list[str]:
        """Return the specs of the model's plugins."""
        return list(self.settings.plugins) if self.settings else []

    @property
    def options(self) -> dict[str, Any]:
        """Return the options that were given for those plugins."""
        return dict(self.settings.options) if self.settings else {}

    def model_keywords(self) -> dict[str, str | Variable]:
        """Return `model`, and any `tokenizer`, as a call names them."""
        given = self.arguments.get("model")
        if isinstance(given, str | os.PathLike):
            keywords: dict[str, str | Variable] = {"model": os.fspath(given)}
        elif isinstance(self.model, FunctionModel):
            name = getattr(given, "__qualname__", "")  # That of a lambda or a method is no identifier.
            keywords = {"model": Variable(name if name.isidentifier() else "reader")}
        else:
            keywords = {"model": Variable("model")}
        if self.arguments.get("tokenizer") is not None:
            keywords["tokenizer"] = Variable("tokenizer")
        return keywords


def plugins_argument(specs: Sequence[str]) -> str | list[str | Variable]:
    """Return the value of `plugins` for these specs. A class keeps its name, and an instance is given one."""
    if not any(isinstance(spec, InMemorySpec) for spec in specs):
        return ",".join(specs) or "none"
    named: list[str | Variable] = []
    for spec in specs:
        if not isinstance(spec, InMemorySpec):
            named.append(spec)
        elif isinstance(spec.plugin, type):
            named.append(Variable(spec.plugin.__name__))
        else:
            named.append(Variable(type(spec.plugin).__name__.lower()))
    return named


def free_path(stem: str, suffix: str = "") -> str:
    """Name a file or a folder that the working directory does not hold yet."""
    name, number = stem + suffix, 1
    while Path(name).exists():
        number += 1
        name = f"{stem}-{number}{suffix}"
    return name


def written(command: str, *positional: str | Variable, **keywords: Any) -> str:
    """Write a call as a last line in backticks. Keywords without a value are left out."""
    keywords = {name: _plain(value) for name, value in keywords.items() if _has_value(value)}
    line = shell_line(command, *positional, **keywords)
    if line is not None:
        return f"`{line}`"

    arguments = [repr(value) for value in positional]
    arguments += [f"{name}={value!r}" for name, value in keywords.items()]
    line = f"`debiasqa.{command}({', '.join(arguments)})`"
    variables = dict.fromkeys(_variables([*positional, *keywords.values()]))
    if not variables:
        return f"(In Python.)\n{line}"
    names = " and ".join(f"`{variable}`" for variable in variables)
    return f"(In Python, with the {names} that you passed to the audit.)\n{line}"


def shell_line(command: str, *positional: str | Variable, **keywords: Any) -> str | None:
    """Write a call for the shell. Return None if one line of it cannot hold the arguments exactly."""
    if _variables([*positional, *keywords.values()]):
        return None
    words = ["debiasqa", command]
    for value in map(str, positional):
        words.append(f"./{value}" if value.startswith("-") else value)
    for name, value in keywords.items():
        flags = _flags(name, _plain(value)) if _has_value(value) else []
        if flags is None:
            return None
        words += flags
    line = shlex.join(words)
    return line if line.isprintable() else None


def _flags(name: str, value: Any) -> list[str] | None:
    """Spell one keyword as flags. Return None if they would be read back as another value."""
    if name == "options":
        return _repeated("--set", {key: "none" if one is None else one for key, one in value.items()})
    if name == "fields":
        return _repeated("--field", value)
    if name == "columns":
        pairs = _pairs(value)
        if pairs is None or any("," in pair for pair in pairs):
            return None
        return ["--columns", ",".join(pairs)]
    flag = "--" + name.replace("_", "-")
    if name == "request":
        return [flag, json.dumps(value)]
    return [flag] if value is True else [flag, str(value)]


def _repeated(flag: str, values: Mapping[str, Any]) -> list[str] | None:
    """Spell a mapping with the flag once for each item."""
    pairs = _pairs(values)
    return None if pairs is None else [word for pair in pairs for word in (flag, pair)]


def _pairs(values: Mapping[str, Any]) -> list[str] | None:
    """Write each item as NAME=VALUE. Return None if the command line would read one back otherwise."""
    pairs = []
    for name, value in values.items():
        if "=" in name or not isinstance(value, str | int | float):
            return None
        if name != name.strip() or str(value) != str(value).strip():
            return None
        pairs.append(f"{name}={value}")
    return pairs


def _has_value(value: object) -> bool:
    """Tell a value from its absence. The number 0 is a value."""
    return value is not None and value is not False and value != {}


def _plain(value: Any) -> Any:
    """Turn a path into text and any mapping into a dict, whose `repr` Python can read back."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value


def _variables(values: Sequence[Any]) -> list[Variable]:
    """Find the variables among some arguments, and in any that is a list."""
    found = []
    for value in values:
        if isinstance(value, Variable):
            found.append(value)
        elif isinstance(value, list):
            found += _variables(value)
    return found
