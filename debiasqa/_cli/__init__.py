"""The `debiasqa` command: one thin module for each subcommand."""

from __future__ import annotations

import errno
import importlib
import io
import os
import sys
from contextlib import suppress
from typing import Any

import click

from debiasqa._cli.allocator import tune_memory
from debiasqa._cli.messages import printing_the_log, with_flags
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
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Commands(click.Group):
    """A group that imports each command only when it is needed, and shows errors as short messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Run the command line, and explain a full disk behind standard output."""
        try:
            return super().main(*args, **kwargs)
        except OSError as error:
            if error.errno not in _NO_SPACE:
                raise
            print(f"Error: Cannot write the output: {error.strerror}.", file=StandardError())
            with suppress(OSError):  # Python would try to write again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)

    def invoke(self, ctx: click.Context) -> Any:
        """Run one command. A user's mistake or an interrupt ends in a message, and not in a traceback."""
        if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text need not fit the terminal's encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        tune_memory()
        try:
            with printing_the_log():
                returned = super().invoke(ctx)
            sys.stdout.flush()
            return returned
        except DebiasQAError as error:
            raise click.ClickException(printable(with_flags(str(error)))) from error
        except KeyboardInterrupt as error:
            click.echo(str(error) or "Interrupted.", err=True)
            ctx.exit(130)


@click.group("debiasqa", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="debiasqa")
def main() -> None:
    """Find and remove answer-position bias in extractive question answering."""
