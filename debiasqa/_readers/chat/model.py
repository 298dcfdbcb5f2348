"""A language model behind an OpenAI-compatible server."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from debiasqa._data.example import Example
from debiasqa._readers.chat.client import USUAL_MAX_ANSWER, ChatClient
from debiasqa._readers.chat.completions import Completed
from debiasqa._readers.chat.stored_replies import Stored, StoredReplies
from debiasqa._readers.chat.truncation import as_too_long, at_ceiling, has_too_few_tokens
from debiasqa._readers.faults import stop_if_many_failed
from debiasqa._readers.reader import Reply
from debiasqa._readers.text import Caller, TextModel, TextReader
from debiasqa._store.result import Result
from debiasqa._store.settings import CHAT_PREFIX, PROMPT_FIELD, Settings, Use
from debiasqa._util.errors import DebiasQAError, UpstreamFailed
from debiasqa._util.progress import progress

_PROMPT = """Read the documents, and answer the question in a few words.

{documents}

Question: {question}"""
_DEFAULTS = {"prompt": _PROMPT, "max_answer": USUAL_MAX_ANSWER, "scorer": "contains"}
_AT_OPENAI = "at_openai"
"""The key by which a result's `model` says that OpenAI itself answered."""
_MOST_BY_CHANCE = 2
"""When stored prompts are asked again, up to this many replies may differ, and get a second try."""

_log = logging.getLogger("debiasqa")


class ChatModel(TextModel):
    """`openai:NAME`, or the folder in which `evaluate` saved one with its plugins."""

    kind = "chat"
    _called = "a language model"
    scorer = "contains"
    most_calls = 10_000
    _takes = Use.ANY_READER | Use.CHAT

    def __init__(self, name: str, saved: Result | None = None) -> None:
        self._served = name.removeprefix(CHAT_PREFIX)
        if not self._served.strip():
            raise DebiasQAError(f"Name the model after the colon, as in {CHAT_PREFIX}gpt-4o-mini.")
        super().__init__(name, saved.config if saved else {}, saved.plugins if saved else [])
        # A saved model goes to OpenAI only if it did before, and a new one only if its name may be theirs.
        if saved:
            self._may_be_at_openai = getattr(saved.model, _AT_OPENAI, False) is True
        else:
            self._may_be_at_openai = not _is_local_name(self._served)

    def inherited(self, kind: type[Settings]) -> dict[str, Any]:
        defaults = {name: value for name, value in _DEFAULTS.items() if name in kind.model_fields}
        return defaults | super().inherited(kind)

    def _caller(self, settings: Settings) -> Caller:
        return _ChatCaller(self._served, settings, self._may_be_at_openai)

    def reader(self, settings: Settings) -> TextReader:
        reader = super().reader(settings)
        if isinstance(reader.caller, _ChatCaller) and reader.caller.client.is_at_openai:
            return replace(reader, model=reader.model.model_copy(update={_AT_OPENAI: True}))
        return reader


def _is_local_name(name: str) -> bool:
    """Tell whether a name is like Qwen3-8B, google/gemma-3 or llama3:8b. OpenAI's are so only if tuned."""
    return bool(re.search(r"[A-Z/:]|\.gguf$", name)) and not name.startswith("ft:")


def prompt_for(example: Example, template: str) -> str:
    """Fill the template in one pass, so that braces in the user's text stay as they are."""
    documents = example.context
    if example.documents is not None:
        texts = [f"{d.title}: {d.text}" if d.title else d.text for d in example.documents]
        documents = "\n\n".join(f"[{number}] {text}" for number, text in enumerate(texts, 1))
    fields = {"question": example.question, "documents": documents, "context": documents}
    return PROMPT_FIELD.sub(lambda match: fields[match[1]], template)


class _ChatCaller(Caller):
    """A caller that sends prompts to a server. For a command, it keeps the replies on disk."""

    most_for_a_command = ChatModel.most_calls

    def __init__(self, model: str, settings: Settings, may_be_at_openai: bool) -> None:
        super().__init__(settings.max_calls)
        self._made_from = model, settings, may_be_at_openai
        self.client = ChatClient(model, settings, may_be_at_openai=may_be_at_openai)
        self._template = str(settings.prompt)

    def __reduce__(self) -> tuple[type, tuple[str, Settings, bool]]:
        """Have a copy make its own client, so that no pickle holds the key."""
        return type(self), self._made_from

    @cached_property
    def _disk(self) -> StoredReplies:
        return StoredReplies(self.client.address.rstrip("/") + "/", self.client.model, self.client.fields)

    def replies(self, examples: Sequence[Example], label: str | None) -> list[Reply]:
        prompts = [prompt_for(example, self._template) for example in examples]
        asked = dict(zip(prompts, examples, strict=True))
        completed = self._for_command(asked, label) if label else self._ask(list(asked))
        replies = {prompt: one.reply for prompt, one in completed.items()}
        for prompt in list(at_ceiling(replies)):
            replies[prompt] = as_too_long(replies[prompt])
        return [replies[prompt] for prompt in prompts]

    def _ask(self, prompts: Sequence[str]) -> dict[str, Completed]:
        """Ask without reading or writing the disk."""
        self._spend(len(prompts))
        completed: dict[str, Completed] = {}
        self.client.ask(prompts, completed.__setitem__)
        return {prompt: _failed_if_truncated(prompt, one) for prompt, one in completed.items()}

    def _for_command(self, asked: Mapping[str, Example], label: str) -> dict[str, Completed]:
        """Ask what the disk lacks, keep each reply as it comes, and stop as soon as too many have failed."""
        completed = {prompt: stored.completed for prompt, stored in self._still_valid(list(asked)).items()}
        due = [prompt for prompt in asked if prompt not in completed]
        self._allow(len(due), label)
        if due:  # Before anything is paid for, find out whether it can be kept.
            self._disk.check_writable()
        failed: list[tuple[Example, Reply]] = []
        with progress(label, len(due), unit="requests") as advance:

            def receive(prompt: str, one: Completed) -> None:
                one = _failed_if_truncated(prompt, one)
                completed[prompt] = one
                self._disk.write(prompt, one)
                advance(1, "")
                if one.reply.failed:
                    failed.append((asked[prompt], one.reply))
                    stop_if_many_failed(failed, len(asked))

            try:
                self.client.ask(due, receive)
            except UpstreamFailed as error:
                kept = "The replies so far are kept, so the same command goes on from there."
                raise type(error)(f"{error}\n{kept}") from None
        return completed

    def _still_valid(self, prompts: Sequence[str]) -> dict[str, Stored]:
        """Read the stored replies, but for those of a model that the server has since replaced."""
        found = self._disk.read(prompts)
        checks = self._disk.to_check(found)
        if (
            self._max_calls == 0 or not checks
        ):  # With no request allowed, the stored replies are what is wanted.
            return found
        count = sum(map(len, checks.values()))
        self._refuse_beyond_budget(count + len(prompts) - len(found), for_command=True)
        _log.warning("Asking %s stored prompts again, to see that the model is the same.", f"{count:,}")
        for batch, sample in checks.items():
            self._check(batch, {prompt: found[prompt].completed for prompt in sample})
        return self._disk.read(prompts)

    def _check(self, batch: str, stored: Mapping[str, Completed]) -> None:
        """Ask a sample of a stored batch again. Confirm the batch if the replies agree, or outdate it."""
        fresh = self._ask(list(stored))
        differing = [prompt for prompt in stored if not self._is_same(stored[prompt], fresh[prompt])]
        if 0 < len(differing) <= _MOST_BY_CHANCE:
            fresh |= self._ask(differing)
        if all(self._is_same(stored[prompt], fresh[prompt]) for prompt in differing):
            self._disk.confirm(batch, stored)
            return
        _log.warning("The server gives other replies than the stored ones, so those are not used.")
        self._disk.outdate(batch)
        for prompt, one in fresh.items():
            self._disk.write(prompt, one)

    def _is_same(self, stored: Completed, fresh: Completed) -> bool:
        """Tell whether the same model gave both replies."""
        if stored.model != fresh.model:
            return False
        if self.client.is_at_openai:
            return True  # OpenAI names the exact version. Other servers may only repeat the name asked for.
        same_count = stored.reply.prompt_tokens == fresh.reply.prompt_tokens
        return same_count and stored.reply.text == fresh.reply.text


def _failed_if_truncated(prompt: str, completed: Completed) -> Completed:
    """Mark the reply as failed if the server counted too few tokens to have read the whole prompt."""
    if has_too_few_tokens(prompt, completed.reply):
        return completed._replace(reply=as_too_long(completed.reply))
    return completed
