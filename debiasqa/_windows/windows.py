"""Cutting examples into the overlapping windows that a model reads."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from debiasqa._data.example import Example
from debiasqa._data.sampling import fingerprint
from debiasqa._store.settings import Settings
from debiasqa._util.errors import BadInput, DebiasQAError, clipped
from debiasqa._windows.cache import Columns, cached
from debiasqa._windows.tokens import COLUMNS, Ints, Tokens

_log = logging.getLogger("debiasqa")

_LAYOUT = 3
"""Part of the cache key. Raise it whenever the same input would give other tables."""
_WORTH_CACHING = 1000
_CHUNK = 1024
_WINDOW_COLUMNS = ("example", "head", "head_length", "passage", "passage_length", "first", "last", "cut")


@dataclass(frozen=True)
class WindowShape:
    """All in tokens."""

    max_length: int
    advance: int
    max_question: int | None
    """Where a question is cut. None reads it whole, and refuses one that does not fit."""
    max_answer: int

    @classmethod
    def of(cls, settings: Settings) -> WindowShape:
        return cls(settings.max_length, settings.advance, settings.max_question, settings.max_answer)

    def fitted(self, max_positions: int, special_count: int) -> WindowShape:
        """Shrink to what the model can read, and leave the passage at least half of the window."""
        length = min(self.max_length, max_positions)
        half = (length - special_count) // 2
        if half < 1:
            raise DebiasQAError(
                f"A window of {length} tokens holds no question and passage. Raise `max_length`."
            )
        if length < self.max_length:
            _log.warning(
                "Windows are %d tokens long, not %d: the model reads no more.", length, self.max_length
            )
        max_question = None if self.max_question is None else min(self.max_question, half)
        return replace(self, max_length=length, max_question=max_question)


@dataclass(frozen=True)
class Windows:
    """Windows as references into one table of tokens, in the order of their examples.

    Row 0 of `tokens` is padding, and the tail follows it. In `rows`, `head` and `passage` are rows of
    `tokens`; `first` and `last` are the gold tokens within the window, both 0 unless it holds the whole
    answer; and `cut` is 1 if the question was shortened.
    """

    examples: Sequence[Example]
    tokens: Columns
    rows: Columns
    tail_length: int

    def __len__(self) -> int:
        return len(self.rows["example"])

    @property
    def lengths(self) -> Ints:
        lengths: Ints = self.rows["head_length"] + self.rows["passage_length"] + self.tail_length
        return lengths

    @property
    def questions_cut(self) -> int:
        return len(np.unique(self.rows["example"][self.rows["cut"] == 1]))

    def by_example(self) -> list[range]:
        """Each example's windows."""
        edges = np.searchsorted(self.rows["example"], np.arange(len(self.examples) + 1)).tolist()
        return [range(low, high) for low, high in pairwise(edges)]

    def token_rows(self, windows: Ints, places: Ints) -> Ints:
        """The rows of `tokens` for `places` [windows, n] that lie in the windows' passages."""
        rows: Ints = (self.rows["passage"][windows] - self.rows["head_length"][windows])[:, None] + places
        return rows

    def for_training(self) -> tuple[Windows, list[str]]:
        """Leave out the questions whose answer fits no window, and give their ids."""
        usable = np.array([not example.spans for example in self.examples])
        usable[self.rows["example"][self.rows["last"] > 0]] = True
        return self.only(usable[self.rows["example"]]), [
            self.examples[i].id for i in np.flatnonzero(~usable).tolist()
        ]

    def with_few_empty(self, most: int, rng: np.random.Generator) -> Windows:
        """Keep `most` of each question's windows that lack the answer, at random, and one window at least."""
        kept = self.rows["last"] > 0
        for rows in self.by_example():
            empty = [row for row in rows if not kept[row]]
            kept[rng.permutation(empty)[: max(most, len(empty) == len(rows))].astype(int)] = True
        return self.only(kept)

    def only(self, rows: NDArray[Any]) -> Windows:
        return replace(self, rows={name: column[rows] for name, column in self.rows.items()})


def joined(parts: Sequence[Windows]) -> Windows:
    """The windows of one tokenizer, one part after another."""
    examples: list[Example] = []
    rows, size = [], 0
    for part in parts:
        shifts = {"example": len(examples), "head": size, "passage": size}
        rows.append({name: column + shifts.get(name, 0) for name, column in part.rows.items()})
        examples += part.examples
        size += len(part.tokens["id"])
    tokens = {name: np.concatenate([part.tokens[name] for part in parts]) for name in COLUMNS}
    table = {name: np.concatenate([columns[name] for columns in rows]) for name in _WINDOW_COLUMNS}
    return Windows(examples, tokens, table, parts[0].tail_length)


@dataclass(frozen=True)
class Windower:
    """A tokenizer, with the shape of its windows."""

    tokens: Tokens
    shape: WindowShape
    overlap: int | None = None
    """If given, neighbouring windows share this many tokens, and the shape's `advance` plays no part."""

    def cut(self, examples: Sequence[Example], *, cache: bool = True, warn: bool = True) -> Windows:
        build = partial(_build, examples, self.tokens, self.shape, self.overlap)
        if cache and len(examples) >= _WORTH_CACHING:
            key = _LAYOUT, self.tokens.fingerprint, astuple(self.shape), self.overlap, fingerprint(examples)
            build = partial(cached, key, build)
        token_table, rows = build()
        windows = Windows(examples, token_table, rows, len(self.tokens.tail))
        if warn and (cut := windows.questions_cut):
            _log.warning("%d questions are longer than %d tokens and were cut.", cut, self.shape.max_question)
        return windows

    def check_questions(self, examples: Sequence[Example]) -> int:
        """Count the questions that `max_question` cuts. Without it, refuse one that does not fit."""
        limit = _question_limit(self.tokens, self.shape, self.overlap)
        lengths = self.tokens.lengths([example.question.strip() for example in examples])
        long = [example for example, length in zip(examples, lengths, strict=True) if length > limit]
        if long and self.shape.max_question is None:
            raise _too_long(long[0], limit, self.shape, self.overlap)
        return len(long)


def _question_limit(tokens: Tokens, shape: WindowShape, overlap: int | None) -> int:
    """Return the most tokens of a question that are read."""
    if shape.max_question is not None:
        return shape.max_question
    room = shape.max_length - tokens.special_count
    # The pipeline, which alone gives an overlap, lets a question take all but one token.
    return room // 2 if overlap is None else room - 1


def _too_long(example: Example, limit: int, shape: WindowShape, overlap: int | None) -> BadInput:
    window, cut = (
        ("`max_length`", "`max_question`") if overlap is None else ("max_seq_len", "max_question_len")
    )
    return BadInput(
        f"Question {clipped(example.id)} has more than the {limit} tokens that fit beside the passage in a "
        f"window of {shape.max_length}. Shorten it, raise {window}, or pass {cut} to read only its start."
    )


def _build(
    examples: Sequence[Example], tokens: Tokens, shape: WindowShape, overlap: int | None
) -> list[Columns]:
    runs: list[Ints] = []
    size = 0

    def store(run: Ints) -> int:
        nonlocal size
        runs.append(run)
        size += len(run)
        return size - len(run)

    store(tokens.padding)
    store(tokens.tail)
    passages: dict[tuple[str, tuple[int, ...]], tuple[int, Ints]] = {}
    rows = []
    limit = _question_limit(tokens, shape, overlap)
    for begin in range(0, len(examples), _CHUNK):
        chunk = examples[begin : begin + _CHUNK]
        new = {key: e for e in chunk if (key := (e.context, e.sentence_starts)) not in passages}
        for key, run in zip(new, tokens.passages(list(new.values())), strict=True):
            passages[key] = store(run), run
        for index, (head, cut) in enumerate(tokens.heads(chunk, limit), begin):
            example, head_row = examples[index], store(head)
            if cut and shape.max_question is None:
                raise _too_long(example, limit, shape, overlap)
            passage_row, passage = passages[example.context, example.sentence_starts]
            gold = _gold_tokens(example, passage)
            room = shape.max_length - len(head) - len(tokens.tail)
            advance = shape.advance if overlap is None else room - overlap
            if advance < 1 and len(passage) > room:
                raise BadInput(
                    f"The question of item {example.id} leaves {room} tokens for the passage, and "
                    f"windows overlap by {overlap}. Lower doc_stride, or raise max_seq_len."
                )
            for start, stop in _slices(len(passage), room, advance):
                inside = gold is not None and start <= gold[0] and gold[1] < stop
                first, last = (token - start + len(head) for token in gold) if gold and inside else (0, 0)
                rows.append((index, head_row, len(head), passage_row + start, stop - start, first, last, cut))
    token_table = {name: np.concatenate([run[:, i] for run in runs]) for i, name in enumerate(COLUMNS)}
    window_table = np.array(rows, dtype=np.int64).reshape(-1, len(_WINDOW_COLUMNS))
    return [token_table, dict(zip(_WINDOW_COLUMNS, window_table.T.copy(), strict=True))]


def _slices(length: int, room: int, advance: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start + room < length:
        yield start, start + room
        start += min(advance, room)
    yield start, length


def _gold_tokens(example: Example, passage: Ints) -> tuple[int, int] | None:
    if not example.spans:
        return None
    answer_start, answer_end = example.spans[0]
    start, end = passage[:, 2], passage[:, 3]
    touching = np.flatnonzero((end > answer_start) & (start < answer_end) & (end > start))
    return (int(touching[0]), int(touching[-1])) if len(touching) else None
