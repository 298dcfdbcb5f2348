"""Cutting a passage into the pieces that the report marks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_LONG = 1500
"""The length past which a stretch of unmarked text is shortened."""
_MARGIN = 300
"""How many characters are kept at each end of such a stretch."""


class Piece(NamedTuple):
    """A stretch of a passage that is marked in one way."""

    text: str
    gold: bool = False
    predicted: bool = False
    skipped: int = 0
    """How many characters are left out at this point. Such a piece has no text."""


def pieces(context: str, gold: Sequence[int], predicted: Sequence[int] | None) -> list[Piece]:
    """Split the passage at the ends of both spans, which may overlap, and shorten long plain stretches."""
    cuts = {0, len(context), *gold}
    if predicted is not None:
        cuts.update(predicted)
    result = []
    for start, end in pairwise(sorted(cuts)):
        text = context[start:end]
        piece = Piece(text, _holds(gold, start), _holds(predicted, start))
        if piece.gold or piece.predicted or len(text) <= _LONG:
            result.append(piece)
        else:
            result += [
                Piece(text[:_MARGIN]),
                Piece("", skipped=len(text) - 2 * _MARGIN),
                Piece(text[-_MARGIN:]),
            ]
    return result


def _holds(span: Sequence[int] | None, offset: int) -> bool:
    return span is not None and span[0] <= offset < span[1]
