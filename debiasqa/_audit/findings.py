"""Everything that an audit finds, as one JSON-ready document."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from debiasqa._audit import advice, skew
from debiasqa._audit.probe import Probe
from debiasqa._audit.verdicts import ALL_SEEN, judge_data, judge_lists, judge_model
from debiasqa._data.documents import has_documents
from debiasqa._data.example import POSITIONS
from debiasqa._shortcuts.registry import LoadedShortcut

if TYPE_CHECKING:
    from debiasqa._data.corpus import Corpus

FORMAT_VERSION = 1

_RARE = 0.1
"""Up to this share, long passages without a sentence end are taken for long sentences."""


def data_findings(
    corpus: Corpus, source: str, language: str, flags: Mapping[str, Any], shortcut: LoadedShortcut
) -> dict[str, Any]:
    """Describe where the answers lie, and what was repaired or refused. `flags` say how the data was read."""
    placed = [example for example in corpus.examples if example.spans]
    sentences = skew.by_sentence(placed, shortcut) if placed else None
    fifths = skew.by_relative_position(placed) if placed and shortcut.limit("skew_by_fifth") else None
    verdict = judge_data(sentences, fifths, len(placed), shortcut)
    unsegmented = sum(map(skew.is_unsegmented, placed))
    next_step = None
    if verdict.level == "biased":
        next_step = advice.for_skewed_data(
            source, flags, shortcut, lacks_sentences=unsegmented > len(placed) / 2
        )
    unanswerable = sum(not example.answers for example in corpus.examples)
    findings = {
        "format_version": FORMAT_VERSION,
        "data": corpus.name,
        "language": language,
        "shortcut": shortcut.name,
        "questions": len(corpus.examples),
        "passages": len({example.context for example in corpus.examples}),
        "unanswerable": unanswerable,
        "unplaced": len(corpus.examples) - len(placed) - unanswerable,
        "unsegmented": unsegmented,
        "repaired": corpus.repaired,
        "repairs": dict(corpus.repairs),
        "invalid": len(corpus.invalid),
        "invalid_rows": [{"id": row.id, "cause": row.cause} for row in corpus.invalid],
        "answer_sentence": _counts_by_position(sentences, len(placed)),
        "by_sentence": asdict(sentences) if sentences else None,
        "by_relative_position": asdict(fifths) if fifths else None,
        "verdict": asdict(verdict) | {"advice": next_step},
        "model": None,
    }
    if has_documents(corpus.examples):
        findings |= _list_findings(corpus, source, flags)
    return findings


def _counts_by_position(spread: skew.Spread | None, questions: int) -> dict[str, int]:
    """Turn the shares of the answers into whole numbers that add up to `questions`."""
    if spread is None:
        return dict.fromkeys(POSITIONS, 0)
    # Tied sentences hold fractions of an answer. Rounding the running total keeps the sum.
    running_total = np.cumsum([0, *spread.observed.values()]) * questions / 100
    counts = np.diff(np.rint(running_total)).astype(int).tolist()
    return dict(zip(POSITIONS, counts, strict=True))


def _list_findings(corpus: Corpus, source: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Describe where in their lists the gold documents lie."""
    lists = [example.documents or () for example in corpus.examples]
    first_gold = Counter[int]()  # By place, counted from 1.
    for documents in lists:
        gold_places = [place for place, document in enumerate(documents, 1) if document.gold]
        if gold_places:
            first_gold[gold_places[0]] += 1
    without_gold = len(lists) - first_gold.total()
    verdict = judge_lists(first_gold[1], without_gold, len(lists))
    return {
        "passages": len({document.text for documents in lists for document in documents}),
        "unplaced": 0,
        "documents": sum(len(documents) for documents in lists),
        "gold_document": {str(place): first_gold[place] for place in sorted(first_gold)},
        "no_gold_document": without_gold,
        "verdict": asdict(verdict) | {"advice": advice.for_lists(source, flags)},
    }


def model_findings(
    probe: Probe,
    model: str,
    scorer: str,
    shortcut: LoadedShortcut,
    source: str | None,
    flags: Mapping[str, Any],
    *,
    all_seen: bool = False,
) -> dict[str, Any]:
    """Describe what the causal test did to the model. `source` is None if no command could mend it.

    `flags` are those of this audit, which its advice repeats. With `all_seen`, the model has learned
    every question.
    """
    verdict = ALL_SEEN if all_seen else judge_model(probe, shortcut, flags.get("max_gap"))
    next_step = None
    if shortcut.on_documents and not all_seen:
        next_step = advice.for_order(verdict.level, probe, model, source, flags, shortcut)
    elif verdict.level == "biased" and source and not probe.rereading:
        next_step = advice.for_biased_model(model, source, flags, shortcut)
    measured = asdict(probe, dict_factory=_with_lists)
    return {"name": model, "scorer": scorer, "verdict": asdict(verdict) | {"advice": next_step}, **measured}


def _with_lists(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict from a dataclass's fields, with lists in place of tuples, which JSON lacks."""
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields}


def conclusion(findings: dict[str, Any]) -> dict[str, Any]:
    """Return the one verdict to act on. A model's own test outweighs what its data suggests."""
    data: dict[str, Any] = findings["verdict"]
    if not findings["model"]:
        return data
    model: dict[str, Any] = findings["model"]["verdict"]
    if model["level"] == "biased" and data["level"] == "fine" and not findings["model"].get("rereading"):
        return model | {
            "reason": f"{model['reason']} This data is not skewed, so the model learned that elsewhere."
        }
    if model["level"] == "biased" or data["level"] != "biased":
        return model
    opening = "The model holds up" if model["level"] == "fine" else "The model's test is inconclusive"
    return data | {"headline": f"{opening}, but the data is skewed: debias when you train on it."}


def notes(findings: dict[str, Any]) -> list[str]:
    """Say which questions the figures on position leave out, or cover only in part."""
    lines = []
    if findings["unanswerable"]:
        lines.append(f"Unanswerable, and so in no position: {findings['unanswerable']:,}")
    if findings["unplaced"]:
        lines.append(
            f"In no position, as no offset says which words are the answer: {findings['unplaced']:,}"
        )
    tied = (findings["by_sentence"] or {}).get("tied")
    if tied:
        lines.append(f"In a sentence that ties with another, and so shared between ranks: {tied:.1f}%")
    count = findings["unsegmented"]
    if count > _RARE * findings["questions"]:
        lines.append(
            f"On long passages with no sentence marks: {count:,}. They count as sentence 1, but are judged "
            "by the part of the passage instead. Check --language, or give each row its sentence_starts."
        )
    return lines
