"""Telling a further seed from a copy of a result."""

from __future__ import annotations

from debiasqa._store.result import Result
from debiasqa._store.stored import StoredSet

_TELLING_MISTAKES = 20
"""Two trainings may share a few wrong spans by chance. They do not share this many and differ nowhere."""


def seed_fault(result: Result) -> str | None:
    """Say how a result contradicts itself about its seed, if it does."""
    if result.seed is None:
        return None
    asked = result.cell.asked.settings if result.cell else {}
    for other in (result.config.get("seed"), asked.get("seed")):
        if other not in (None, result.seed):
            return f"It gives its seed as {result.seed}, and its settings give {other}."
    return None


def copied_record(first: Result, second: Result) -> str | None:
    """Name a measurement that two results share, and that two runs never would."""
    if first.timings == second.timings and any(first.timings.values()):
        return "the same timings"
    if first.training is None or second.training is None:
        return None
    has_loss = any(any(epoch.values()) for epoch in first.training.loss)
    if has_loss and first.training.loss == second.training.loss:
        return "the same training loss"
    return None


def copied_answers(first: StoredSet, second: StoredSet) -> str | None:
    """Say so if two trainings gave the same answers, with too many mistakes among them for chance."""
    training, spans = first.result.training, first.spans
    if training is None or training.best_step == 0:  # The weights are the starting model's.
        return None
    mistakes = sum(start is not None and f1 < 100 for start, f1 in zip(spans.starts, spans.f1, strict=True))
    if spans == second.spans and mistakes >= _TELLING_MISTAKES:
        return "the same answer to every question"
    return None
