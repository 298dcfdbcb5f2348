"""Messages name a function's arguments, in backticks. On the command line, those are flags."""

from __future__ import annotations

import re

import click

_ARGUMENT = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")


def with_flags(message: str) -> str:
    """`max_length` becomes --max-length, `device='cpu'` --device cpu, and `verify=True` --verify."""
    context = click.get_current_context(silent=True)
    group = context and context.find_root().command
    if not (context and isinstance(group, click.Group) and _ARGUMENT.search(message)):
        return message
    commands = filter(None, (group.get_command(context, name) for name in group.list_commands(context)))
    flags = {p.name: p.opts[0] for command in commands for p in command.params if isinstance(p, click.Option)}

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        if value in (None, "True"):
            return flags[name]
        return flags[name] + " " + re.sub("[{}']", "", value).replace(": ", "=").replace(", ", ",")

    return _ARGUMENT.sub(flag, message)
