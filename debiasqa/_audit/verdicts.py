"""From the audit's measurements to plain words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from debiasqa._audit.probe import Probe
from debiasqa._audit.skew import Spread
from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.intervals import Interval
from debiasqa._shortcuts.registry import POSITION

SKEW_LIMIT = 30.0
"""The skew from which data is called skewed. SQuAD's is under 10, and a one-position subset's over 55."""

GAP_LIMIT = 10.0
"""The gap in F1 between positions from which a model is said to lean on them."""

_MIN_COVERAGE = 1 / 4
"""The share of the questions that a measure must cover before it can clear the data."""

Level = Literal["biased", "fine", "inconclusive", "not_applicable"]


@dataclass(frozen=True, slots=True)
class Verdict:
    level: Level
    headline: str
    reason: str


def judge_data(
    sentences: Spread | None, fifths: Spread | None, questions: int, shortcut: str = POSITION
) -> Verdict:
    """Say whether training on the data teaches a shortcut. `questions` counts the answers with a place."""
    if sentences is None:
        reason = "No usable question has an answer at a known place in its passage."
        return Verdict("inconclusive", "There is nothing to measure.", reason)
    order = "" if shortcut == POSITION else f", when ranked by {shortcut},"
    parts = [(sentences, f"Sentence {sentences.favoured}{order}", "passages of several sentences")]
    parts += [(fifths, f"The stretch at {fifths.favoured} of the passage", "long passages")] if fifths else []
    views = [
        (_compare(spread.skew, SKEW_LIMIT), spread.judged, _describe(spread, spread.skew, part, scope))
        for spread, part, scope in parts
        if spread.skew is not None
    ]
    reasons: dict[Level, str] = {}
    for level, judged, reason in views:
        if level == "biased" or judged >= _MIN_COVERAGE * questions:
            reasons.setdefault(level, reason)
    if "biased" in reasons:
        return Verdict("biased", "The data is skewed: debias when you train on it.", reasons["biased"])
    if "inconclusive" in reasons:
        reason = f"{reasons['inconclusive']} Questions on more passages would settle it."
        return Verdict("inconclusive", "It is too close to call on this much data.", reason)
    if "fine" in reasons:
        return Verdict("fine", "The data shows no need to debias.", reasons["fine"])
    reason = (
        f"{questions - sentences.judged:,} of {questions:,} answers lie in a passage of one sentence, where "
        "they have no other sentence to be in. Such data says nothing of how a model reads longer passages."
    )
    return Verdict("not_applicable", "The passages are too short to be skewed: no need to debias.", reason)


def judge_model(probe: Probe, shortcut: str = POSITION) -> Verdict:
    """Say whether moving the answer changes the model's F1 by enough to matter."""
    best, worst = probe.best_position, probe.worst_position
    everywhere, at = ("position", "with the answer in") if shortcut == POSITION else ("condition", "with")
    if probe.f1[best].value < GAP_LIMIT:
        reason = (
            f"Its best F1 in any {everywhere} is {probe.f1[best].value:.1f}. "
            "Check that it was trained for extractive QA, in this language."
        )
        return Verdict("inconclusive", "The model gets too few answers right to tell.", reason)
    reason = (
        f"On the same questions, F1 is {probe.f1[best].value:.1f} {at} {condition_name(best)} and "
        f"{probe.f1[worst].value:.1f} {at} {condition_name(worst)}. The gap is {_quote(probe.gap)}; "
        f"{GAP_LIMIT:.0f} or more counts as leaning."
    )
    level = _compare(probe.gap, GAP_LIMIT)
    if level == "biased":
        return Verdict(level, f"The model leans on {shortcut}: debias it.", reason)
    if level == "fine":
        return Verdict(level, f"The model holds up in every {everywhere} tested: no need to debias.", reason)
    reason += " More questions would settle it: raise --max-eval, or bring more passages."
    return Verdict(level, "It is too close to call on this many questions.", reason)


def condition_name(key: str) -> str:
    return f"sentence {key}" if key in POSITIONS else key


def _compare(interval: Interval, limit: float) -> Level:
    """Call bias where it reaches the limit and surely passes half of it. Enough data always decides."""
    if interval.value >= limit and interval.low > limit / 2:
        return "biased"
    return "fine" if interval.high < limit else "inconclusive"


def _describe(spread: Spread, skew: Interval, part: str, scope: str) -> str:
    return (
        f"{part} holds {spread.observed[spread.favoured]:.0f}% of the answers, where length alone would give "
        f"it {spread.expected[spread.favoured]:.0f}%. Over the {spread.judged:,} answers in {scope}, "
        f"the skew is {_quote(skew)}; {SKEW_LIMIT:.0f} or more counts as skewed."
    )


def _quote(interval: Interval) -> str:
    return f"{interval.value:.1f} (95% interval {interval.low:.1f} to {interval.high:.1f})"
