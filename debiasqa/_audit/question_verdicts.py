"""Revising the audit's verdicts by what it finds question by question.

No training run measured what these biases cost, so their reasons quote no cost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from debiasqa._audit.by_question import ByQuestion, is_suspect
from debiasqa._audit.fall import Fall
from debiasqa._audit.verdicts import (
    DATA_TOO_CLOSE,
    MORE_PASSAGES,
    MORE_QUESTIONS,
    TOO_CLOSE,
    Verdict,
    compare,
    quote,
)
from debiasqa._util.errors import clipped

_OWN_PLACES = "Questions have places of their own in this data: debias if the layout can change."
_FALLS = "The model loses answers that leave their usual place: debias it if the layout can change."


def with_group_skew(verdict: Verdict, found: ByQuestion) -> Verdict:
    """Revise the verdict on all the answers together by the skew within groups of questions."""
    if found.within is None:
        return verdict
    skews = {number: skew for number, skew in enumerate(found.skews) if skew}
    skewed = [number for number, skew in skews.items() if skew.level == "biased"]
    suspect = [number for number, skew in skews.items() if is_suspect(skew.found.skew, skew.limit)]
    mean = (
        f"Within groups of like questions, the mean skew is {quote(found.within.found.skew)}; "
        f"{found.within.limit:g} or more counts as skewed."
    )

    if found.within.level == "biased" or found.weigh_enough(skewed):
        reason = _describe_groups(found, skewed) + mean
        if verdict.level != "biased":
            return Verdict("biased", _OWN_PLACES, reason, own_places=True)
        # Where all answers share a place, every group has it too. That is news only of a repeated question.
        if any(found.groups[number].grouped_by == "text" for number in skewed):
            return replace(verdict, reason=f"{verdict.reason} {reason}", own_places=True)
        return verdict
    if verdict.level in ("biased", "inconclusive"):
        return verdict
    if found.within.found.skew.value >= found.within.limit or found.weigh_enough(suspect):
        return Verdict(
            "inconclusive", DATA_TOO_CLOSE, _describe_groups(found, suspect) + mean + MORE_PASSAGES
        )
    return replace(verdict, reason=f"{verdict.reason} {mean}")


def _describe_groups(found: ByQuestion, numbers: Sequence[int]) -> str:
    """Name the most surely skewed of these groups, and count the others. Return "" if there are none."""
    skews = [(found.groups[number], one) for number in numbers if (one := found.skews[number])]
    if not skews:
        return ""
    group, judged = max(skews, key=lambda pair: pair[1].found.skew.low)
    skew = judged.found
    return (
        f"“{clipped(group.text)}” has {skew.observed:.0f}% of its answers in {skew.place}, where length "
        f"alone would put {skew.expected:.0f}%. Its skew is {quote(skew.skew)}, against a limit of "
        f"{judged.limit:g}.{_count_others(numbers, found)} "
    )


def with_fall(
    verdict: Verdict, overall: Fall, falls: Sequence[Fall | None], found: ByQuestion, limit: float
) -> Verdict:
    """Revise the verdict on a model by its fall from as written to moved, overall and in each group."""
    measured = {number: fall.fall for number, fall in enumerate(falls) if fall}
    falling = [number for number, fall in measured.items() if compare(fall, limit) == "biased"]
    suspect = [number for number, fall in measured.items() if is_suspect(fall, limit)]
    level = compare(overall.fall, limit)
    reason = (
        f"F1 is {overall.f1_as_written:.1f} as written and {overall.f1_moved:.1f} with the answers moved, "
        f"a fall of {quote(overall.fall)}; {limit:g} or more, overall or on a question, counts as leaning."
    )

    if level == "biased" or found.weigh_enough(falling):
        reason += _describe_falls(found, falls, falling)
        if verdict.level == "biased":
            return replace(verdict, reason=f"{verdict.reason} {reason}")
        return Verdict("biased", _FALLS, reason, own_places=True)
    if verdict.level != "fine":
        return verdict
    if level == "inconclusive" or found.weigh_enough(suspect):
        reason += _describe_falls(found, falls, suspect)
        return Verdict("inconclusive", TOO_CLOSE, reason + MORE_QUESTIONS)
    return replace(verdict, reason=f"{verdict.reason} {reason}")


def _describe_falls(found: ByQuestion, falls: Sequence[Fall | None], numbers: Sequence[int]) -> str:
    """Describe the surest fall of these groups, and count the others. Return "" if there are none.

    It quotes no question, because a published model's card repeats the reason.
    """
    chosen = [fall for number in numbers if (fall := falls[number])]
    if not chosen:
        return ""
    fall = max(chosen, key=lambda one: one.fall.low)
    return (
        f" On a group of {fall.asked:,} like questions, it falls from {fall.f1_as_written:.1f} to "
        f"{fall.f1_moved:.1f}.{_count_others(numbers, found)}"
    )


def _count_others(numbers: Sequence[int], found: ByQuestion) -> str:
    if len(numbers) < 2:
        return ""
    return f" In all, {len(numbers):,} of {len(found.groups):,} groups of questions reach their limit."
