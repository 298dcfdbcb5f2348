"""Starting a passage at another sentence, which moves its answer and keeps its content."""

from __future__ import annotations

import random
import unicodedata
from dataclasses import replace

from debiasqa._data.example import Example


def openings(example: Example) -> list[int]:
    """List the sentences, counted from 0, at which the passage can start without splitting a gold answer."""
    return [
        index
        for index, cut in enumerate(example.sentence_starts)
        if not any(start < cut < end for start, end in example.spans)
    ]


def rotate(example: Example, first: int) -> Example:
    """Start the passage at sentence `first`, one of its `openings`, and wrap round.

    Spans and sentence starts move with their text. Only the white space at the cut and the seam changes.
    """
    starts = example.sentence_starts
    if not 0 <= first < len(starts) or any(start < starts[first] < end for start, end in example.spans):
        raise ValueError(f"The passage of question {example.id} cannot start at sentence {first}.")
    if first == 0:
        return example
    cut = starts[first]
    # The old opening now ends the passage, so it sheds the white space that no answer or sentence needs.
    answer_ends = [end for start, end in example.spans if start < cut]
    kept = max(len(example.context[:cut].rstrip()), starts[first - 1] + 1, *answer_ends)
    head = example.context[:kept]
    gap = example.context[kept:cut]
    tail = example.context[cut:]
    tail += seam(tail, head, gap)

    def shift(offset: int) -> int:
        return len(tail) if offset < cut else -cut

    return replace(
        example,
        context=tail + head,
        sentence_starts=tuple(sorted(start + shift(start) for start in starts)),
        spans=tuple((start + shift(start), end + shift(start)) for start, end in example.spans),
    )


def random_rotation(example: Example, rng: random.Random) -> Example:
    """Start the passage at a random sentence, its first included, and wrap round. No answer is split.

    Args:
        example: The question and its passage.
        rng: The generator that picks the sentence.

    Returns:
        The question on the rotated passage. Its spans and sentence starts have moved with their text.

    Example:
        ```python
        import random

        from debiasqa import Example, random_rotation

        example = Example("q1", "When?", "It seats 40. It opened in 1969.", (0, 13), ("1969",), ((26, 30),))
        rotated = random_rotation(example, random.Random(0))
        start, end = rotated.spans[0]
        assert rotated.context[start:end] == "1969"
        ```
    """
    return rotate(example, rng.choice(openings(example)))


def seam(before: str, after: str, gap: str) -> str:
    """Choose what goes between the old end and the old start. `gap` is what stood at the cut."""
    if not before or before[-1].isspace() or after[0].isspace():
        return ""
    if gap:
        return gap
    return "" if _is_wide_punctuation(before[-1]) else " "


def _is_wide_punctuation(character: str) -> bool:
    """Tell marks such as 。and ！, after which Chinese and Japanese set no space."""
    return unicodedata.category(character)[0] == "P" and unicodedata.east_asian_width(character) in ("F", "W")
