"""The checks of a shortcut. Each raises `Fault` with the remedy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from debiasqa._authoring.rules import Fault
from debiasqa._data.example import Example
from debiasqa._shortcuts.registry import LoadedShortcut


def scores(shortcut: LoadedShortcut, examples: Sequence[Example]) -> None:
    """One number for each sentence, the same each time, and not from the gold answer."""
    for example in examples:
        if shortcut.tiers(example) != shortcut.tiers(example):
            raise Fault("scores() differ between calls. Draw no random numbers.")
        if shortcut.tiers(example) != shortcut.tiers(replace(example, answers=(), spans=())):
            raise Fault("scores() use the gold answer. Use only the question and the passage.")
    if all(len(set(shortcut.tiers(example))) == 1 for example in examples):
        raise Fault("All sentences tie on every question of the demo, so the shortcut picks none.")


def variants(shortcut: LoadedShortcut, examples: Sequence[Example]) -> None:
    """Two conditions or more, the same each time, with their sentences and answers in place."""
    made = [some for example in examples if not isinstance(some := shortcut.variants(example), str)]
    if made != [some for example in examples if not isinstance(some := shortcut.variants(example), str)]:
        raise Fault("variants() differ between calls. Seed any generator with the example's id.")
    if not any(len({(e.question, e.context) for e in some.values()}) > 1 for some in made):
        raise Fault("No question of the demo gets two conditions that differ.")
    for example in (example for some in made for example in some.values()):
        starts = list(example.sentence_starts)
        if starts != sorted(set(starts)) or starts[:1] != [0] or starts[-1] >= len(example.context):
            raise Fault("A variant's sentence_starts must rise from 0, and lie inside its passage.")


SHORTCUT_RULES: Mapping[str, Callable[[LoadedShortcut, Sequence[Example]], None]] = {
    rule.__name__: rule for rule in (scores, variants)
}
