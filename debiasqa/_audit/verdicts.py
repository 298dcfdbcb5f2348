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
"""The F1 that a model must reach in some position. Below it, there are too few right answers to lose."""

MIN_COVERAGE = 1 / 4
"""The share of the questions that a measure must cover before it can clear the data."""

MIN_CEILING = 50.0
"""The skew of two equal sentences with every answer in the first. Below it, the limit shrinks no further."""

TOO_CLOSE = "It is too close to call on this many questions."
MORE_QUESTIONS = " More questions would settle it: raise --max-eval, or bring more passages."
DATA_TOO_CLOSE = "It is too close to call on this much data."
MORE_PASSAGES = " Bring more passages, or test a trained model with --model."

Level = Literal["biased", "fine", "inconclusive", "not_applicable"]


@dataclass(frozen=True, slots=True)
class Verdict:
    """What an audit concludes: a level for programs, and a headline with its reason for people."""

    level: Level
    headline: str
    reason: str
    own_places: bool = False
    """Whether the bias is that each question has a usual place of its own, as the fields of a form do."""


ALL_SEEN = Verdict(
    "inconclusive",
    "These questions cannot test the model: audit it on others.",
    "It was trained or calibrated on every one of them, so it may know their answers by heart.",
)


def judge_data(
    sentences: Spread | None,
    fifths: Spread | None,
    questions: int,
    shortcut: LoadedShortcut,
    *,
    quotes_cost: bool = True,
) -> Verdict:
    """Say whether training on the data teaches a shortcut. `questions` counts the answers with a place.

    `quotes_cost` is false for data unlike that of the runs which measured the costs.
    """
    if sentences is None:
        reason = "No usable question has an answer at a known place in its passage."
        return Verdict("inconclusive", "There is nothing to measure.", reason)
    # Short passages leave less room for skew, even with every answer in sentence 1.
    ceiling = (100 - sentences.expected["1"]) * questions / max(sentences.judged, 1)
    sentence_limit = shortcut.limit("skew_by_sentence", max(ceiling, MIN_CEILING))
    sentence = shortcut.say("part", sentences.favoured)
    measures = [(sentences, sentence_limit, sentence, "passages of several sentences")]
    if fifths:
        stretch = f"The stretch at {fifths.favoured} of the passage"
        measures.append((fifths, shortcut.limit("skew_by_fifth"), stretch, "long passages"))

    reasons: dict[Level, str] = {}  # For each level, the reason of the first measure that reaches it.
    for spread, limit, part, scope in measures:
        if spread.skew is None or limit is None:
            continue
        level = compare(spread.skew, limit.value)
        if level == "biased" or spread.judged >= MIN_COVERAGE * questions:
            # The runs behind the curve lean towards the start. A lean elsewhere costs another amount.
            is_covered = quotes_cost and spread.favoured in (POSITIONS[0], FIFTHS[0])
            curve = limit.harm if is_covered else None
            cost = _describe_cost("trained with a skew", curve, spread.skew)
            reasons.setdefault(level, _describe_skew(spread, spread.skew, part, scope, limit.value) + cost)

    if "biased" in reasons:
        return Verdict("biased", "The data is skewed: debias when you train on it.", reasons["biased"])
    if "inconclusive" in reasons:
        return Verdict("inconclusive", DATA_TOO_CLOSE, reasons["inconclusive"] + MORE_PASSAGES)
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


def judge_whole_passages(whole: int, questions: int) -> Verdict:
    """Say that data whose answers are their whole passages is unfit to train on, whatever its skew."""
    headline = "The answers are their whole passages: give each question the text that its answer comes from."
    reason = (
        f"{whole:,} of {questions:,} answers are the whole passage, so a model learns to return the passage "
        "from its start. No plugin mends that."
    )
    return Verdict("not_applicable", headline, reason)


def judge_lists(first: int, without_gold: int, questions: int) -> Verdict:
    """Say what lists of documents show without a reader. `first` counts those with a gold document first."""
    reason = (
        f"Of {questions:,} lists, {first:,} have a gold document first, and {without_gold:,} have none. "
        "That describes the retriever. Whether the order does harm depends on the reader."
    )
    return Verdict("not_applicable", "Only a test of your reader can tell whether order matters.", reason)


def judge_model(
    probe: Probe, shortcut: LoadedShortcut, max_gap: float | None = None, quotes_cost: bool = True
) -> Verdict:
    """Say whether moving the answer changes the model's F1 by enough to matter.

    `quotes_cost` is false for data unlike that of the runs which measured the costs.
    """
    best = probe.best_position
    worst = probe.worst_position
    condition = shortcut.say("condition")
    if probe.f1[best].value < _MIN_F1:
        reason = (
            f"Its best F1 in any {condition} is {probe.f1[best].value:.1f}. "
            "Check that it was trained to answer questions, in this language."
        )
        return Verdict(
            "inconclusive", "The model gets too few answers right to tell.", reason + _describe_faults(probe)
        )

    limit = gap_limit(shortcut, max_gap)
    remarks = _describe_orders(probe) + _describe_faults(probe)
    if probe.rereading:
        verdict = _judge_rereading(probe.rereading, probe.f1_as_written, shortcut.on_documents)
        verdict = replace(verdict, reason=verdict.reason + remarks)
        return _with_other_orders(verdict, probe, limit.value)

    under = shortcut.say("under")
    reason = (
        f"On the same questions, F1 is {probe.f1[best].value:.1f} {under} {shortcut.say('label', best)} and "
        f"{probe.f1[worst].value:.1f} {under} {shortcut.say('label', worst)}. "
        f"The gap is {quote(probe.gap)}; {limit.value:g} or more counts as leaning."
    )
    # The models behind the curve do best in sentence 1. A lean elsewhere costs another amount.
    curve = limit.harm if quotes_cost and best == POSITIONS[0] else None
    reason += _describe_cost("with a gap", curve, probe.gap) + remarks
    level = compare(probe.gap, limit.value)
    if level == "biased":
        verdict = Verdict(level, f"The model leans on {shortcut.name}: debias it.", reason)
    elif level == "fine":
        headline = f"The model holds up well enough in every {condition} tested: no need to debias."
        verdict = Verdict(level, headline, reason)
    else:
        verdict = Verdict(level, TOO_CLOSE, reason + MORE_QUESTIONS)
    return _with_other_orders(verdict, probe, limit.value)


def _with_other_orders(verdict: Verdict, probe: Probe, limit: float) -> Verdict:
    """Revise a verdict by holding the gain of the best other order of the lists to the gap's limit."""
    if not probe.orders or verdict.level == "biased":
        return verdict
    name = probe.best_order
    gain = probe.orders[name].gain
    level = compare(gain, limit)
    if level == "biased":
        headline = f"The model does much better with the lists as '{name}': give them to it so."
        return Verdict(level, headline, verdict.reason.removesuffix(MORE_QUESTIONS))
    if verdict.level != "fine" or probe.rereading:
        return verdict
    if level == "inconclusive":
        doubt = f" '{name}' may gain {limit:g} or more: its interval reaches {gain.high:.1f}."
        return Verdict(level, TOO_CLOSE, verdict.reason + doubt + MORE_QUESTIONS)
    if gain.low > 0:
        headline = f"The model holds up well enough, though '{name}' gains it {gain.value:.1f} F1."
        return Verdict(level, headline, verdict.reason)
    return verdict


def wants_another_order(probe: Probe, shortcut: LoadedShortcut, max_gap: float | None) -> bool:
    """Tell whether a model was judged biased only because another order of the lists gains so much."""
    if probe.rereading:
        return probe.rereading.gain.high >= 0
    return compare(probe.gap, gap_limit(shortcut, max_gap).value) != "biased"


def gap_limit(shortcut: LoadedShortcut, max_gap: float | None) -> Limit:
    """Return the shortcut's limit on the gap, or the user's own."""
    limit = shortcut.limit("gap")
    assert limit is not None
    return limit if max_gap is None else limit._replace(value=max_gap)


def _describe_orders(probe: Probe) -> str:
    """Say whether another order of the real lists does better. Return "" if none was tried."""
    if not probe.orders:
        return ""
    name = probe.best_order
    gain = probe.orders[name].gain
    if gain.low > 0:
        return f" On the real lists, '{name}' gains {quote(gain)} over the retriever's order."
    return " On the real lists, no order that was tried beats the retriever's beyond chance."


def _describe_faults(probe: Probe) -> str:
    """Count a language model's faulty replies in a sentence. Return "" if there are none."""
    counts = ", ".join(f"{count:,} {fault}" for fault, count in probe.faults.items())
    return f" Some replies were no ordinary ones: {counts}." if counts else ""


def _judge_rereading(rereading: Rereading, f1: Interval, on_documents: bool) -> Verdict:
    """Judge a plugin that chooses the order of reading by the F1 that it gains, as the gap cannot."""
    plugin = rereading.plugin
    gain = rereading.gain
    if on_documents:
        opening = f"'{plugin}' chooses the order itself, so the gap does not judge it. On the real lists"
    else:
        opening = (
            f"The gap is zero, or nearly, by construction: '{plugin}' averages over the very orders that "
            "this test tries. On the passages as written"
        )
    reason = (
        f"{opening}, F1 is {f1.value:.1f} with it and {rereading.f1_without.value:.1f} without, "
        f"a change of {quote(gain)}."
    )
    if gain.high < 0:
        return Verdict("biased", f"'{plugin}' lowers F1 on this data: leave it out, or train again.", reason)
    if gain.low > -LOSS_THAT_MATTERS:
        effect = "raises F1" if gain.low > 0 else "costs no F1 that matters"
        if not on_documents:
            effect = f"evens out position, and {effect}"
        return Verdict("fine", f"'{plugin}' {effect} on this data.", reason)
    return Verdict("inconclusive", TOO_CLOSE, reason + MORE_QUESTIONS)


def compare(interval: Interval, limit: float) -> Level:
    """Compare a measure with its limit.

    It is biased if the estimate reaches the limit and the whole interval lies above half of it. It is fine if
    the whole interval lies below the limit. So enough data always decides.
    """
    if interval.value >= limit and interval.low > limit / 2:
        return "biased"
    return "fine" if interval.high < limit else "inconclusive"


def _describe_skew(spread: Spread, skew: Interval, part: str, scope: str, limit: float) -> str:
    return (
        f"{part} holds {spread.observed[spread.favoured]:.0f}% of the answers, where length alone would give "
        f"it {spread.expected[spread.favoured]:.0f}%. Over the {spread.judged:,} answers in {scope}, "
        f"the skew is {quote(skew)}; {limit:g} or more counts as skewed."
    )


def _describe_cost(which: str, curve: Harm | None, measured: Interval) -> str:
    """Quote the loss for the part of the interval that our runs cover, if they cover the estimate."""
    if curve is None or measured.value < curve.measured[0]:
        return ""
    if measured.value > curve.measured[-1]:
        return (
            f" Our tests went no higher than {curve.measured[-1]:.1f}, so they do not tell what this costs."
        )
    low = max(measured.low, curve.measured[0])
    high = min(measured.high, curve.measured[-1])
    least = round(curve.loss_at(low))
    most = round(curve.loss_at(high))
    if most < 1:
        loss = "under 1"
    elif least == most:
        loss = f"about {most}"
    else:
        loss = f"{least} to {most}"
    return (
        f" In our tests, a small model {which} of {low:.1f} to {high:.1f} lost {loss} F1 where answers "
        "could lie anywhere."
    )


def quote(interval: Interval) -> str:
    return f"{interval.value:.1f} (95% interval {interval.low:.1f} to {interval.high:.1f})"
