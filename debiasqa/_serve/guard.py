"""What is checked before a request is parsed: its key, its size, and room in the queue."""

from __future__ import annotations

import asyncio
import hmac
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_SECONDS = 30
"""How long a client may take to send a request's body."""
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Limits:
    """The most bytes and items in one request, and the most requests being answered or waiting."""

    max_body: int
    max_items: int
    max_queue: int


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Make an error's response. Hugging Face's client reads the cause from "error"."""
    return Response(json.dumps({"error": message}), status, headers, "application/json")


class Guard:
    """ASGI middleware that checks each POST. Nothing else does any work, so /health and /docs stay open."""

    def __init__(self, app: ASGIApp, limits: Limits, key: str, is_stopping: Callable[[], bool]) -> None:
        self._app = app
        self._limits = limits
        self._key = key.encode()
        self._is_stopping = is_stopping
        self._in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        try:
            body = await self._admitted(Request(scope, receive))
        except ClientDisconnect:
            return None
        if isinstance(body, Response):
            return await body(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            """Give the app the body that was read here, and then the client's further messages."""
            return unread.pop() if unread else await receive()

        self._in_hand += 1
        try:
            return await self._app(scope, replay, send)
        finally:
            self._in_hand -= 1

    async def _admitted(self, request: Request) -> bytes | Response:
        """Return the request's body if it may go on, and otherwise the response that refuses it."""
        if self._key and not self._has_key(request):
            return refusal(401, "Send the server's key as a bearer token.", {"WWW-Authenticate": "Bearer"})
        body = await self._read_in_time(request)
        if isinstance(body, bytes) and self._in_hand >= self._limits.max_queue:
            return refusal(503, f"The queue is full, with {self._in_hand} requests.", {"Retry-After": "1"})
        return body

    def _has_key(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), self._key)

    async def _read_in_time(self, request: Request) -> bytes | Response:
        """Wait for the body, but not for ever, and not once the server is told to stop."""
        upload = asyncio.create_task(self._read(request))
        deadline = time.monotonic() + UPLOAD_SECONDS
        try:
            while True:
                await asyncio.wait([upload], timeout=_POLL_SECONDS)
                if upload.done():
                    return upload.result()
                if self._is_stopping():
                    return refusal(503, "The server is stopping.", {"Connection": "close"})
                if time.monotonic() > deadline:
                    message = f"The request did not arrive within {UPLOAD_SECONDS} seconds."
                    return refusal(408, message, {"Connection": "close"})
        finally:
            upload.cancel()

    async def _read(self, request: Request) -> bytes | Response:
        """Read the body, and stop as soon as it is known to be too large."""
        most = self._limits.max_body
        too_large = refusal(413, f"The request is larger than the limit of {most:,} bytes.")
        if int(request.headers.get("content-length", 0)) > most:
            return too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                return too_large
        return bytes(body)
