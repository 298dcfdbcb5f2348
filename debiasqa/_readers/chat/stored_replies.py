"""A language model's replies on disk, so that a command need not pay for them twice."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pydantic

from debiasqa._readers.chat.completions import Completed
from debiasqa._util.files import cache_folder, write_text

_CHECKS = 10
"""How many replies of an earlier command are asked again before the rest are trusted."""


class Stored(pydantic.BaseModel):
    """One reply as it lies on disk."""

    completed: Completed
    batch: str
    """The id of the command that received it. One command's replies come from one model."""


class StoredReplies:
    """The stored replies of one server, model name and set of request fields.

    The model behind a name can change. So a command asks a few prompts of each earlier batch again, and then
    either confirms that batch or marks it as outdated.
    """

    def __init__(self, address: str, model: str, fields: Mapping[str, object]) -> None:
        self._asked_of = [address, model, fields]
        self._folder = cache_folder("replies")
        self._batch = uuid.uuid4().hex
        self._confirmed: dict[str, set[str]] = defaultdict(set)
        self._outdated: set[str] = set()

    def check_writable(self) -> None:
        """Fail now, before any reply is paid for, if the folder cannot be written."""
        write_text(self._folder / ".gitignore", "*\n")

    def read(self, prompts: Iterable[str]) -> dict[str, Stored]:
        """Return the stored replies to these prompts, but for damaged and outdated ones."""
        found = {}
        for prompt in prompts:
            with suppress(OSError, ValueError):
                found[prompt] = Stored.model_validate_json(self._file(prompt).read_bytes())
        return {prompt: stored for prompt, stored in found.items() if stored.batch not in self._outdated}

    def write(self, prompt: str, completed: Completed) -> None:
        """Keep a reply, unless it failed: that one may succeed next time."""
        if not completed.reply.failed:
            write_text(self._file(prompt), Stored(completed=completed, batch=self._batch).model_dump_json())

    def to_check(self, found: Mapping[str, Stored]) -> dict[str, list[str]]:
        """Choose the prompts to ask again, for each batch that is not yet trusted."""
        unconfirmed = defaultdict(list)
        for prompt, stored in found.items():
            if stored.batch != self._batch and prompt not in self._confirmed[stored.batch]:
                unconfirmed[stored.batch].append(prompt)
        chosen = {}
        for batch, prompts in unconfirmed.items():
            wanted = _CHECKS - len(self._confirmed[batch])
            if wanted:
                # The longest shows a changed context size. The files' names shuffle the rest.
                longest = max(prompts, key=len)
                others = sorted(set(prompts) - {longest}, key=self._file)
                chosen[batch] = [longest, *others][:wanted]
        return chosen

    def confirm(self, batch: str, prompts: Iterable[str]) -> None:
        """Record that the server still gives the batch's replies to these prompts."""
        self._confirmed[batch].update(prompts)

    def outdate(self, batch: str) -> None:
        """Ignore a batch's replies for the rest of this command."""
        self._outdated.add(batch)

    def _file(self, prompt: str) -> Path:
        asked = json.dumps([*self._asked_of, prompt], sort_keys=True)
        return self._folder / f"{hashlib.sha256(asked.encode()).hexdigest()}.json"
