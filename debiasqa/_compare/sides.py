"""Reading what is compared: the answers of a run, an evaluation or a predictions file."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from debiasqa._compare.seeds import check_seeds
from debiasqa._data.example import Example
from debiasqa._data.memory import Data, InMemory, as_source
from debiasqa._evaluation.predictions import read_predictions
from debiasqa._store.folder import RunFolder
from debiasqa._store.stored import Question, StoredSet, read_sets
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import expanded


@dataclass(frozen=True, eq=False)
class Side:
    """One run's answers to one evaluation set."""

    name: str
    ids: Sequence[str]
    texts: Mapping[str, str] | None
    """None where only offsets were stored, as in a `bench` cell."""
    questions: Sequence[Question] | None = None
    stored: StoredSet | None = None
    """None for bare predictions."""

    @property
    def set_name(self) -> str:
        return self.stored.name if self.stored else ""

    @property
    def seed(self) -> int:
        if self.stored is None:
            return 0
        return self.stored.result.seed or 0

    def answers(self, examples: Sequence[Example]) -> Mapping[str, str]:
        """Return the answers by id. Where only offsets were stored, cut them from the examples' passages."""
        if self.texts is not None:
            return self.texts
        assert self.stored is not None
        return self.stored.texts(examples)


Run = list[Side]
"""One run's answers to each of its evaluation sets."""


def read_runs(given: Any, system: str) -> list[Run]:
    """Read one run, or the seeds of one method. `system` is "A" or "B"."""
    runs = [_read_run(one, system) for one in _seed_paths(given) or [given]]
    first_sides = [run[0] for run in runs if run]
    check_seeds([side.stored for side in first_sides if side.stored], system)

    files = [side for side in first_sides if not side.stored]
    if files and len(files) < len(runs):
        raise DebiasQAError(f"{system} has both folders and the file {files[0].name}. Narrow it to one kind.")
    _check_files_differ(files, system)
    return runs


def _seed_paths(given: Any) -> Sequence[Any]:
    """List the runs that a list of folders, a pattern or a parent folder stands for, or else nothing."""
    if isinstance(given, list | tuple):
        # A list of texts can also be predictions.
        return given if all(_is_run_folder(item) for item in given) else []
    if not isinstance(given, str | os.PathLike):
        return []

    path = expanded(given)
    if path.is_file():
        return []
    if not path.is_dir():
        return sorted(glob.glob(os.fspath(path)))  # noqa: PTH207
    if RunFolder(path).result.exists():
        return []
    files = [*path.glob("*/result.json"), *path.glob("*/run.json")]
    return sorted({file.parent for file in files})


def _is_run_folder(item: object) -> bool:
    # Unlike `Path.is_file`, this raises no error for a text that is too long to be a path.
    return isinstance(item, str | os.PathLike) and os.path.isfile(expanded(item) / "result.json")  # noqa: PTH113


def _check_files_differ(files: Sequence[Side], system: str) -> None:
    """Refuse copies among predictions files. They say nothing of their method, so no more can be checked."""
    for first, second in combinations(files, 2):
        if first.texts == second.texts:
            raise DebiasQAError(
                f"{first.name} and {second.name} are not two seeds of one method: they have the same answer "
                f"to every question. Narrow {system} to one."
            )


def _read_run(given: Data, system: str) -> Run:
    """Read a folder or predictions. Answers that are held in memory are named after their `system`."""
    source = as_source(given)
    if isinstance(source, InMemory):
        texts = read_predictions(source)
        return [Side(system, list(texts), texts)]

    folder = _run_folder(expanded(source))
    if not folder.path.is_dir():
        texts = read_predictions(source)
        return [Side(source, list(texts), texts)]
    if not folder.result.exists():
        raise DebiasQAError(
            f"{source} has no result.json. Pass a finished run, an evaluation or predictions."
        )
    return [_stored_side(source, stored) for stored in read_sets(folder, folder.read_result())]


def _run_folder(path: Path) -> RunFolder:
    """Take a run's `result.json` to stand for its folder."""
    if path.name == "result.json" and RunFolder(path.parent).spans.exists():
        return RunFolder(path.parent)
    return RunFolder(path)


def _stored_side(name: str, stored: StoredSet) -> Side:
    questions = stored.questions()
    texts = None
    if questions:
        texts = {row.id: row.prediction for row in questions if row.prediction is not None}
    return Side(name, stored.spans.ids, texts, questions, stored)
