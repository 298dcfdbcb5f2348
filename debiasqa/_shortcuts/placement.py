"""Choosing the questions of a causal test, and putting each under every condition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._shortcuts.registry import LoadedShortcut, load_shortcut

_MIN_REACH = 1 / 3
"""A condition is tested if this share of the changeable questions can take it and all before it."""


@dataclass(frozen=True, slots=True)
class Placements:
    """The same questions under each of several conditions, such as the answer's position."""

    originals: list[Example]
    by_position: dict[str, list[Example]]
    """By condition. Each list is in the order of `originals`."""
    left_out: dict[str, int]
    """How many of the other questions there are, by cause."""


def place(
    examples: Sequence[Example],
    max_questions: int | None,
    name: str | None = None,
    max_calls: int | None = None,
) -> Placements:
    """Put a sample of the questions under as many conditions as the passages allow."""
    shortcut = load_shortcut(name)
    reach = [
        variants if isinstance(variants := _variants(shortcut, e), str) else tuple(variants) for e in examples
    ]
    movable = sorted(
        (keys for keys in reach if not isinstance(keys, str) and len(keys) > 1), key=len, reverse=True
    )
    conditions = movable[int(_MIN_REACH * (len(movable) - 1))] if movable else ("", "")
    usable, left_out = [], Counter[str]()
    for example, keys in zip(examples, reach, strict=True):
        if keys[: len(conditions)] == conditions:
            usable.append(example)
        else:
            left_out[
                keys if isinstance(keys, str) else shortcut.shortcut._shortfall(example, len(conditions))
            ] += 1
    if not usable:
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in left_out.items()) or "no usable question"
        raise DebiasQAError(
            f"No question's {shortcut.say('possible')} ({causes}). Test the model on answerable "
            "questions whose passages have several sentences, or audit this data without `model`."
        )
    if max_calls is not None:
        if not (affordable := max(max_calls, 0) // (len(conditions) + 1)):
            raise DebiasQAError(f"max_calls is {max_calls}, and one question takes {len(conditions) + 1}.")
        max_questions = min(affordable, max_questions or affordable)
    asked = sample(usable, max_questions)
    if len(asked) < len(usable):
        left_out["not in the sample"] = len(usable) - len(asked)
    rows = [row for example in asked if not isinstance(row := shortcut.variants(example), str)]
    placed = {key: [replace(row[key], id=f"{row[key].id}@{key}") for row in rows] for key in conditions}
    return Placements(asked, placed, dict(left_out.most_common()))


def _variants(shortcut: LoadedShortcut, example: Example) -> Mapping[str, Example] | str:
    if not example.spans:
        return "answer's place unknown" if example.answers else "unanswerable"
    return shortcut.variants(example)
