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
    """Summarise each slice of the questions: all of them, those at each position, and the user's own.

    `summary` is called with the numbers of a slice's questions. `own` has those of the user's slices.
    """

    def at(*wanted: str | None) -> Any:
        return summary([number for number, position in enumerate(positions) if position in wanted])

    slices = {
        "all": at(*POSITIONS, None),
        "first": at(POSITIONS[0]),
        "later": at(*POSITIONS[1:]),
        "by_sentence": {position: at(position) for position in POSITIONS},
    }
    if not all(answerable):
        everyone = range(len(answerable))
        slices["answerable"] = summary([number for number in everyone if answerable[number]])
        slices["unanswerable"] = summary([number for number in everyone if not answerable[number]])
    if own:
        slices["slices"] = {name: summary(numbers) for name, numbers in own.items()}
    return slices


def flat(slices: Mapping[str, Any]) -> dict[str, Any]:
    """Return the slices "all", "first" and "later" and those of each position, in one mapping."""
    by_position = {position: slices["by_sentence"][position] for position in POSITIONS}
    return {name: slices[name] for name in ("all", "first", "later")} | by_position
