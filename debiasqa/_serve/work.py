"""Bounding the work that one request can ask of an extractive model.

A short body can ask for much: windows that overlap almost wholly, or a thousand long answers from each.
A passage has at most one token for each byte, so a refusal can come before any passage is tokenized.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from debiasqa._data.limits import QUESTION_CHARACTERS
from debiasqa._util.errors import TooLarge
from debiasqa._windows.windows import Windower

_MOST_TIMES_OWN = 4
"""A request's own windows may cost this many times as much as the model's."""
_LEAST_COST = 64
"""A window costs as much as this many tokens, however short it is."""
_MOST_SPANS = 1_000_000
"""The limit on windows × top_k × max_answer_len, which decides the time and the memory of decoding."""


def check_work(pairs: Sequence[tuple[str, str]], asked: Windower, own: Windower, top_k: int) -> None:
    """Refuse (question, passage) pairs that could take too long in the `asked` windows."""
    # A list of documents repeats its question, which is tokenized once. A longer one is refused later.
    questions = list({question for question, _ in pairs})
    lengths = own.tokens.lengths([question[:QUESTION_CHARACTERS] for question in questions])
    length_of = dict(zip(questions, lengths, strict=True))
    sizes = [(length_of[question], len(passage.encode(errors="replace"))) for question, passage in pairs]
    windows = sum(_most_windows(asked, question, passage) for question, passage in sizes)
    own_windows = sum(_most_windows(own, question, passage) for question, passage in sizes)
    if windows * _cost(asked) > _MOST_TIMES_OWN * own_windows * _cost(own):
        raise TooLarge(
            f"These windows could take over {_MOST_TIMES_OWN} times as long to read as the model's own. "
            "Lower doc_stride, or raise max_seq_len."
        )
    max_answer = min(asked.shape.max_answer, asked.shape.max_length)
    if windows * top_k * max_answer > _MOST_SPANS:
        raise TooLarge(
            f"Up to {windows:,} windows × top_k {top_k:,} × max_answer_len {max_answer:,} is over the limit "
            f"of {_MOST_SPANS:,}. Lower one of them, or send less text."
        )


def _cost(windower: Windower) -> int:
    """Return the cost of reading one window, in tokens."""
    return max(windower.shape.max_length, _LEAST_COST)


def _most_windows(windower: Windower, question_tokens: int, passage_bytes: int) -> int:
    """Return the number of windows that a passage needs if each of its bytes is a token."""
    shape = windower.shape
    question_tokens = min(question_tokens, shape.max_question or question_tokens)
    room = max(1, shape.max_length - windower.tokens.special_count - question_tokens)
    advance = min(shape.advance, room) if windower.overlap is None else room - windower.overlap
    return 1 + math.ceil(max(0, passage_bytes - room) / max(1, advance))
