"""From the audit's measurements to plain words."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from debiasqa._audit.probe import Probe, Rereading
from debiasqa._audit.skew import FIFTHS, Spread
from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.intervals import Interval
from debiasqa._shortcuts.harm import LOSS_THAT_MATTERS, Harm, Limit
from debiasqa._shortcuts.registry import LoadedShortcut

_MIN_F1 = 10.0
"""A model that reaches this nowhere has too few right answers to lose."""

_MIN_COVERAGE = 1 / 4
"""The share of the questions that a measure must cover before it can clear the data."""

_MIN_CEILING = 50.0
"""The skew of two equal sentences with every answer in the first. Below it, the limit shrinks no further."""

_TOO_CLOSE = "It is too close to call on this many questions."
_MORE_QUESTIONS = " More questions would settle it: raise --max-eval, or bring more passages."

Level = Literal["biased", "fine", "inconclusive", "not_applicable"]


@dataclass(frozen=True, slots=True)
class Verdict:
    level: Level
    headline: str
    reason: str


ALL_SEEN = Verdict(
    "inconclusive",
    "These questions cannot test the model: audit it on others.",
    "It was trained or calibrated on every one of them, so it may know their answers by heart.",
)


def judge_data(
    sentences: Spread | None, fifths: Spread | None, questions: int, shortcut: LoadedShortcut
) -> Verdict:
    """Say whether training on the data teaches a shortcut. `questions` counts the answers with a place."""
    if sentences is None:
        reason = "No usable question has an answer at a known place in its passage."
        return Verdict("inconclusive", "There is nothing to measure.", reason)
    # Short passages leave less room for skew, even with every answer in sentence 1.
    ceiling = (100 - sentences.expected["1"]) * questions / max(sentences.judged, 1)
    by_sentence = shortcut.limit("skew_by_sentence", max(ceiling, _MIN_CEILING))
    views = [
        (sentences, by_sentence, shortcut.say("part", sentences.favoured), "passages of several sentences")
    ]
    if fifths:
        stretch = f"The stretch at {fifths.favoured} of the passage"
        views.append((fifths, shortcut.limit("skew_by_fifth"), stretch, "long passages"))
    reasons: dict[Level, str] = {}
    for spread, limit, part, scope in views:
        if spread.skew is None or limit is None:
            continue
        level = _compare(spread.skew, limit.value)
        if level == "biased" or spread.judged >= _MIN_COVERAGE * questions:
            # The runs behind the curve lean towards the start. A lean elsewhere costs another amount.
            curve = limit.harm if spread.favoured in (POSITIONS[0], FIFTHS[0]) else None
            stake = _stake("trained with a skew", curve, spread.skew)
            reasons.setdefault(level, _describe(spread, spread.skew, part, scope, limit.value) + stake)
    if "biased" in reasons:
        return Verdict("biased", "The data is skewed: debias when you train on it.", reasons["biased"])
    if "inconclusive" in reasons:
        reason = f"{reasons['inconclusive']} Bring more passages, or test a trained model with --model."
        return Verdict("inconclusive", "It is too close to call on this much data.", reason)
    if "fine" in reasons:
        return Verdict("fine", "The data shows no need to debias.", reasons["fine"])
    if sentences.tied:
        reason = f"In {questions - sentences.judged:,} of {questions:,} passages, all sentences tie."
        return Verdict("not_applicable", "The shortcut tells too few sentences apart to be learned.", reason)
    reason = (
        f"{questions - sentences.judged:,} of {questions:,} answers lie in a passage of one sentence, where "
        "they have no other sentence to be in. Such data says nothing of how a model reads longer passages."
    )
    return Verdict("not_applicable", "The passages are too short to be skewed: no need to debias.", reason)


def judge_lists(first: int, without_gold: int, questions: int) -> Verdict:
    reason = (
        f"Of {questions:,} lists, {first:,} have a gold document first, and {without_gold:,} have none. "
        "That describes the retriever. Whether the order does harm depends on the reader."
    )
    return Verdict("not_applicable", "Only a test of your reader can tell whether order matters.", reason)


def judge_model(probe: Probe, shortcut: LoadedShortcut, max_gap: float | None = None) -> Verdict:
    """Say whether moving the answer changes the model's F1 by enough to matter."""
    best, worst = probe.best_position, probe.worst_position
    everywhere, under = shortcut.say("condition"), shortcut.say("under")
    if probe.f1[best].value < _MIN_F1:
        reason = (
            f"Its best F1 in any {everywhere} is {probe.f1[best].value:.1f}. "
            "Check that it was trained to answer questions, in this language."
        ) + _faults(probe)
        return Verdict("inconclusive", "The model gets too few answers right to tell.", reason)
    allowed, curve = _gap_limit(shortcut, max_gap)
    if probe.rereading:
        verdict = _judge_rereading(probe.rereading, probe.f1_as_written, shortcut.on_documents)
        verdict = replace(verdict, reason=verdict.reason + _real_lists(probe) + _faults(probe))
        return _with_other_orders(verdict, probe, allowed)
    reason = (
        f"On the same questions, F1 is {probe.f1[best].value:.1f} {under} {shortcut.say('label', best)} and "
        f"{probe.f1[worst].value:.1f} {under} {shortcut.say('label', worst)}. "
        f"The gap is {_quote(probe.gap)}; {allowed:g} or more counts as leaning."
    )
    reason += _stake("with a gap", curve, probe.gap) + _real_lists(probe) + _faults(probe)
    level = _compare(probe.gap, allowed)
    if level == "biased":
        return Verdict(level, f"The model leans on {shortcut.name}: debias it.", reason)
    if level == "fine":
        headline = f"The model holds up well enough in every {everywhere} tested: no need to debias."
        return _with_other_orders(Verdict(level, headline, reason), probe, allowed)
    return _with_other_orders(Verdict(level, _TOO_CLOSE, reason + _MORE_QUESTIONS), probe, allowed)


def _with_other_orders(verdict: Verdict, probe: Probe, limit: float) -> Verdict:
    """Hold the best gain from another order of the real lists to the gap's limit."""
    if not probe.orders or verdict.level == "biased":
        return verdict
    name = probe.best_order
    gain = probe.orders[name].gain
    level = _compare(gain, limit)
    if level == "biased":
        headline = f"The model does much better with the lists as '{name}': give them to it so."
        return Verdict(level, headline, verdict.reason.removesuffix(_MORE_QUESTIONS))
    if verdict.level != "fine" or probe.rereading:
        return verdict
    if level == "inconclusive":
        doubt = f" '{name}' may gain {limit:g} or more: its interval reaches {gain.high:.1f}."
        return Verdict(level, _TOO_CLOSE, verdict.reason + doubt + _MORE_QUESTIONS)
    if gain.low > 0:
        headline = f"The model holds up well enough, though '{name}' gains it {gain.value:.1f} F1."
        return Verdict(level, headline, verdict.reason)
    return verdict


def wants_another_order(probe: Probe, shortcut: LoadedShortcut, max_gap: float | None) -> bool:
    """Tell whether a model that is biased is so by another order's gain alone."""
    if probe.rereading:
        return probe.rereading.gain.high >= 0
    return _compare(probe.gap, _gap_limit(shortcut, max_gap).value) != "biased"


def _gap_limit(shortcut: LoadedShortcut, max_gap: float | None) -> Limit:
    limit = shortcut.limit("gap")
    assert limit is not None
    return limit if max_gap is None else limit._replace(value=max_gap)


def _real_lists(probe: Probe) -> str:
    if not probe.orders:
        return ""
    name, best = probe.best_order, probe.orders[probe.best_order]
    if best.gain.low > 0:
        return f" On the real lists, '{name}' gains {_quote(best.gain)} over the retriever's order."
    return " On the real lists, no order that was tried beats the retriever's beyond chance."


def _faults(probe: Probe) -> str:
    counts = ", ".join(f"{count:,} {fault}" for fault, count in probe.faults.items())
    return f" Some replies were no ordinary ones: {counts}." if counts else ""


def _judge_rereading(rereading: Rereading, f1: Interval, lists: bool) -> Verdict:
    plugin, gain = rereading.plugin, rereading.gain
    reason = (
        f"'{plugin}' chooses the order itself, so the gap does not judge it. On the real lists"
        if lists
        else f"The gap is zero, or nearly, by construction: '{plugin}' averages over the very orders that "
        "this test tries. On the passages as written"
    ) + (
        f", F1 is {f1.value:.1f} with it and {rereading.f1_without.value:.1f} without, "
        f"a change of {_quote(gain)}."
    )
    if gain.high < 0:
        return Verdict("biased", f"'{plugin}' lowers F1 on this data: leave it out, or train again.", reason)
    if gain.low > -LOSS_THAT_MATTERS:
        effect = "raises F1" if gain.low > 0 else "costs no F1 that matters"
        return Verdict(
            "fine", f"'{plugin}' {'' if lists else 'evens out position, and '}{effect} on this data.", reason
        )
    return Verdict("inconclusive", _TOO_CLOSE, reason + _MORE_QUESTIONS)


def _compare(interval: Interval, limit: float) -> Level:
    """Call bias where it reaches the limit and surely passes half of it. Enough data always decides."""
    if interval.value >= limit and interval.low > limit / 2:
        return "biased"
    return "fine" if interval.high < limit else "inconclusive"


def _describe(spread: Spread, skew: Interval, part: str, scope: str, limit: float) -> str:
    return (
        f"{part} holds {spread.observed[spread.favoured]:.0f}% of the answers, where length alone would give "
        f"it {spread.expected[spread.favoured]:.0f}%. Over the {spread.judged:,} answers in {scope}, "
        f"the skew is {_quote(skew)}; {limit:g} or more counts as skewed."
    )


def _stake(which: str, curve: Harm | None, measured: Interval) -> str:
    """Quote the loss for the part of the interval that our runs cover, if they cover the estimate."""
    if curve is None or measured.value < curve.measured[0]:
        return ""
    if measured.value > curve.measured[-1]:
        return (
            f" Our tests went no higher than {curve.measured[-1]:.1f}, so they do not tell what this costs."
        )
    low, high = max(measured.low, curve.measured[0]), min(measured.high, curve.measured[-1])
    least, most = round(curve.loss_at(low)), round(curve.loss_at(high))
    loss = "under 1" if most < 1 else f"about {most}" if least == most else f"{least} to {most}"
    return (
        f" In our tests, a small model {which} of {low:.1f} to {high:.1f} lost {loss} F1 where answers "
        "could lie anywhere."
    )


def _quote(interval: Interval) -> str:
    return f"{interval.value:.1f} (95% interval {interval.low:.1f} to {interval.high:.1f})"
