"""What is compared: the answers of a run, an evaluation or a predictions file, and their questions."""

from __future__ import annotations

import glob
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from debiasqa._compare.seeds import check_seeds
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data, InMemory, as_source
from debiasqa._evaluation.predictions import read_predictions
from debiasqa._store.folder import RunFolder
from debiasqa._store.stored import Question, StoredSet, answered, read_sets
from debiasqa._util.errors import DebiasQAError, some
from debiasqa._util.files import expanded


@dataclass(frozen=True)
class Side:
    """One system's answers to one set."""

    name: str
    ids: Sequence[str]
    texts: Mapping[str, str] | None
    """None where only offsets were stored, as in a `bench` cell."""
    questions: Sequence[Question] | None = None
    stored: StoredSet | None = None

    @property
    def set(self) -> str:
        return self.stored.name if self.stored else ""

    def answers(self, examples: Sequence[Example]) -> Mapping[str, str]:
        return self.stored.texts(examples) if self.stored and self.texts is None else self.texts or {}


def read_runs(given: Any, label: str) -> list[list[Side]]:
    """One system's runs: one, or its seeds as a list of folders, a pattern, or the folder that holds them."""
    paths: list[Any] = []
    if isinstance(given, str | os.PathLike) and not (path := expanded(given)).is_file():
        if not path.is_dir():
            paths = sorted(glob.glob(os.fspath(path)))  # noqa: PTH207
        elif not RunFolder(path).result.exists():
            paths = sorted(
                {file.parent for mark in ("result", "run") for file in path.glob(f"*/{mark}.json")}
            )
    elif isinstance(given, list | tuple) and all(map(_is_folder, given)):
        paths = list(given)
    runs = [read_sides(one, label) for one in paths or [given]]
    check_seeds([sides[0].stored for sides in runs if sides and sides[0].stored], label)
    _check_files(runs, label)
    return runs


def _check_files(runs: Sequence[Sequence[Side]], label: str) -> None:
    """Refuse predictions files that cannot be seeds. They say nothing of their method."""
    files = [sides[0] for sides in runs if sides and not sides[0].stored]
    if files and len(files) < len(runs):
        raise DebiasQAError(f"{label} has both folders and the file {files[0].name}. Narrow it to one kind.")
    for first, second in combinations(files, 2):
        if first.texts == second.texts:
            raise DebiasQAError(
                f"{first.name} and {second.name} are not two seeds of one method: they have the same answer "
                f"to every question. Narrow {label} to one."
            )


def _is_folder(item: object) -> bool:
    """A list of texts can also be predictions."""
    return isinstance(item, str | os.PathLike) and os.path.isfile(expanded(item) / "result.json")  # noqa: PTH113


def read_sides(given: Data, label: str) -> list[Side]:
    """One for each evaluation set. `label` names answers that are held in memory."""
    source = as_source(given)
    path = expanded(source)
    folder = RunFolder(
        path.parent if path.name == "result.json" and RunFolder(path.parent).spans.exists() else path
    )
    if isinstance(source, InMemory) or not folder.path.is_dir():
        texts = read_predictions(source)
        return [Side(label if isinstance(source, InMemory) else source, list(texts), texts)]
    if not folder.result.exists():
        raise DebiasQAError(
            f"{source} has no result.json. Pass a finished run, an evaluation or predictions."
        )
    sides = []
    for stored in read_sets(folder, folder.read_result()):
        questions = stored.questions()
        answers = None
        if questions:
            answers = {row.id: row.prediction for row in questions if row.prediction is not None}
        sides.append(Side(source, stored.spans.ids, answers, questions, stored))
    return sides


def pair(
    firsts: Sequence[Side], seconds: Sequence[Side], data: Data | None, **how: Any
) -> list[tuple[Side, Side]]:
    """The sets that both have. If there is none, the error says how the likeliest two differ."""
    if not (firsts and seconds):
        raise DebiasQAError("One of the two was scored on no questions. Run `debiasqa evaluate` on it first.")
    pairs = [(a, b) for a in firsts for b in seconds]
    if same := [(a, b) for a, b in pairs if not _difference(a, b)]:
        same = list({a.set or b.set: (a, b) for a, b in same}.values())
        if len(same) == 1 or all(side.stored for side in same[0]):
            return same
        # A predictions file fits every set that has its ids, and answers only one of them.
        for sides in same if data is not None else ():
            with suppress(DebiasQAError):
                read_examples(sides, data, **how)
                return [sides]
        names = " and ".join(f"'{a.set or b.set}'" for a, b in same)
        raise DebiasQAError(
            f"The sets {names} have the same ids, so the predictions could be for either. "
            "Choose one, by passing its questions as `data`."
        )
    a, b = max(pairs, key=lambda one: len(set(one[0].ids) & set(one[1].ids)))
    remedy = "Evaluate both with the same `eval`, `max_eval` and `language`."
    if any(side.stored and side.stored.data.seen_left_out for side in (a, b)):
        remedy = "Questions that a model was trained on are not scored. Use a set that neither has seen."
    raise DebiasQAError(f"{a.name} and {b.name} answer different questions: {_difference(a, b)}. {remedy}")


def read_examples(sides: Sequence[Side], data: Data | None, **how: Any) -> list[Example]:
    """The sides' questions, from `data` or else from where a result says that they are."""
    if stored := next((side.stored for side in sides if side.stored), None):
        try:
            return stored.examples(stored.read_data(data, **how))
        except DebiasQAError as error:
            raise DebiasQAError(f"{error}" + "\nPass the questions as `data`." * (data is None)) from error
    if data is None:
        raise DebiasQAError("Prediction files hold no gold answers. Pass their questions as `data`.")
    corpus = load(data, on_invalid="skip", **{key: value for key, value in how.items() if value})
    examples = answered(corpus, sides[0].ids)
    if len(examples) < len(corpus.examples):
        logging.getLogger("debiasqa").warning(
            "Both answer only %d of the %d questions of %s. The others are left out.",
            *(len(examples), len(corpus.examples), corpus.name),
        )
    return examples


def _difference(a: Side, b: Side) -> str | None:
    only = []
    for side, other in ((a, set(b.ids)), (b, set(a.ids))):
        if ids := [id_ for id_ in side.ids if id_ not in other]:
            only.append(f"only {side.name} has {len(ids):,} of them ({some(ids)})")
    if only:
        return ", and ".join(only)
    if a.stored and b.stored and a.stored.data.sha256 != b.stored.data.sha256:
        return "the ids agree, but the questions, passages, gold answers or their order differ"
    return None
