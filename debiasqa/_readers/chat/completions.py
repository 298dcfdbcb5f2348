"""Reading what a server says in OpenAI's chat protocol: a completion, or an error."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import pydantic

from debiasqa._data.gold import is_marker
from debiasqa._readers.reader import Reply
from debiasqa._readers.thinking import after_thinking

_CUT = ("length", "max_tokens", "model_length")
_ABORTED = re.compile(r"abort|error|cancel|time.?out|insufficient", re.IGNORECASE)
# Each server has its own words for these.
_LIMIT_TOO_LARGE = re.compile(
    r"max_(completion_|new_)?tokens\W* (is too|too|exceeds|must be (at most|less))", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"context.?(length|size|window)|too.(long|large|many tokens)|max.*(length|len)\b|inputs\W* tokens \+",
    re.IGNORECASE,
)
_FOR_REASONING = '{"temperature": null, "max_tokens": null, "max_completion_tokens": 2000}'


class Completed(NamedTuple):
    """The reply to one prompt, and the model that gave it."""

    reply: Reply
    model: str = ""
    """What the server says that it answered with, which may be more exact than the name asked for."""


class _Part(pydantic.BaseModel):
    type: str = "text"
    text: str = ""


class _Message(pydantic.BaseModel):
    content: str | list[_Part | str] | None = None
    refusal: Any = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        parts = [_Part(text=part) if isinstance(part, str) else part for part in self.content]
        return "".join(part.text for part in parts if part.type in ("text", "output_text"))

    def is_refusal(self) -> bool:
        parts = self.content if isinstance(self.content, list) else []
        has_refusal_part = any(isinstance(part, _Part) and part.type == "refusal" for part in parts)
        return bool(self.refusal) or has_refusal_part


class _Choice(pydantic.BaseModel):
    message: _Message | None
    finish_reason: str | None = None
    error: Any = None


class _Usage(pydantic.BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(pydantic.BaseModel):
    choices: list[_Choice] = pydantic.Field(min_length=1)
    usage: _Usage | None = None
    model: str | None = None


def read_completion(body: object, *, keep_cut: bool) -> Completed:
    """Read a completion, or raise pydantic's error. `keep_cut` lets an unfinished text count."""
    completion = _Completion.model_validate(body)
    text, fault = _text_and_fault(completion.choices[0], keep_cut)
    usage = completion.usage or _Usage()
    reply = Reply(text, fault, usage.prompt_tokens or 0, usage.completion_tokens or 0)
    return Completed(reply, completion.model or "")


def _text_and_fault(choice: _Choice, keep_cut: bool) -> tuple[str, str | None]:
    """Return the text that counts as the answer, and the name of any fault."""
    message = choice.message or _Message()
    finish_reason = (choice.finish_reason or "").lower()
    if message.is_refusal() or finish_reason in ("content_filter", "refusal"):
        return "", "refused"
    if choice.error or _ABORTED.search(finish_reason):
        return "", "aborted"
    text = after_thinking(message.text())
    text = text.encode(errors="replace").decode()  # JSON can hold lone surrogates, and UTF-8 cannot.
    if is_marker(text, ""):  # The model says that there is no answer.
        return "", None
    if finish_reason in _CUT:
        kept = text if keep_cut else ""
        return kept, "cut"
    if not text:
        return "", "empty"
    return text, None


def error_words(body: object) -> str:
    """Return what an error says, without the request that some servers quote beside it."""
    if isinstance(body, list):
        return " ".join(map(error_words, body))
    if isinstance(body, Mapping):
        keys = ("error", "message", "detail", "msg", "param", "code", "type")
        return " ".join(error_words(body[key]) for key in keys if body.get(key))
    return "" if body is None else str(body)


def fault_of_prompt(status: int, words: str) -> str | None:
    """Name the fault if an error is about this one prompt, so that others may still be answered."""
    if status == 413:
        return "too long"
    if status not in (200, 400, 422) or _blames_limit(words):
        return None
    if "content_filter" in words:
        return "refused"
    return "too long" if _TOO_LONG.search(words) else None


def remedy(status: int, words: str) -> str:
    """Say what to do about an error that any prompt would get."""
    if status == 404:
        return "Check OPENAI_BASE_URL and the model's name."
    if _blames_limit(words):
        return "Lower `max_answer`, or the limit in `request`."
    if status in (200, 400, 422) and ("temperature" in words or "max_tokens" in words):
        return f"Change the fields with `request`. A reasoning model may need {_FOR_REASONING}."
    if status in (400, 422):
        return "Check the model's name, and the fields in `request`."
    return "Check the server, and try again."


def _blames_limit(words: str) -> bool:
    """Tell whether an error says that the limit on the reply's length is too high."""
    return bool(_LIMIT_TOO_LARGE.search(words))
