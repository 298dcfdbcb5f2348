"""A passage with its sentences in another order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from debiasqa._data.example import Example
from debiasqa._shortcuts.rotation import seam


def rearranged(example: Example, order: Sequence[int]) -> Example:
    """Return the question on these sentences of its passage. The gold spans play no part, and are dropped.

    A rotation gets the same text as from `rotate`, so that the audit's rotations and these share their calls.
    """
    sentences = example.sentences
    if list(order) == list(range(len(sentences))):
        return example
    parts = [sentences[number] for number in order]

    # The new last sentence sheds its white space, which goes after the old last one.
    ending = parts[-1].rstrip() or parts[-1]
    gap = parts[-1][len(ending) :]
    parts[-1] = ending
    for place, number in enumerate(order[:-1]):
        if number == len(sentences) - 1:
            parts[place] += seam(parts[place], parts[place + 1], gap)

    starts = tuple(accumulate(map(len, parts[:-1]), initial=0))
    return replace(example, context="".join(parts), sentence_starts=starts, spans=())
