"""What is checked before a request is parsed: its key, its size, and room in the queue."""

from __future__ import annotations

import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass(frozen=True)
class Limits:
    max_body: int
    max_items: int
    max_queue: int

    @property
    def max_windows(self) -> int:
        """A short body can still ask for much work, with windows that overlap almost wholly."""
        return max(self.max_items, self.max_body // 200)


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Hugging Face's client reads the cause from "error"."""
    return Response(json.dumps({"error": message}), status, headers, "application/json")


class Guard:
    """ASGI middleware. Only POST does any work, so /health and /docs are always open."""

    def __init__(self, app: ASGIApp, limits: Limits, key: str) -> None:
        self._app, self._limits, self._key = app, limits, key.encode()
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
            return unread.pop() if unread else await receive()

        self._in_hand += 1
        try:
            return await self._app(scope, replay, send)
        finally:
            self._in_hand -= 1

    async def _admitted(self, request: Request) -> bytes | Response:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if self._key and not (
            scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), self._key)
        ):
            return refusal(401, "Send the server's key as a bearer token.", {"WWW-Authenticate": "Bearer"})
        most, body = self._limits.max_body, bytearray()
        too_large = refusal(413, f"The request is larger than the limit of {most:,} bytes.")
        if int(request.headers.get("content-length", 0)) > most:
            return too_large
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                return too_large
        if self._in_hand >= self._limits.max_queue:
            return refusal(503, f"The queue is full, with {self._in_hand} requests.", {"Retry-After": "1"})
        return bytes(body)
