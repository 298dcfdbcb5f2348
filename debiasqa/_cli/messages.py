"""Showing the library's messages on the command line.

A message names a function's argument in backticks. The command line shows that argument's flag.
"""

from __future__ import annotations

import ast
import logging
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from debiasqa._util.terminal import StandardError, printable

_ARGUMENT = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")


def with_flags(message: str) -> str:
    """Turn `max_length` into --max-length, `device='cpu'` into --device cpu, and `int8=True` into --int8.

    `fields=['date', 'total']` becomes --field date --field total.
    """
    if not _ARGUMENT.search(message):
        return message
    flags = _flags_by_argument()

    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        if value in (None, "True"):
            return flags[name]
        if name == "fields" and value.startswith("["):
            with suppress(SyntaxError, ValueError):
                return " ".join(f"{flags[name]} {shlex.quote(str(item))}" for item in ast.literal_eval(value))
        return f"{flags[name]} {_as_typed(value)}"

    return _ARGUMENT.sub(as_flag, message)


def _flags_by_argument() -> dict[str, str]:
    """Return the flags of all commands, because a message may give advice on another command."""
    context = click.get_current_context(silent=True)
    if context is None:
        return {}
    group = context.find_root().command
    if not isinstance(group, click.Group):
        return {}
    flags = {}
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        for parameter in command.params:
            if isinstance(parameter, click.Option):
                flags[str(parameter.name)] = parameter.opts[0]
    return flags


def _as_typed(value: str) -> str:
    """Spell a Python value as a flag takes it: {'a': 1, 'b': 2} becomes a=1,b=2."""
    bare = re.sub("[{}']", "", value)
    return bare.replace(": ", "=").replace(", ", ",")


class _Handler(logging.Handler):
    """A handler that prints to standard error, and prints each warning only once."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(with_flags(record.getMessage()))
        if record.levelno < logging.WARNING:
            print(text, file=StandardError())
        elif text not in self._warned:
            self._warned.add(text)
            print(f"Warning: {text}", file=StandardError())


@contextmanager
def printing_the_log() -> Iterator[None]:
    """Print the library's progress notes and warnings while the block runs."""
    log = logging.getLogger("debiasqa")
    level, handler = log.level, _Handler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
