"""Choosing the questions of a causal test, and putting each under every condition that it can take."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._shortcuts.base import LAST
from debiasqa._shortcuts.registry import LoadedShortcut, load_shortcut
from debiasqa._util.errors import DebiasQAError

_MIN_REACH = 1 / 3
"""A condition is tested if this share of the changeable questions can take it."""


@dataclass(frozen=True, slots=True)
class Placements:
    """The same questions under each of several conditions, such as the answer's position.

    Each list is in the order of `originals`.
    """

    originals: list[Example]
    by_position: dict[str, list[Example | None]]
    """By condition. Every question takes the first, and has None for any that it cannot take."""
    left_out: dict[str, int]
    """How many of the other questions there are, by cause."""
    references: dict[str, list[Example]] = field(default_factory=dict)
    alternatives: dict[str, list[Example]] = field(default_factory=dict)

    def only(self, kept: Sequence[int], cause: str) -> Placements:
        """Keep the questions with these numbers, and count the others as left out for `cause`."""
        if len(kept) == len(self.originals):
            return self
        by_position = {key: [column[n] for n in kept] for key, column in self.by_position.items()}
        return Placements(
            [self.originals[n] for n in kept],
            {key: column for key, column in by_position.items() if any(column)},
            self.left_out | {cause: len(self.originals) - len(kept)},
            {name: [column[n] for n in kept] for name, column in self.references.items()},
            {name: [column[n] for n in kept] for name, column in self.alternatives.items()},
        )


def place(
    examples: Sequence[Example],
    max_questions: int | None,
    name: str | None = None,
    max_calls: int | None = None,
) -> Placements:
    """Put a sample of the questions under as many conditions as their passages or lists allow."""
    loaded = load_shortcut(name)
    shortcut, reach = loaded.shortcut, [_reach(loaded, example) for example in examples]
    common = _common([keys for keys in reach if not isinstance(keys, str) and len(keys) > 1])
    conditions = shortcut._tested(common) if common else ()
    usable, left_out = [], Counter[str]()
    for example, keys in zip(examples, reach, strict=True):
        if isinstance(keys, str):
            left_out[keys] += 1
        elif len(set(keys).intersection(conditions)) > 1 and conditions[0] in keys:
            usable.append(example)
        else:
            left_out[shortcut._shortfall(example)] += 1
    if not usable:
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in left_out.items()) or "no usable question"
        raise DebiasQAError(
            f"No question's {loaded.say('possible')} ({causes}). Test the model on answerable "
            "questions with several sentences or documents, or audit this data without `model`."
        )
    if max_calls is not None:
        conditions = list(_placed(loaded, sample(usable, max_questions), conditions))
        each = 1 + len([*conditions, *shortcut._references(usable[0]), *shortcut._alternatives(usable[0])])
        if not (affordable := max(max_calls, 0) // each):
            raise DebiasQAError(f"`max_calls` is {max_calls}, and one question takes {each}.")
        max_questions = min(affordable, max_questions or affordable)
    asked = sample(usable, max_questions)
    if len(asked) < len(usable):
        left_out["not in the sample"] = len(usable) - len(asked)
    return Placements(
        asked,
        _placed(loaded, asked, conditions),
        dict(left_out.most_common()),
        _by_name(shortcut._references, asked),
        _by_name(shortcut._alternatives, asked),
    )


def _reach(shortcut: LoadedShortcut, example: Example) -> tuple[str, ...] | str:
    """The conditions that a question can take, or why it can take none."""
    if not example.answers:
        return "unanswerable"
    if (known := shortcut.shortcut._reach(example)) is not None:
        return known
    variants = shortcut.variants(example) if example.spans else "answer's place unknown"
    return variants if isinstance(variants, str) else tuple(variants)


def _common(reach: Sequence[tuple[str, ...]]) -> list[str]:
    counts = Counter(key for keys in sorted(reach, key=len, reverse=True) for key in keys)
    return [key for key, count in counts.items() if count > _MIN_REACH * (len(reach) - 1)]


def _placed(
    shortcut: LoadedShortcut, examples: Sequence[Example], conditions: Sequence[str]
) -> dict[str, list[Example | None]]:
    rows = [
        list(map(row.get, conditions)) for e in examples if not isinstance(row := shortcut.variants(e), str)
    ]
    columns = dict(zip(conditions, zip(*rows, strict=True), strict=True))
    if LAST in columns and list(columns.values()).count(columns[LAST]) > 1:  # All are of one length.
        del columns[LAST]
    return {
        key: [example and replace(example, id=f"{example.id}@{key}") for example in column]
        for key, column in columns.items()
        if any(column)
    }


def _by_name(
    change: Callable[[Example], Mapping[str, Example]], examples: Sequence[Example]
) -> dict[str, list[Example]]:
    rows = list(map(change, examples))
    return {name: [row[name] for row in rows] for name in rows[0]}
