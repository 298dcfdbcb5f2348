"""Everything that an audit finds, as one JSON-ready document."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import distribution
from typing import TYPE_CHECKING, Any

import numpy as np

from debiasqa._audit import skew
from debiasqa._audit.probe import Probe
from debiasqa._audit.verdicts import ALL_SEEN, judge_data, judge_lists, judge_model, wants_another_order
from debiasqa._data.documents import has_documents
from debiasqa._data.example import POSITIONS
from debiasqa._shortcuts.registry import LoadedShortcut

if TYPE_CHECKING:
    from debiasqa._data.corpus import Corpus

FORMAT_VERSION = 1

_RARE = 0.1
"""Up to this share, long passages without a sentence end are taken for long sentences."""

_NEEDS_SENTENCES = (
    " works on sentences, and most of these passages have no sentence marks. "
    "Correct --language, or give each row its sentence_starts, and then run"
)


def data_findings(
    corpus: Corpus, source: str, language: str, flags: Mapping[str, Any], shortcut: LoadedShortcut
) -> dict[str, Any]:
    """Describe where the answers lie, and what was repaired or refused. `flags` say how the data was read."""
    placed = [example for example in corpus.examples if example.spans]
    sentences = skew.by_sentence(placed, shortcut) if placed else None
    fifths = skew.by_relative_position(placed) if placed and shortcut.limit("skew_by_fifth") else None
    verdict = judge_data(sentences, fifths, len(placed), shortcut)
    unsegmented = sum(map(skew.is_unsegmented, placed))
    advice = None
    if verdict.level == "biased":
        command = _command("run", "--train", source, plugins=_recommended("debiasqa.recommended"), **flags)
        caveat = _NEEDS_SENTENCES if unsegmented > len(placed) / 2 else ""
        advice = shortcut.say("data_advice", command=command, caveat=caveat)
    # Tied sentences hold fractions of an answer. Rounding the running total keeps the sum.
    shares = list(sentences.observed.values()) if sentences else [0.0] * len(POSITIONS)
    counts = np.diff(np.rint(np.cumsum([0, *shares]) * len(placed) / 100)).astype(int).tolist()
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
        "answer_sentence": dict(zip(POSITIONS, counts, strict=True)),
        "by_sentence": asdict(sentences) if sentences else None,
        "by_relative_position": asdict(fifths) if fifths else None,
        "verdict": asdict(verdict) | {"advice": advice},
        "model": None,
    }
    return findings | (_list_findings(corpus, source, flags) if has_documents(corpus.examples) else {})


def _list_findings(corpus: Corpus, source: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    lists = [example.documents or () for example in corpus.examples]
    firsts = Counter(next((n for n, d in enumerate(some, 1) if d.gold), 0) for some in lists)
    without_gold = firsts.pop(0, 0)
    advice = f"`{_command('audit', source, model='MODEL', **flags)}`"
    return {
        "passages": len({document.text for some in lists for document in some}),
        "unplaced": 0,
        "documents": sum(map(len, lists)),
        "gold_document": {str(place): firsts[place] for place in sorted(firsts)},
        "no_gold_document": without_gold,
        "verdict": asdict(judge_lists(firsts[1], without_gold, len(lists))) | {"advice": advice},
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
    measured = asdict(probe)
    for case in measured["worst_cases"]:  # JSON has no tuples.
        case["answers"] = list(case["answers"])
        for attempt in (case["best"], case["worst"]):
            attempt |= {key: list(value) for key, value in attempt.items() if isinstance(value, tuple)}
    advice = None
    if shortcut.on_documents and not all_seen:
        advice = _order_advice(verdict.level, probe, model, source, flags, shortcut)
    elif verdict.level == "biased" and source and not probe.rereading:
        plugins = ",".join([*flags["plugins"], _recommended("debiasqa.recommended_for_models")])
        command = _command("audit", source, **{"model": model, **flags, "plugins": plugins})
        advice = shortcut.say("model_advice", command=command, plugins=_recommended("debiasqa.recommended"))
    return {"name": model, "scorer": scorer, "verdict": asdict(verdict) | {"advice": advice}, **measured}


def _order_advice(
    level: str,
    probe: Probe,
    model: str,
    source: str | None,
    flags: Mapping[str, Any],
    shortcut: LoadedShortcut,
) -> str | None:
    """The one command to run next. `source` is None for a function, which only Python can pass."""
    if level == "biased" and wants_another_order(probe, shortcut, flags.get("max_gap")):
        return "Change the lists in your retriever, or with a plugin from `debiasqa plugins list`."
    plugins = [*flags["plugins"], _recommended("debiasqa.recommended_for_order")]
    if level == "biased" and not probe.rereading:
        command = f"debiasqa.evaluate(reader, eval=data, plugins={plugins}, calibrate=other_questions)"
        if source:
            kept = {name: value for name, value in flags.items() if name not in ("max_gap", "max_calls")}
            placed = {"plugins": ",".join(plugins), "calibrate": "OTHER_QUESTIONS", "out": "placed"}
            command = _command("evaluate", model, "--eval", source, **kept | placed)
        return shortcut.say("model_advice", command=command)
    if not source:
        return None
    again = {"model": model, **flags, "plugins": ",".join(flags["plugins"])}
    if level == "fine":
        return f"To keep it so, run this in CI:\n`{_command('audit', source, **again, fail_on='biased')}`"
    if level == "biased":
        return f"`{_command('audit', source, **again | {'plugins': 'none', 'options': None})}`"
    more = {"max_eval": 4 * probe.questions, "max_calls": None}
    return f"`{_command('audit', source, **again | more)}`" if "not in the sample" in probe.left_out else None


def conclusion(findings: dict[str, Any]) -> dict[str, Any]:
    """The one verdict to act on. A model's own test outweighs what its data suggests."""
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
    if count := findings["unanswerable"]:
        lines.append(f"Unanswerable, and so in no position: {count:,}")
    if count := findings["unplaced"]:
        lines.append(f"In no position, as no offset says which words are the answer: {count:,}")
    if tied := (findings["by_sentence"] or {}).get("tied"):
        lines.append(f"In a sentence that ties with another, and so shared between ranks: {tied:.1f}%")
    if (count := findings["unsegmented"]) > _RARE * findings["questions"]:
        lines.append(
            f"On long passages with no sentence marks: {count:,}. They count as sentence 1, but are judged "
            "by the part of the passage instead. Check --language, or give each row its sentence_starts."
        )
    return lines


def _recommended(group: str) -> str:
    return ",".join(point.name for point in distribution("debiasqa").entry_points.select(group=group))


def _command(*words: str, **flags: Any) -> str:
    for name, value in flags.items():
        if name == "options":
            words += tuple(word for key, one in (value or {}).items() for word in ("--set", f"{key}={one}"))
        elif value:
            text = json.dumps(value) if name == "request" else str(value)
            text = ",".join(map("=".join, value.items())) if name == "columns" else text
            words += (f"--{name.replace('_', '-')}", text)
    return shlex.join(["debiasqa", *words])
