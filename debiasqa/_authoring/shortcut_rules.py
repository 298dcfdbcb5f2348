"""The checks of a shortcut. Each raises `Fault` with the remedy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from debiasqa._authoring.rules import Fault
from debiasqa._data.example import Example
from debiasqa._shortcuts.registry import LoadedShortcut


def scores(shortcut: LoadedShortcut, examples: Sequence[Example]) -> None:
    """Check that each sentence gets a number, which is the same each time and ignores the gold answer."""
    for example in examples:
        if shortcut.tiers(example) != shortcut.tiers(example):
            raise Fault("scores() differ between calls. Draw no random numbers.")
        if shortcut.tiers(example) != shortcut.tiers(replace(example, answers=(), spans=())):
            raise Fault("scores() use the gold answer. Use only the question and the passage.")
    if all(len(set(shortcut.tiers(example))) == 1 for example in examples):
        raise Fault("All sentences tie on every question of the demo, so the shortcut picks none.")


def variants(shortcut: LoadedShortcut, examples: Sequence[Example]) -> None:
    """Check that there are two conditions or more, the same each time, with their sentences in place."""
    variants_by_question = _variants(shortcut, examples)
    if variants_by_question != _variants(shortcut, examples):
        raise Fault("variants() differ between calls. Seed any generator with the example's id.")
    if not any(_texts_differ(question_variants) for question_variants in variants_by_question):
        raise Fault("No question of the demo gets two conditions that differ.")
    for question_variants in variants_by_question:
        for variant in question_variants.values():
            starts = list(variant.sentence_starts)
            if starts != sorted(set(starts)) or starts[:1] != [0] or starts[-1] >= len(variant.context):
                raise Fault("A variant's sentence_starts must rise from 0, and lie inside its passage.")


def _variants(shortcut: LoadedShortcut, examples: Sequence[Example]) -> list[Mapping[str, Example]]:
    """Return each question's variants by condition. For a question that has none, a shortcut says why."""
    returned = [shortcut.variants(example) for example in examples]
    return [variants for variants in returned if not isinstance(variants, str)]


def _texts_differ(variants: Mapping[str, Example]) -> bool:
    """Tell whether any two variants have another question or passage."""
    return len({(variant.question, variant.context) for variant in variants.values()}) > 1


SHORTCUT_RULES: Mapping[str, Callable[[LoadedShortcut, Sequence[Example]], None]] = {
    rule.__name__: rule for rule in (scores, variants)
}
