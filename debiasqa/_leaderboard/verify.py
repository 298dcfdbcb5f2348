"""Scoring stored predictions again, against the data."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from debiasqa._data.corpus import Corpus, load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.metrics import f1_by_question, is_scored_strictly, score_examples, stored_scorer
from debiasqa._evaluation.repeats import without_question_texts
from debiasqa._leaderboard.entries import Entry, refuse
from debiasqa._store.copies import copied_record, seed_fault
from debiasqa._util.errors import DebiasQAError, choices, clipped

_log = logging.getLogger("debiasqa")


def verify_entries(entries: Sequence[Entry], sources: Mapping[str, Data]) -> None:
    """Refuse the results whose predictions do not give their scores, and those that are copies.

    `sources` are by the evaluation set's name. A set without one is read from where its result says.
    """
    names = {entry.name for entry in entries}
    for name in sources:
        if name not in names:
            raise DebiasQAError(f"No result is scored on '{name}'. {choices(name, names)}")

    corpora: dict[str, Corpus] = {}

    def load_once(source: Data, **reading: Any) -> Corpus:
        key = repr((source if isinstance(source, str) else id(source), reading))
        if key not in corpora:
            corpora[key] = load(source, **reading)
        return corpora[key]

    faults = []
    for entry in entries:
        try:
            corpus = entry.read_data(sources.get(entry.name), load_once)
        except DebiasQAError as error:
            raise DebiasQAError(
                f"{error}\nTo verify {entry.path}, pass `data={{'{entry.name}': SRC}}`."
            ) from error
        try:
            fault = _mismatch(entry, entry.examples(corpus))
        except DebiasQAError as error:
            fault = str(error)
        if fault:
            faults.append(f"{entry.path} does not match its data. {fault}")
    refuse(faults + _copies(entries))


def _copies(entries: Sequence[Entry]) -> list[str]:
    """Find the results that stand as further seeds, and are copies."""
    runs = {entry.path: entry for entry in entries}.values()
    faults = []
    for run in runs:
        fault = seed_fault(run.result)
        if fault:
            faults.append(f"{run.path} is damaged. {fault}")
    for first, second in combinations(runs, 2):
        if first.seed == second.seed:
            continue
        shared = copied_record(first.result, second.result)
        if shared:
            faults.append(f"{first.path} and {second.path} give different seeds, but have {shared}.")
    return faults


def _mismatch(entry: Entry, examples: Sequence[Example]) -> str | None:
    """Say where a result differs from what its predictions give on these examples."""
    texts, scores = entry.texts(examples), entry.result.scores[entry.name]
    scorer = stored_scorer(entry.result.scorer, scores)
    if passage_numbers(examples) != entry.spans.passages:
        return "Its passages are not the ones that it records."

    claimed = _flatten(scores)
    rescored = _flatten(_as_stored(score_examples(examples, texts, scorer), entry))
    for key in rescored | claimed:
        if not _agree(claimed.get(key), rescored.get(key)):
            name = clipped(".".join(key))
            return f"It gives {name} as {claimed.get(key)}, and its predictions give {rescored.get(key)}."

    if f1_by_question(examples, texts, scorer) != entry.spans.f1:
        return "Its F1 by question is not that of its predictions."
    if (
        scorer != entry.result.scorer
        and f1_by_question(examples, texts, entry.result.scorer) != entry.spans.f1
    ):
        _log.warning(
            f"{entry.path} is right by the earlier rules of the scorer {entry.result.scorer}, and is ranked "
            "by them. Today's rules give other scores. To get those, evaluate it again."
        )
    return None


def _as_stored(rescored: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """Bring fresh scores into the form in which this result stores them."""
    stored = entry.result.scores[entry.name]
    if not is_scored_strictly(stored):
        return _without(rescored, ("strict", "by_question", "number_errors"))
    if entry.result.cell:
        return without_question_texts(rescored, public=stored.get("by_question", ()))
    return rescored


def _without(scores: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """Leave some keys out of nested scores, at every level."""
    kept = {key: value for key, value in scores.items() if key not in keys}
    return {
        key: _without(value, keys) if isinstance(value, Mapping) else value for key, value in kept.items()
    }


def _agree(claimed: object, rescored: object) -> bool:
    if isinstance(claimed, float | int) and isinstance(rescored, float | int):
        return math.isclose(claimed, rescored, abs_tol=1e-6)
    return claimed == rescored


def _flatten(scores: Mapping[str, Any], path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Turn nested scores into one level, with keys such as ("later", "em")."""
    flat: dict[tuple[str, ...], Any] = {}
    for key, value in scores.items():
        if isinstance(value, Mapping):
            flat |= _flatten(value, (*path, key))
        else:
            flat[*path, key] = value
    return flat
