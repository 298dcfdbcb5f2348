"""Scoring stored predictions again, against the data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from debiasqa._data.corpus import Corpus, load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.metrics import f1_by_question, score_examples
from debiasqa._leaderboard.entries import Entry, refuse
from debiasqa._store.copies import copied_record, seed_fault
from debiasqa._util.errors import DebiasQAError, choices


def verify(entries: Sequence[Entry], sources: Mapping[str, Data]) -> None:
    """`sources` are by the evaluation set's name. A set without one is read from where its result says."""
    names = {entry.name for entry in entries}
    if unknown := [name for name in sources if name not in names]:
        raise DebiasQAError(f"No result is scored on '{unknown[0]}'. {choices(unknown[0], names)}")
    corpora: dict[str, Corpus] = {}

    def read_once(source: Data, **how: Any) -> Corpus:
        key = repr((source if isinstance(source, str) else id(source), how))
        corpora[key] = corpora.get(key) or load(source, **how)
        return corpora[key]

    faults = []
    for entry in entries:
        try:
            corpus = entry.read_data(sources.get(entry.name), read_once)
        except DebiasQAError as error:
            raise DebiasQAError(
                f"{error}\nTo verify {entry.path}, pass `data={{'{entry.name}': SRC}}`."
            ) from error
        try:
            fault = _fault(entry, entry.examples(corpus))
        except DebiasQAError as error:
            fault = str(error)
        if fault:
            faults.append(f"{entry.path} does not match its data. {fault}")
    refuse(faults + _copies(entries))


def _copies(entries: Sequence[Entry]) -> list[str]:
    """Find results that stand as further seeds, and are copies."""
    runs = {entry.path: entry for entry in entries}.values()
    faults = [f"{run.path} is damaged. {fault}" for run in runs if (fault := seed_fault(run.result))]
    for first, second in combinations(runs, 2):
        if first.seed != second.seed and (shared := copied_record(first.result, second.result)):
            faults.append(f"{first.path} and {second.path} give different seeds, but have {shared}.")
    return faults


def _fault(entry: Entry, examples: Sequence[Example]) -> str | None:
    spans, texts, scorer = entry.spans, entry.texts(examples), entry.result.scorer
    if passage_numbers(examples) != spans.passages:
        return "Its passages are not the ones that it records."
    claimed, rescored = _flat(entry.result.scores[entry.name]), _flat(score_examples(examples, texts, scorer))
    for key in rescored | claimed:
        said, true = claimed.get(key), rescored.get(key)
        numbers = isinstance(said, float | int) and true is not None
        if not (math.isclose(said, true, abs_tol=1e-6) if numbers else said == true):  # type: ignore[arg-type]
            return f"It gives {key} as {said}, and its predictions give {true}."
    if f1_by_question(examples, texts, scorer) != spans.f1:
        return "Its F1 by question is not that of its predictions."
    return None


def _flat(scores: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in scores.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
