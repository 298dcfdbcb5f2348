"""`debiasqa serve`."""

from __future__ import annotations

from typing import Any

import click

import debiasqa
from debiasqa._cli import options


@click.command("serve")
@options.model_argument
@click.option("--host", help="The address to listen on (127.0.0.1).")
@click.option("--port", type=int, help="The port (8000). 0 takes any that is free.")
@click.option("--no-key", is_flag=True, help="Allow a host other than loopback without DEBIASQA_API_KEY.")
@click.option("--max-body", type=int, metavar="BYTES", help="The largest request (1,000,000).")
@click.option("--max-items", type=int, metavar="N", help="The most questions or documents in one (100).")
@click.option("--max-queue", type=int, metavar="N", help="The most requests in hand (64).")
@options.min_confidence
@options.plugins
@options.set_options
@options.model_settings
@options.chat_settings
def command(model: str, **settings: Any) -> None:
    """Answer questions over HTTP. With DEBIASQA_API_KEY set, requests need that bearer token."""
    debiasqa.serve(model, **settings)
