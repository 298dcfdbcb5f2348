"""The answers of a pass over an evaluation set, kept on disk so that a stopped pass can go on."""

from __future__ import annotations

import gzip
import json
import logging
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debiasqa._model.runtime import Runtime
from debiasqa._model.tensors import tensor_checksum
from debiasqa._readers.reader import Answer
from debiasqa._runner.task import Calibrated
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import digest
from debiasqa._store.result import versions
from debiasqa._util.files import atomic, checksum, package_hash
from debiasqa._windows.logits import QUESTIONS_AT_ONCE

_log = logging.getLogger("debiasqa")


def place_for_answers(
    calibrated: Sequence[Calibrated], runtime: Runtime, folder: RunFolder | None
) -> Path | None:
    """Name a folder for these tasks' answers by all that decides them, apart from the questions.

    Returns None if there is no run folder, and under a launcher, where no process has all the answers.
    """
    if folder is None or runtime.processes > 1:
        return None
    tasks = [
        {
            "settings": one.task.settings.model_dump(mode="json"),
            "plugins": [record.model_dump(mode="json") for record in one.stack.records()],
            "plugin_state": tensor_checksum(one.stack.saved_state()),
        }
        for one in calibrated
    ]
    parts = {
        "tasks": tasks,
        "weights": checksum(folder.model.glob("*.safetensors")),
        "precision": runtime.precision,
        "versions": versions(),
        "code": package_hash([KeptAnswers]),
    }
    return folder.kept_answers / digest(parts)


class KeptAnswers:
    """The answers so far, in a folder with one file for each part. A file is named by its first question.

    A part is the questions that are batched together, so a resumed pass has the batches of an unbroken one.
    """

    def __init__(self, folder: Path) -> None:
        """Read what earlier processes have kept."""
        self._folder = folder
        self.answers: list[list[Answer]] = []
        """For each passage that a question is asked of, in order, its answer under each stack of plugins."""
        self.earlier_seconds = 0.0
        """The time that earlier processes spent on them."""
        while self._file(len(self.answers)).exists():
            if not self._read_part():
                break
        self._written = len(self.answers)
        self._began = time.perf_counter()

    def add(self, answers: list[Answer]) -> None:
        """Take the next question's answers, and write the part if that completes it."""
        self.answers.append(answers)
        if len(self.answers) % QUESTIONS_AT_ONCE == 0:
            self.write()

    def write(self) -> None:
        """Write the answers that are not on disk yet."""
        if self._written == len(self.answers):
            return
        now = time.perf_counter()
        text = json.dumps([now - self._began, self.answers[self._written :]], default=vars)
        with atomic(self._file(self._written)) as draft:
            draft.write_bytes(gzip.compress(text.encode(), compresslevel=1))  # For gzip's checksum.
        self._written, self._began = len(self.answers), now

    def _read_part(self) -> bool:
        """Add the next part's answers, and tell whether its file was whole."""
        file = self._file(len(self.answers))
        try:
            seconds, answers = json.loads(gzip.decompress(file.read_bytes()), object_hook=_as_answer)
        except (OSError, EOFError, ValueError, zlib.error):
            _log.warning("%s is damaged, so the questions from there on are answered again.", file)
            return False
        self.answers += answers
        self.earlier_seconds += seconds
        return True

    def _file(self, first: int) -> Path:
        return self._folder / f"{first}.json.gz"


def _as_answer(fields: dict[str, Any]) -> Answer:
    """Build an answer from its stored fields, in which JSON has made each tuple a list."""
    tuples: dict[str, Any] = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Answer(**fields | tuples)
