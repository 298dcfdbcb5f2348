"""From the audit's measurements to plain words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from debiasqa._audit.harm import Harm, harm
from debiasqa._audit.probe import Probe
from debiasqa._audit.skew import FIFTHS, Spread
from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.intervals import Interval
from debiasqa._shortcuts.registry import POSITION

_MIN_F1 = 10.0
"""A model that reaches this nowhere has too few right answers to lose."""

_MIN_COVERAGE = 1 / 4
"""The share of the questions that a measure must cover before it can clear the data."""

_MIN_CEILING = 50.0
"""The skew of two equal sentences with every answer in the first. Below it, the limit shrinks no further."""

_OTHER_SKEW_LIMIT, _OTHER_GAP_LIMIT = 30, 10
"""Rules of thumb for shortcuts other than position, of which our training runs say nothing."""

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
    sentence = f"Sentence {sentences.favoured}{order}"
    views = [(sentences, _harm_by_sentence(sentences, questions), sentence, "passages of several sentences")]
    if fifths:
        stretch = f"The stretch at {fifths.favoured} of the passage"
        views.append((fifths, harm("skew_by_fifth"), stretch, "long passages"))
    reasons: dict[Level, str] = {}
    for spread, curve, part, scope in views:
        if spread.skew is None:
            continue
        limit = curve.limit if shortcut == POSITION else _OTHER_SKEW_LIMIT
        level = _compare(spread.skew, limit)
        if level == "biased" or spread.judged >= _MIN_COVERAGE * questions:
            # The runs behind the curve lean towards the start. A lean elsewhere costs another amount.
            known = shortcut == POSITION and spread.favoured in (POSITIONS[0], FIFTHS[0])
            stake = _stake("trained with this much skew", curve, spread.skew) if known else ""
            reasons.setdefault(level, _describe(spread, spread.skew, part, scope, limit) + stake)
    if "biased" in reasons:
        return Verdict("biased", "The data is skewed: debias when you train on it.", reasons["biased"])
    if "inconclusive" in reasons:
        reason = f"{reasons['inconclusive']} Bring more passages, or test a trained model with --model."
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
    if probe.f1[best].value < _MIN_F1:
        reason = (
            f"Its best F1 in any {everywhere} is {probe.f1[best].value:.1f}. "
            "Check that it was trained for extractive QA, in this language."
        )
        return Verdict("inconclusive", "The model gets too few answers right to tell.", reason)
    curve = harm("gap")
    limit = curve.limit if shortcut == POSITION else _OTHER_GAP_LIMIT
    reason = (
        f"On the same questions, F1 is {probe.f1[best].value:.1f} {at} {condition_name(best)} and "
        f"{probe.f1[worst].value:.1f} {at} {condition_name(worst)}. The gap is {_quote(probe.gap)}; "
        f"{limit} or more counts as leaning."
    )
    if shortcut == POSITION:
        reason += _stake("with this gap", curve, probe.gap)
    level = _compare(probe.gap, limit)
    if level == "biased":
        return Verdict(level, f"The model leans on {shortcut}: debias it.", reason)
    if level == "fine":
        headline = f"The model holds up well enough in every {everywhere} tested: no need to debias."
        return Verdict(level, headline, reason)
    reason += " More questions would settle it: raise --max-eval, or bring more passages."
    return Verdict(level, "It is too close to call on this many questions.", reason)


def condition_name(key: str) -> str:
    return f"sentence {key}" if key in POSITIONS else key


def _harm_by_sentence(sentences: Spread, questions: int) -> Harm:
    """Short passages leave less room for skew, even with every answer in sentence 1."""
    ceiling = (100 - sentences.expected["1"]) * questions / max(sentences.judged, 1)
    return harm("skew_by_sentence").within(max(ceiling, _MIN_CEILING))


def _compare(interval: Interval, limit: float) -> Level:
    """Call bias where it reaches the limit and surely passes half of it. Enough data always decides."""
    if interval.value >= limit and interval.low > limit / 2:
        return "biased"
    return "fine" if interval.high < limit else "inconclusive"


def _describe(spread: Spread, skew: Interval, part: str, scope: str, limit: int) -> str:
    return (
        f"{part} holds {spread.observed[spread.favoured]:.0f}% of the answers, where length alone would give "
        f"it {spread.expected[spread.favoured]:.0f}%. Over the {spread.judged:,} answers in {scope}, "
        f"the skew is {_quote(skew)}; {limit} or more counts as skewed."
    )


def _stake(which: str, curve: Harm, measured: Interval) -> str:
    """The loss at both ends of the interval."""
    least, most = (round(curve.loss_at(end)) for end in (measured.low, measured.high))
    loss = "under 1" if most < 1 else f"about {most}" if least == most else f"{least} to {most}"
    return f" In our tests, a small model {which} lost {loss} F1 where answers could lie anywhere."


def _quote(interval: Interval) -> str:
    return f"{interval.value:.1f} (95% interval {interval.low:.1f} to {interval.high:.1f})"
