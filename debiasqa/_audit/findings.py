"""Everything that an audit finds, as one JSON-ready document."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

import numpy as np

from debiasqa._audit import advice, leaning, skew
from debiasqa._audit.by_question import ByQuestion, rows, skew_fields
from debiasqa._audit.commands import AuditCall
from debiasqa._audit.fall import group_falls, overall_fall
from debiasqa._audit.probe import Probe
from debiasqa._audit.question_verdicts import with_fall, with_group_skew
from debiasqa._audit.splits import count_splits, describe_splits
from debiasqa._audit.verdicts import (
    ALL_SEEN,
    gap_limit,
    judge_data,
    judge_lists,
    judge_model,
    judge_whole_passages,
)
from debiasqa._data.documents import has_documents
from debiasqa._data.example import POSITIONS
from debiasqa._data.label_warnings import whole_passage_answers

FORMAT_VERSION = 1

_RARE = 0.1
"""Up to this share, long passages without a sentence end are taken for long sentences."""


def data_findings(call: AuditCall, language: str, grouped: ByQuestion | None) -> dict[str, Any]:
    """Describe where the answers lie, and what was repaired or refused.

    `grouped` is None for any shortcut but position.
    """
    corpus, shortcut = call.corpus, call.shortcut
    placed = [example for example in corpus.examples if example.spans]
    sentences = skew.by_sentence(placed, shortcut) if placed else None
    fifths = skew.by_relative_position(placed) if placed and shortcut.limit("skew_by_fifth") else None
    verdict = judge_data(sentences, fifths, len(placed), shortcut, quotes_cost=_costs_apply(grouped))
    if grouped:
        verdict = with_group_skew(verdict, grouped)
    whole = whole_passage_answers(placed)
    if whole > len(placed) / 2:
        verdict = judge_whole_passages(whole, len(placed))
    splits = count_splits(corpus)
    unsegmented = sum(map(skew.is_unsegmented, placed))
    next_step = None
    if verdict.level == "biased":
        lacks_sentences = unsegmented > len(placed) / 2
        next_step = advice.for_data(call, own_places=verdict.own_places, lacks_sentences=lacks_sentences)
    unanswerable = sum(not example.answers for example in corpus.examples)
    findings = {
        "format_version": FORMAT_VERSION,
        "data": corpus.name,
        "language": language,
        "split": next(iter(splits), None),
        "split_passages": splits,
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
        "by_question": rows(grouped) if grouped else [],
        "within_questions": skew_fields(grouped.within) if grouped else None,
        "verdict": asdict(verdict) | {"advice": next_step},
        "model": None,
    }
    if has_documents(corpus.examples):
        findings |= _list_findings(call)
    return findings


def _costs_apply(grouped: ByQuestion | None) -> bool:
    """Tell whether data is like that of the runs behind the costs: freely worded questions on paragraphs."""
    if grouped is None or not grouped.groups:
        return False
    lengths = [len(example.context) for group in grouped.groups for example in group.examples]
    repeated = sum(len(group.examples) for group in grouped.groups if group.grouped_by == "text")
    return repeated < len(lengths) / 2 and fmean(lengths) < skew.LONG_DOCUMENT


def _counts_by_position(spread: skew.Spread | None, questions: int) -> dict[str, int]:
    """Turn the shares of the answers into whole numbers that add up to `questions`."""
    if spread is None:
        return dict.fromkeys(POSITIONS, 0)
    # Tied sentences hold fractions of an answer. Rounding the running total keeps the sum.
    running_total = np.cumsum([0, *spread.observed.values()]) * questions / 100
    counts = np.diff(np.rint(running_total)).astype(int).tolist()
    return dict(zip(POSITIONS, counts, strict=True))


def _list_findings(call: AuditCall) -> dict[str, Any]:
    """Describe where in their lists the gold documents lie."""
    lists = [example.documents or () for example in call.corpus.examples]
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
        "verdict": asdict(verdict) | {"advice": advice.for_lists_alone(call)},
    }


def model_findings(
    call: AuditCall,
    probe: Probe,
    grouped: ByQuestion | None,
    *,
    name: str,
    scorer: str,
    data_has_own_places: bool,
    all_seen: bool,
) -> dict[str, Any]:
    """Describe what the causal test did to the model, under `model`, and with its scores in `by_question`.

    With `all_seen`, the model has learned every question.
    """
    shortcut, max_gap = call.shortcut, call.arguments.get("max_gap")
    verdict = judge_model(probe, shortcut, max_gap, _costs_apply(grouped))
    measured = asdict(replace(probe, trials=[]), dict_factory=_with_lists)
    del measured["trials"]
    measured |= dict.fromkeys(("f1_moved", "fall", "predicted", "mean_logits"))
    question_rows = []
    if grouped:
        overall = overall_fall(probe.trials)
        falls = group_falls(probe.trials, grouped.groups)
        verdict = with_fall(verdict, overall, falls, grouped, gap_limit(shortcut, max_gap).value)
        question_rows = rows(grouped, falls)
        measured |= {
            "f1_moved": overall.f1_moved,
            "fall": asdict(overall.fall),
            "predicted": leaning.predicted_positions(probe.trials),
            "mean_logits": leaning.mean_logits(probe.trials),
        }
    if verdict.level == "biased" and data_has_own_places:
        verdict = replace(verdict, own_places=True)

    if all_seen:
        verdict, next_step = ALL_SEEN, None
    else:
        next_step = advice.for_model(call, verdict.level, probe, own_places=verdict.own_places)
    judged = {"name": name, "scorer": scorer, "verdict": asdict(verdict) | {"advice": next_step}}
    return {"model": judged | measured, "by_question": question_rows}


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
    if model["level"] == "fine" and data.get("own_places"):
        # Forms keep their places whatever the user does, so no model could ever pass on them otherwise.
        remark = "The data's questions have places of their own, which another model may learn."
        return model | {"reason": f"{model['reason']} {remark}"}
    if model["level"] == "biased" or data["level"] != "biased":
        return model
    opening = "The model holds up" if model["level"] == "fine" else "The model's test is inconclusive"
    return data | {"headline": f"{opening}, but the data is skewed: debias when you train on it."}


def notes(findings: dict[str, Any]) -> list[str]:
    """Say what counts as a sentence, and which questions the figures leave out or cover only in part."""
    lines = []
    if findings["split_passages"]:
        lines.append(describe_splits(findings["split_passages"]))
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
