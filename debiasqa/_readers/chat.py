"""A language model behind an OpenAI-compatible server."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any

import pydantic

from debiasqa._data.example import Example
from debiasqa._data.gold import is_marker
from debiasqa._errors import DebiasQAError, first_line, optional
from debiasqa._files import cache_folder, write_text
from debiasqa._progress import progress
from debiasqa._readers.reader import Reply
from debiasqa._readers.text import Caller, TextModel
from debiasqa._store.result import Result
from debiasqa._store.settings import CHAT_PREFIX, PROMPT_FIELD, Settings, Use

_PROMPT = """Read the documents, and answer the question in a few words.

{documents}

Question: {question}"""
_DEFAULTS = {"prompt": _PROMPT, "max_answer": 256, "max_calls": 10_000, "scorer": "contains"}
_RETRIES = 5
_TOO_LONG = re.compile(
    r"context.?(length|size|window)|too.(long|large|many tokens)|max.*(length|len)\b", re.I
)
"""Each server has its own words for it."""
_STORED = pydantic.TypeAdapter(Reply)


class ChatModel(TextModel):
    """`openai:NAME`, or the folder in which `evaluate` saved one with its plugins."""

    kind, _called = "chat", "a language model"
    scorer = "contains"
    _takes = Use.ANY_READER | Use.CHAT

    def __init__(self, name: str, saved: Result | None = None) -> None:
        if not name.removeprefix(CHAT_PREFIX).strip():
            raise DebiasQAError(f"Name the model after the colon, as in {CHAT_PREFIX}gpt-4o-mini.")
        super().__init__(name, saved.config if saved else {}, saved.plugins if saved else [])

    def inherited(self, kind: type[Settings]) -> dict[str, Any]:
        defaults = {name: value for name, value in _DEFAULTS.items() if name in kind.model_fields}
        return defaults | super().inherited(kind)

    def _caller(self, settings: Settings) -> Caller:
        return _ChatCaller(self.name.removeprefix(CHAT_PREFIX), settings)


def prompt_for(example: Example, template: str) -> str:
    """Fill the template in one pass, so that braces in the user's text stay as they are."""
    documents = example.context
    if example.documents is not None:
        documents = "\n\n".join(
            f"[{number}] {document.title}{': ' * bool(document.title)}{document.text}"
            for number, document in enumerate(example.documents, 1)
        )
    return PROMPT_FIELD.sub(lambda match: example.question if match[1] == "question" else documents, template)


class _ChatCaller(Caller):
    def __init__(self, model: str, settings: Settings) -> None:
        super().__init__(settings.max_calls)
        self._made_from = model, settings
        self._openai = optional("openai", "openai")
        self._key, address = (
            os.environ.get(f"OPENAI_{name}", "").strip() for name in ("API_KEY", "BASE_URL")
        )
        if not (self._key or address):
            raise DebiasQAError("Set OPENAI_API_KEY, or for a server of your own OPENAI_BASE_URL.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise DebiasQAError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
        if address and not re.fullmatch(r"https?://\S+", address):
            raise DebiasQAError("OPENAI_BASE_URL must be an address such as http://127.0.0.1:8000/v1.")
        self._client = self._openai.OpenAI(
            api_key=self._key or "none", base_url=address or None, max_retries=_RETRIES
        )
        fields = {"temperature": 0, "max_tokens": settings.max_answer} | (settings.request or {})
        self._fields = {name: value for name, value in fields.items() if value is not None}
        self._model, self._template, self._concurrency = model, str(settings.prompt), settings.concurrency
        self._in_flight = threading.Semaphore(settings.concurrency)  # Threads may share this caller.

    def __reduce__(self) -> tuple[type, tuple[str, Settings]]:
        """A copy makes its own client, so no pickle holds the key."""
        return type(self), self._made_from

    def replies(self, examples: Sequence[Example], label: str | None) -> list[Reply]:
        prompts = [prompt_for(example, self._template) for example in examples]
        replies: dict[str, Reply] = {}
        for prompt in prompts:
            with suppress(OSError, ValueError):
                replies[prompt] = _STORED.validate_json(self._file(prompt).read_bytes())
        due = [prompt for prompt in dict.fromkeys(prompts) if prompt not in replies]
        self._allow(len(due), label)
        if due:  # Before anything is paid for, find out whether it can be kept.
            write_text(self._file("").with_name(".gitignore"), "*\n")
        with (
            progress(label, len(due), unit="requests") as advance,
            ThreadPoolExecutor(self._concurrency) as pool,
        ):
            try:
                sent = {pool.submit(self._ask, prompt): prompt for prompt in due}
                for future in as_completed(sent):
                    replies[sent[future]] = future.result()
                    advance(1, "")
            finally:
                pool.shutdown(cancel_futures=True)
        return [replies[prompt] for prompt in prompts]

    def _file(self, prompt: str) -> Path:
        """The address counts, because some servers answer to any name with the one model that they hold."""
        asked = json.dumps([str(self._client.base_url), self._model, self._fields, prompt], sort_keys=True)
        return cache_folder("replies") / f"{hashlib.sha256(asked.encode()).hexdigest()}.json"

    def _ask(self, prompt: str) -> Reply:
        messages = [{"role": "user", "content": prompt}]
        try:
            with self._in_flight:
                completion = self._client.chat.completions.create(
                    model=self._model, messages=messages, extra_body=self._fields
                )
        except (self._openai.OpenAIError, ValueError) as error:
            status, said = getattr(error, "status_code", None), f"{error} {getattr(error, 'body', '')}"
            if status == 413 or (status in (400, 422) and _TOO_LONG.search(said)):
                return Reply("", "too long")  # It is not paid for, and may fit once the server allows more.
            if status == 400 and "content_filter" in said:
                return Reply("", "refused")
            raise self._failure(error, status) from None  # The server's words may repeat the key.
        reply = _reply(completion)
        reply = reply._replace(text=self._without_key(reply.text))
        write_text(self._file(prompt), json.dumps(reply))
        return reply

    def _failure(self, error: Exception, status: int | None) -> DebiasQAError:
        cause = first_line(Exception(self._without_key(str(error)))).rstrip(".")
        if status in (401, 403):
            cause = f"HTTP {status}. Check OPENAI_API_KEY"
        elif status in (None, 404):
            cause += ". Check OPENAI_BASE_URL and the model's name"
        return DebiasQAError(
            f"The server at {self._client.base_url.host} did not answer for {self._model}: {cause}. "
            "The replies so far are kept, so the same command goes on from there."
        )

    def _without_key(self, text: str) -> str:
        """A local server's key is often a word such as "none", which an answer may hold."""
        return text if len(self._key) < 8 or self._key.isalpha() else text.replace(self._key, "***")


def _reply(completion: Any) -> Reply:
    try:
        choice = completion.choices[0]
        text, ended = (choice.message.content or "").strip(), choice.finish_reason
    except (AttributeError, IndexError, TypeError):
        raise DebiasQAError("The server's reply is no chat completion. Check OPENAI_BASE_URL.") from None
    tokens = [getattr(completion.usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens")]
    if choice.message.refusal or ended == "content_filter":
        return Reply("", "refused", *tokens)
    fault = "cut" if ended == "length" else None if text else "empty"
    return Reply("" if is_marker(text, "") else text.encode(errors="replace").decode(), fault, *tokens)
