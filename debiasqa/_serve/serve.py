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
from debiasqa._errors import DebiasQAError, optional
from debiasqa._validation import public

_log = logging.getLogger("debiasqa")


@public
def serve(
    model: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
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
        port: 0 takes any that is free.
        max_body: The most bytes in a request.
        max_items: The most questions or documents in a request.
        max_queue: The most requests that are being answered or waiting.
        tokenizer: That of a loaded model.
        settings: Those of `Answerer`.
    """
    uvicorn, _ = optional("uvicorn", "serve"), optional("fastapi", "serve")
    from debiasqa._serve.app import make_app
    from debiasqa._serve.guard import Limits

    given = {"max_body": max_body, "max_items": max_items, "max_queue": max_queue}
    limits = Limits(**{name: whole_number(name, value, 1, 2**31) for name, value in given.items()})
    key = os.environ.get("DEBIASQA_API_KEY", "").strip()
    with _listening(host, whole_number("port", port, 0, 65535)) as listener:
        address, port = listener.getsockname()[:2]
        if not (key or ipaddress.ip_address(address).is_loopback):
            _log.warning("Anyone who can reach this machine can use the server. Set DEBIASQA_API_KEY.")
        app = make_app(Answerer(model, tokenizer=tokenizer, **settings), limits, key)
        _log.info("Serving at http://%s:%d", f"[{address}]" if ":" in address else address, port)
        # The access log would hold any passage that a client put in the address.
        uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    """Opened before the model loads, so that a port in use shows at once."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise DebiasQAError(
            f"Cannot listen on {host}:{port} ({error}). Choose another `host` or `port`."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply would wait 40 ms.
    return listener
