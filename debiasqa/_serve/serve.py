"""Starting the server."""

from __future__ import annotations

import ipaddress
import logging
import os
import socket
from typing import Any, Unpack

from debiasqa._api.answerer import Answerer
from debiasqa._api.input_checks import whole_number
from debiasqa._api.keywords import AnswerKeywords
from debiasqa._api.signatures import public_with_settings
from debiasqa._util.errors import DebiasQAError, optional

_log = logging.getLogger("debiasqa")

_SHUTDOWN_SECONDS = 60
"""How long SIGTERM waits for the requests in hand. A client might never read its reply."""


@public_with_settings
def serve(
    model: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    no_key: bool = False,
    max_body: int = 1_000_000,
    max_items: int = 100,
    max_queue: int = 64,
    tokenizer: Any = None,
    **settings: Unpack[AnswerKeywords],
) -> None:
    """Answer over HTTP until a signal stops it. With DEBIASQA_API_KEY set, requests need that bearer token.

    Args:
        model: Anything that `Answerer` takes.
        host: The address to listen on.
        port: The port to listen on. 0 takes any that is free.
        no_key: Allow a host other than loopback without DEBIASQA_API_KEY.
        max_body: The most bytes in a request.
        max_items: The most questions or documents in a request.
        max_queue: The most requests that are being answered or waiting.
        tokenizer: The tokenizer of a loaded model.
        **settings: The settings of `Answerer`.

    Example:
        ```python
        debiasqa.serve("runs/mine", port=8080)
        ```
    """
    uvicorn = optional("uvicorn", "serve")
    optional("fastapi", "serve")
    from debiasqa._serve.app import make_app
    from debiasqa._serve.guard import Limits

    limits = Limits(
        max_body=whole_number("max_body", max_body, 1, 2**31),
        max_items=whole_number("max_items", max_items, 1, 2**31),
        max_queue=whole_number("max_queue", max_queue, 1, 2**31),
    )
    port = whole_number("port", port, 0, 65535)
    key = os.environ.get("DEBIASQA_API_KEY", "").strip()
    with _listening(host, port, loopback_only=not (key or no_key)) as listener:
        address, port = listener.getsockname()[:2]
        answerer = Answerer(model, tokenizer=tokenizer, **settings)
        app = make_app(answerer, limits, key, is_stopping=lambda: server.should_exit)
        # The access log would hold any passage that a client put in the address.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
        )
        server: Any = uvicorn.Server(config)
        _log.info("Serving at http://%s:%d", f"[{address}]" if ":" in address else address, port)
        server.run([listener])


def _listening(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    """Open the port. That comes before the model loads, so that a port in use shows at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        candidates = socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)
        address = candidates[0][-1]
        if loopback_only and not ipaddress.ip_address(address[0]).is_loopback:
            raise DebiasQAError(
                f"On {address[0]}, anyone who can reach this machine could use the server. Set "
                "DEBIASQA_API_KEY, or pass `no_key=True` if something else keeps strangers out."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, TypeError, UnicodeError) as error:
        raise DebiasQAError(
            f"Cannot listen on {host}:{port} ({error}). Choose another `host` or `port`."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply would wait 40 ms.
    return listener
