"""The groups of questions that get scores of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from debiasqa._data.example import POSITIONS


def by_slice(
    positions: Sequence[str | None],
    answerable: Sequence[bool],
    summary: Callable[[list[int]], Any],
    own: Mapping[str, list[int]] | None = None,
) -> dict[str, Any]:
    """`summary` gets the numbers of the questions in each slice. `own` has those of the user's slices."""

    def at(*wanted: str | None) -> Any:
        return summary([number for number, position in enumerate(positions) if position in wanted])

    slices = {
        "all": at(*POSITIONS, None),
        "first": at(POSITIONS[0]),
        "later": at(*POSITIONS[1:]),
        "by_sentence": {position: at(position) for position in POSITIONS},
    }
    for name, wanted in () if all(answerable) else (("answerable", True), ("unanswerable", False)):
        slices[name] = summary([number for number, has in enumerate(answerable) if has == wanted])
    return slices | ({"slices": {name: summary(numbers) for name, numbers in own.items()}} if own else {})


def flat(slices: Mapping[str, Any]) -> dict[str, Any]:
    """By "all", "first", "later" and each position."""
    by_position = {position: slices["by_sentence"][position] for position in POSITIONS}
    return {name: slices[name] for name in ("all", "first", "later")} | by_position
