"""Scoring stored predictions again, against the data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._data.memory import Data, InMemory, as_source
from debiasqa._data.sampling import fingerprint, passage_numbers
from debiasqa._errors import DebiasQAError, choices
from debiasqa._evaluation.metrics import f1_by_question, score_examples
from debiasqa._leaderboard.entries import Entry, refuse
from debiasqa._shortcuts.registry import ranked


def verify(entries: Sequence[Entry], sources: Mapping[str, Data]) -> None:
    """`sources` are by the evaluation set's name. A set without one is read from where its result says."""
    names = {entry.name for entry in entries}
    if unknown := [name for name in sources if name not in names]:
        raise DebiasQAError(f"No result is scored on '{unknown[0]}'. {choices(unknown[0], names)}")
    loaded: dict[str, dict[str, Example]] = {}
    faults = []
    for entry in entries:
        source = as_source(sources.get(entry.name, entry.eval.source))
        language, columns = str(entry.recipe["language"]), entry.result.config.get("columns")
        if (
            key := repr((source, isinstance(source, InMemory) and entry.name, language, columns))
        ) not in loaded:
            try:
                corpus = load(
                    source,
                    language=language,
                    columns=columns,
                    on_invalid="skip",
                    encoding=entry.result.config.get("encoding"),
                )
            except DebiasQAError as error:
                raise DebiasQAError(
                    f"{error}\nTo verify {entry.path}, pass --data {entry.name}=SRC."
                ) from error
            loaded[key] = {example.id: example for example in corpus.examples}
        if fault := _fault(entry, loaded[key], entry.result.scorer):
            faults.append(f"{entry.path} does not match {source}: {fault}.")
    refuse(faults)


def _fault(entry: Entry, known: Mapping[str, Example], scorer: str) -> str | None:
    spans = entry.spans
    if absent := [id_ for id_ in spans.ids if id_ not in known]:
        return f"the data lacks {len(absent):,} of its questions, such as '{absent[0]}'"
    examples = ranked([known[id_] for id_ in spans.ids], entry.result.config.get("shortcut"))
    if fingerprint(examples) != entry.eval.sha256 or passage_numbers(examples) != spans.passages:
        return "its questions are not the ones that it records"
    texts = {}
    for example, start, end in zip(examples, spans.starts, spans.ends, strict=True):
        if (start, end) == (None, None):
            texts[example.id] = ""
        elif start is not None and end is not None and start <= end <= len(example.context):
            texts[example.id] = example.context[start:end]
        else:
            return f"its answer to '{example.id}' is no span of the passage"
    claimed, found = _flat(entry.result.scores[entry.name]), _flat(score_examples(examples, texts, scorer))
    for key in found | claimed:
        said, true = claimed.get(key), found.get(key)
        numbers = isinstance(said, float | int) and true is not None
        if not (math.isclose(said, true, abs_tol=1e-6) if numbers else said == true):  # type: ignore[arg-type]
            return f"it gives {key} as {said}, and its predictions give {true}"
    if f1_by_question(examples, texts, scorer) != spans.f1:
        return "its F1 by question is not that of its predictions"
    return None


def _flat(scores: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in scores.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
