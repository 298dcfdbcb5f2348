"""The audit's findings question by question: each group's own place, and what a model loses without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from debiasqa._audit.fall import Fall
from debiasqa._audit.group_skew import GroupSkew, Skew, group_skews
from debiasqa._audit.groups import Group, group_questions
from debiasqa._audit.places import tenths
from debiasqa._audit.verdicts import MIN_CEILING, MIN_COVERAGE, Level, compare
from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Interval
from debiasqa._shortcuts.registry import LoadedShortcut

S = TypeVar("S", bound=Skew)

_MIN_PASSAGES = 1 / 10
"""Groups decide a verdict on their own if, together, they are asked of this share of the passages."""
_GRAVITY = {"fine": 0, "inconclusive": 1, "biased": 2}


@dataclass(frozen=True)
class Judged(Generic[S]):
    """A skew, held against its limit."""

    found: S
    limit: float
    level: Level


@dataclass(frozen=True)
class ByQuestion:
    """The groups of a data set's questions, and the skew within them."""

    groups: list[Group]
    skews: list[Judged[GroupSkew] | None]
    """Each group's gravest skew. None if its answers have no other place to be in."""
    within: Judged[Skew] | None
    """The gravest of the means over all groups."""

    def weigh_enough(self, numbers: Sequence[int]) -> bool:
        """Tell whether these groups are asked of enough passages to decide a verdict on their own."""
        passages = [{example.context for example in group.examples} for group in self.groups]
        chosen = set[str]().union(*(passages[number] for number in numbers))
        return bool(chosen) and len(chosen) >= _MIN_PASSAGES * len(set[str]().union(*passages))


def by_question(examples: Sequence[Example], shortcut: LoadedShortcut) -> ByQuestion:
    """Group the questions whose answers have a place, and judge each group's skew."""
    groups = group_questions([example for example in examples if example.spans])
    by_group, means = group_skews(groups)
    questions = sum(len(group.examples) for group in groups)
    return ByQuestion(
        groups,
        [
            _gravest(skews, len(group.examples), shortcut)
            for skews, group in zip(by_group, groups, strict=True)
        ],
        _gravest(means, questions, shortcut),
    )


def is_suspect(interval: Interval, limit: float) -> bool:
    """Tell whether a group's estimate reaches the limit, and is beyond chance."""
    return interval.value >= limit and interval.low > 0


def _gravest(skews: Sequence[S], questions: int, shortcut: LoadedShortcut) -> Judged[S] | None:
    """Judge the skews of the same questions, and return the one that speaks most against them."""
    judged = []
    for found in skews:
        if found.measure == "fifth":
            limit = shortcut.limit("skew_by_fifth")
        else:  # Short passages leave less room for skew.
            limit = shortcut.limit("skew_by_sentence", max(found.ceiling, MIN_CEILING))
        assert limit is not None
        level = compare(found.skew, limit.value)
        if level == "biased" or found.judged >= MIN_COVERAGE * questions:
            judged.append(Judged(found, limit.value, level))
    # Rounded, so that of two measures that name the same place the first wins.
    return max(judged, key=lambda one: (_GRAVITY[one.level], round(one.found.skew.value, 6)), default=None)


def rows(found: ByQuestion, falls: Sequence[Fall | None] | None = None) -> list[dict[str, Any]]:
    """Describe each group for the JSON document. `falls` are a model's, if one was tested."""
    described = []
    for group, skew in zip(found.groups, found.skews, strict=True):
        described.append(
            {
                "text": group.text,
                "grouped_by": group.grouped_by,
                "count": len(group.examples),
                "usual_place": skew.found.place if skew else None,
                "usual_share": skew.found.observed if skew else None,
                **skew_fields(skew),
                "tenths": tenths(group.examples),
            }
        )
    if falls is not None:
        not_asked = {"asked": 0, "f1_as_written": None, "f1_moved": None, "fall": None}
        for row, fall in zip(described, falls, strict=True):
            row.update(asdict(fall) if fall else not_asked)
    return described


def skew_fields(skew: Judged[S] | None) -> dict[str, Any]:
    """Describe a judged skew for the JSON document."""
    if skew is None:
        return {"measure": None, "skew": None, "limit": None, "level": "not_applicable"}
    found = skew.found
    return {"measure": found.measure, "skew": asdict(found.skew), "limit": skew.limit, "level": skew.level}


def most_telling(described: Sequence[dict[str, Any]], key: str, count: int) -> list[dict[str, Any]]:
    """Choose the rows that a table shows: those whose "skew" or "fall" is surest, and then the largest."""

    def weight(row: dict[str, Any]) -> tuple[float, int]:
        low = row[key]["low"] if row[key] else 0
        return max(low, 0), row["count"]

    return sorted(described, key=weight, reverse=True)[:count]
