"""The `debiasqa` command: one thin module for each subcommand."""

from __future__ import annotations

import errno
import importlib
import io
import logging
import os
import sys
from contextlib import suppress
from itertools import pairwise
from typing import Any

import click

from debiasqa._cli.allocator import tune_memory
from debiasqa._cli.flags import with_flags
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.terminal import StandardError, printable

_COMMANDS = (
    "run",
    "evaluate",
    "predict",
    "export",
    "publish",
    "serve",
    "score",
    "compare",
    "audit",
    "plugins",
    "bench",
    "leaderboard",
)


class _Messages(logging.Handler):
    """Prints each warning once."""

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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _warn_of_repeats(command, rest)
        return name, command, rest

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            print(f"Error: Cannot write the output: {error.strerror}.", file=StandardError())
            with suppress(OSError):  # Python would try again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text need not fit the terminal's encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        tune_memory()
        log, handler = logging.getLogger("debiasqa"), _Messages()
        level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            returned = super().invoke(ctx)
            sys.stdout.flush()
            return returned
        except DebiasQAError as error:
            raise click.ClickException(printable(with_flags(str(error)))) from error
        except KeyboardInterrupt as error:
            click.echo(str(error) or "Interrupted.", err=True)
            ctx.exit(130)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)


def _warn_of_repeats(command: click.Command, arguments: list[str]) -> None:
    """click keeps the last value of a flag that takes one."""
    single = {
        spelling
        for option in command.params
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        for spelling in option.opts
    }
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    given = [pair for pair in pairwise(words) if pair[0] in single]
    if len(dict(given)) < len(given):
        from debiasqa._util.validation import last_wins  # pydantic would slow --help down.

        last_wins(given, "flag")


@click.group("debiasqa", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="debiasqa")
def main() -> None:
    """Find and remove answer-position bias in extractive question answering."""
