"""Sending prompts to an OpenAI-compatible server.

The requests run on an event loop in a background thread. A waiting thread cannot be stopped, but a task can,
so a time-out or Ctrl-C ends them at once.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import pydantic

from debiasqa._readers.chat.completions import (
    Completed,
    error_words,
    fault_of_prompt,
    read_completion,
    remedy,
)
from debiasqa._readers.reader import Reply
from debiasqa._store.settings import Settings
from debiasqa._util.errors import DebiasQAError, UpstreamFailed, clipped, first_line, optional

OPENAI_ADDRESS = "https://api.openai.com/v1"
USUAL_MAX_ANSWER = 256

_RETRIES = 5
_CONNECT_SECONDS = 5
_PLACEHOLDER_KEYS = ("", "none", "empty", "ollama")
"""What local servers tell their users to set. They are no secrets, and an answer may hold such a word."""

_starting = threading.Lock()

Receive = Callable[[str, Completed], None]


class ChatClient:
    """The connection to one model on one server. Threads can share it."""

    def __init__(self, model: str, settings: Settings, *, may_be_at_openai: bool) -> None:
        self._openai = optional("openai", "openai")
        self._key = _read_key()
        self.address = _choose_address(model, has_key=bool(self._key), may_be_at_openai=may_be_at_openai)
        self.model = model
        fields = {"temperature": 0, "max_tokens": settings.max_answer} | (settings.request or {})
        self.fields = {name: value for name, value in fields.items() if value is not None}
        # An unfinished reply may be all thinking, so it counts only where short ones were asked for.
        self._keeps_cut = settings.max_answer < USUAL_MAX_ANSWER
        self._concurrency, self._timeout = settings.concurrency, settings.timeout
        self._connections: dict[int, tuple[Any, asyncio.Semaphore]] = {}

    @property
    def is_at_openai(self) -> bool:
        return urlsplit(self.address).hostname == urlsplit(OPENAI_ADDRESS).hostname

    def ask(self, prompts: Sequence[str], receive: Receive) -> None:
        """Hand each prompt's reply to `receive` as it comes. Any error there or here ends all requests."""
        with _starting:
            loop = _background_loop(os.getpid())
        work = asyncio.run_coroutine_threadsafe(self._ask_all(iter(prompts), receive), loop)
        try:
            work.result()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None  # Its causes are dropped, as they may quote the key.
        finally:
            work.cancel()

    async def _ask_all(self, prompts: Iterator[str], receive: Receive) -> None:
        """Run `concurrency` workers, each of which takes the next prompt until none is left."""

        async def ask_in_turn() -> None:
            for prompt in prompts:
                receive(prompt, await self._ask(prompt))

        async with asyncio.TaskGroup() as workers:
            for _ in range(self._concurrency):
                workers.create_task(ask_in_turn())

    def _connection(self) -> tuple[Any, asyncio.Semaphore]:
        """Return this process's client, and the semaphore that limits its requests in flight."""
        process = os.getpid()
        if process not in self._connections:
            client = self._openai.AsyncOpenAI(
                api_key=self._key or "none",
                base_url=self.address,
                max_retries=_RETRIES,
                timeout=self._openai.Timeout(None, connect=_CONNECT_SECONDS),
            )
            self._connections[process] = client, asyncio.Semaphore(self._concurrency)
        return self._connections[process]

    async def _ask(self, prompt: str) -> Completed:
        client, in_flight = self._connection()
        messages = [{"role": "user", "content": prompt}]
        try:
            async with in_flight, asyncio.timeout(self._timeout):
                response = await client.chat.completions.with_raw_response.create(
                    model=self.model, messages=messages, extra_body=self.fields
                )
        except TimeoutError:
            raise self._failure(
                f"no reply came within {self._timeout:g} seconds. If it is only slow, raise `timeout`."
            ) from None
        except self._openai.APIStatusError as error:
            return self._declined(error.status_code, error.body)
        except (self._openai.OpenAIError, ValueError) as error:
            cause = first_line(Exception(self._without_key(str(error)))).rstrip(".")
            raise self._failure(f"{cause}. Check OPENAI_BASE_URL, and that the server runs.") from None
        return self._read(response.content, prompt)

    def _read(self, content: bytes, prompt: str) -> Completed:
        """Read the body of a successful response, which may still hold an error."""
        try:
            body = json.loads(content)
        except ValueError:
            raise self._failure("its reply is no chat completion. Check OPENAI_BASE_URL.") from None
        if isinstance(body, dict) and (body.get("error") or body.get("object") == "error"):
            return self._declined(200, body)
        try:
            reply, model = read_completion(body, keep_cut=self._keeps_cut)
        except pydantic.ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"][:4])) or "the top"
            raise self._failure(
                f"its reply is no chat completion (at {place}). Check OPENAI_BASE_URL."
            ) from None
        if self._key not in prompt:  # Otherwise it is a word of the documents, and may be the answer.
            reply = reply._replace(text=self._without_key(reply.text))
        return Completed(reply, self._without_key(model))

    def _declined(self, status: int, body: object) -> Completed:
        """Return a failed reply if the server's error is about this prompt alone, and otherwise raise."""
        words = error_words(body)
        if fault := fault_of_prompt(status, words):
            return Completed(Reply("", fault))
        if status in (401, 403):  # These may quote a part of the key.
            raise self._failure(f"HTTP {status}. Check OPENAI_API_KEY.") from None
        on_one_line = " ".join(self._without_key(words).split())
        said = clipped(on_one_line, 300)
        raise self._failure(f'HTTP {status}, with the error "{said}". {remedy(status, words)}') from None

    def _failure(self, cause: str) -> UpstreamFailed:
        host = urlsplit(self.address).hostname
        return UpstreamFailed(f"The server at {host} did not answer for {self.model}: {cause}")

    def _without_key(self, text: str) -> str:
        """Mask the API key wherever the text repeats it."""
        if self._key.lower() in _PLACEHOLDER_KEYS:
            return text
        if len(self._key) >= 8:
            return text.replace(self._key, "***")
        return re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", "***", text)  # Not within a longer word.


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """Start one loop for each process, as a forked one lacks its parent's threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="debiasqa-requests", daemon=True).start()
    return loop


def _read_key() -> str:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise DebiasQAError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
    return key


def _choose_address(model: str, *, has_key: bool, may_be_at_openai: bool) -> str:
    """Return OPENAI_BASE_URL, or else OpenAI's own address if the user can have meant that."""
    address = os.environ.get("OPENAI_BASE_URL", "").strip()
    if address:
        if not _is_address(address):
            raise DebiasQAError(
                "OPENAI_BASE_URL must be an address such as http://127.0.0.1:8000/v1, "
                "with any port from 1 to 65535."
            )
        return address
    if not has_key:
        raise DebiasQAError("Set OPENAI_API_KEY, or for a server of your own OPENAI_BASE_URL.")
    if not may_be_at_openai:
        raise DebiasQAError(
            f"{model} is not known as a model of OpenAI's, and without OPENAI_BASE_URL your documents would "
            f"go there. Set that to the model's server, or to {OPENAI_ADDRESS} if you do mean OpenAI."
        )
    return OPENAI_ADDRESS


def _is_address(address: str) -> bool:
    try:
        parts = urlsplit(address)
        has_host_and_port = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host_and_port and address.isprintable() and bool(re.fullmatch(r"https?://\S+", address))
