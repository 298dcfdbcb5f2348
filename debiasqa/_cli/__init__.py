"""The `debiasqa` command: one thin module for each subcommand."""

from __future__ import annotations

import importlib
import io
import logging
import sys
from typing import Any

import click

from debiasqa._errors import DebiasQAError

_COMMANDS = ("run", "evaluate", "predict", "score", "audit", "plugins", "bench", "leaderboard")


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text need not fit the terminal's encoding.
            sys.stdout.reconfigure(errors="backslashreplace")
        log, handler = logging.getLogger("debiasqa"), _StandardError()
        level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            return super().invoke(ctx)
        except DebiasQAError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt as error:
            click.echo(str(error) or "Interrupted.", err=True)
            ctx.exit(130)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)


@click.group("debiasqa", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="debiasqa")
def main() -> None:
    """Find and remove answer-position bias in extractive question answering."""
