"""`debiasqa serve`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.setting_flags import all_setting_flags
from debiasqa._store.settings import AnswerSettings


@click.command("serve")
@options.model_argument
@click.option("--host", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", type=int, help="The port to listen on. 0 takes any that is free. Default: 8000.")
@click.option("--no-key", is_flag=True, help="Allow a host other than loopback without DEBIASQA_API_KEY.")
@click.option("--max-body", type=int, metavar="BYTES", help="The largest request. Default: 1,000,000.")
@click.option("--max-items", type=int, help="The most questions or documents in a request. Default: 100.")
@click.option("--max-queue", type=int, help="The most requests being answered or waiting. Default: 64.")
@all_setting_flags(AnswerSettings, first=["min_confidence"], without=["model"])
def command(model: str, **settings: Any) -> None:
    """Answer questions over HTTP. With DEBIASQA_API_KEY set, requests need that bearer token."""
    debiasqa.serve(model, **settings)
