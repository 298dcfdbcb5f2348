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

NOT_SAMPLED = "not in the sample"


@dataclass(frozen=True, slots=True)
class Placements:
    """The same questions under each of several conditions, such as the answer's position.

    Each list is in the order of `originals`.
    """

    originals: list[Example]
    """The questions as they were written."""
    by_position: dict[str, list[Example | None]]
    """The questions under each condition. All take the first, and have None for any that they cannot take."""
    left_out: dict[str, int]
    """How many of the other questions there are, by cause."""
    references: dict[str, list[Example]] = field(default_factory=dict)
    """Easier and harder forms of the questions, by name."""
    alternatives: dict[str, list[Example]] = field(default_factory=dict)
    """The questions under changes that a user could make, by name."""

    def only(self, kept: Sequence[int], cause: str) -> Placements:
        """Keep the questions with these numbers, and count the others as left out for `cause`."""
        if len(kept) == len(self.originals):
            return self
        by_position = {key: [column[n] for n in kept] for key, column in self.by_position.items()}
        return Placements(
            originals=[self.originals[n] for n in kept],
            by_position={key: column for key, column in by_position.items() if any(column)},
            left_out=self.left_out | {cause: self.left_out.get(cause, 0) + len(self.originals) - len(kept)},
            references={name: [column[n] for n in kept] for name, column in self.references.items()},
            alternatives={name: [column[n] for n in kept] for name, column in self.alternatives.items()},
        )


def place(
    examples: Sequence[Example],
    max_questions: int | None,
    name: str | None = None,
    max_calls: int | None = None,
) -> Placements:
    """Put a sample of the questions under as many conditions as their passages or lists allow."""
    loaded = load_shortcut(name)
    shortcut = loaded.shortcut
    reach = [_reach(loaded, example) for example in examples]
    common = _common_conditions([keys for keys in reach if not isinstance(keys, str) and len(keys) > 1])
    conditions = shortcut._tested(common) if common else ()

    usable = []
    left_out = Counter[str]()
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
        conditions = list(_by_condition(loaded, sample(usable, max_questions), conditions))
        affordable = _affordable_questions(loaded, usable[0], conditions, max_calls)
        max_questions = min(affordable, max_questions or affordable)
    asked = sample(usable, max_questions)
    if len(asked) < len(usable):
        left_out[NOT_SAMPLED] = len(usable) - len(asked)
    return Placements(
        originals=asked,
        by_position=_by_condition(loaded, asked, conditions),
        left_out=dict(left_out.most_common()),
        references=_by_name(shortcut._references, asked),
        alternatives=_by_name(shortcut._alternatives, asked),
    )


def _affordable_questions(
    loaded: LoadedShortcut, example: Example, conditions: Sequence[str], max_calls: int
) -> int:
    """Return how many questions like this one fit in `max_calls`. Stop if none does."""
    references = loaded.shortcut._references(example)
    alternatives = loaded.shortcut._alternatives(example)
    calls_each = 1 + len(conditions) + len(references) + len(alternatives)  # The 1 is for the original.
    if max_calls < calls_each:
        raise DebiasQAError(f"`max_calls` is {max_calls}, and one question takes {calls_each}.")
    return max_calls // calls_each


def _reach(loaded: LoadedShortcut, example: Example) -> tuple[str, ...] | str:
    """Return the conditions that a question can take, or a string that says why it can take none."""
    if not example.answers:
        return "unanswerable"
    known = loaded.shortcut._reach(example)
    if known is not None:
        return known
    if not example.spans:
        return "answer's place unknown"
    variants = loaded.variants(example)
    return variants if isinstance(variants, str) else tuple(variants)


def _common_conditions(reach: Sequence[tuple[str, ...]]) -> list[str]:
    """Return the conditions that enough questions can take, ordered as in the question that takes most."""
    counts = Counter(key for keys in sorted(reach, key=len, reverse=True) for key in keys)
    return [key for key, count in counts.items() if count > _MIN_REACH * (len(reach) - 1)]


def _by_condition(
    loaded: LoadedShortcut, examples: Sequence[Example], conditions: Sequence[str]
) -> dict[str, list[Example | None]]:
    """Return the questions under each condition that any can take, with the condition in their ids."""
    columns: dict[str, list[Example | None]] = {condition: [] for condition in conditions}
    for example in examples:
        variants = loaded.variants(example)
        if not isinstance(variants, str):
            for condition, column in columns.items():
                column.append(variants.get(condition))

    # If all passages or lists have one length, the last place repeats a numbered one.
    if LAST in columns and any(column == columns[LAST] for key, column in columns.items() if key != LAST):
        del columns[LAST]

    labelled = {}
    for condition, column in columns.items():
        if any(column):
            labelled[condition] = [_with_condition_in_id(variant, condition) for variant in column]
    return labelled


def _with_condition_in_id(variant: Example | None, condition: str) -> Example | None:
    return None if variant is None else replace(variant, id=f"{variant.id}@{condition}")


def _by_name(
    change: Callable[[Example], Mapping[str, Example]], examples: Sequence[Example]
) -> dict[str, list[Example]]:
    """Change every question, and gather the results under the names that `change` gives them."""
    rows = [change(example) for example in examples]
    return {name: [row[name] for row in rows] for name in rows[0]}
