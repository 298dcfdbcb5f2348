"""Cutting examples into the overlapping windows that a model reads."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from debiasqa._data.example import Example
from debiasqa._data.sampling import fingerprint
from debiasqa._store.settings import Settings
from debiasqa._util.errors import BadInput, DebiasQAError, clipped
from debiasqa._windows.cache import Columns, cached
from debiasqa._windows.tokens import COLUMNS, END, START, Ints, Tokens

_log = logging.getLogger("debiasqa")

_LAYOUT = 3
"""Part of the cache key. Raise it whenever the same input would give other tables."""
_WORTH_CACHING = 1000
"""The windows of fewer examples than this are not kept on disk."""
_CHUNK = 1024
"""How many examples are tokenized at once."""

PADDING_ROW = 0
"""The row of the padding token in a table of tokens."""
TAIL_ROW = 1
"""The row at which the tail starts."""


class _Window(NamedTuple):
    """One row of the table of windows."""

    example: int
    """The index of its example."""
    head: int
    """The row in the table of tokens at which its head starts."""
    head_length: int
    passage: int
    """The row at which its slice of the passage starts."""
    passage_length: int
    first: int
    """The answer's first token, counted in the window. It is 0 unless the window holds the whole answer."""
    last: int
    """The answer's last token, or 0 likewise."""
    cut: bool
    """Whether the question was shortened."""


@dataclass(frozen=True)
class WindowShape:
    """The sizes of windows, questions and answers, all in tokens."""

    max_length: int
    advance: int
    """How far each window starts after the one before."""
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
    """The windows of some examples, in their order, as references into one table of tokens.

    Both tables are stored by column. `tokens` has the `COLUMNS`, and `rows` has the fields of `_Window`.
    """

    examples: Sequence[Example]
    tokens: Columns
    rows: Columns
    tail_length: int

    def __len__(self) -> int:
        return len(self.rows["example"])

    @property
    def lengths(self) -> Ints:
        """Return each window's length in tokens."""
        lengths: Ints = self.rows["head_length"] + self.rows["passage_length"] + self.tail_length
        return lengths

    @property
    def questions_cut(self) -> int:
        """Count the questions that were shortened."""
        return len(np.unique(self.rows["example"][self.rows["cut"] == 1]))

    def by_example(self) -> list[range]:
        """Return the indices of each example's windows."""
        edges = np.searchsorted(self.rows["example"], np.arange(len(self.examples) + 1)).tolist()
        return [range(low, high) for low, high in pairwise(edges)]

    def token_rows(self, windows: Ints, places: Ints) -> Ints:
        """Return the rows of `tokens` for `places`, [windows, n], which must lie in the windows' passages."""
        shifts = self.rows["passage"][windows] - self.rows["head_length"][windows]
        rows: Ints = shifts[:, None] + places
        return rows

    def for_training(self) -> tuple[Windows, list[str]]:
        """Leave out the questions whose answer fits no window. Return the other windows, and those ids."""
        example_numbers = self.rows["example"]
        # A question is usable if it has no answer, or if some window holds its answer.
        usable = np.array([not example.spans for example in self.examples])
        usable[example_numbers[self.rows["last"] > 0]] = True
        left_out = [self.examples[number].id for number in np.flatnonzero(~usable).tolist()]
        return self.only(usable[example_numbers]), left_out

    def with_few_empty(self, most: int, rng: np.random.Generator) -> Windows:
        """Keep `most` of each question's windows that lack the answer, at random, and one window at least."""
        kept = self.rows["last"] > 0
        for rows in self.by_example():
            empty = [row for row in rows if not kept[row]]
            count = max(most, 1) if len(empty) == len(rows) else most
            chosen = rng.permutation(empty)[:count]
            kept[chosen.astype(int)] = True
        return self.only(kept)

    def only(self, rows: NDArray[Any]) -> Windows:
        """Return the windows that a mask or an array of indices selects."""
        return replace(self, rows={name: column[rows] for name, column in self.rows.items()})


def joined(parts: Sequence[Windows]) -> Windows:
    """Put several sets of windows, which one tokenizer made, one after another."""
    examples: list[Example] = []
    token_count = 0
    shifted_rows = []
    for part in parts:
        shifts = {"example": len(examples), "head": token_count, "passage": token_count}
        shifted_rows.append({name: column + shifts.get(name, 0) for name, column in part.rows.items()})
        examples += part.examples
        token_count += len(part.tokens["id"])
    tokens = {name: np.concatenate([part.tokens[name] for part in parts]) for name in COLUMNS}
    rows = {name: np.concatenate([table[name] for table in shifted_rows]) for name in _Window._fields}
    return Windows(examples, tokens, rows, parts[0].tail_length)


@dataclass(frozen=True)
class Windower:
    """A tokenizer, with the shape of its windows."""

    tokens: Tokens
    shape: WindowShape
    overlap: int | None = None
    """If given, neighbouring windows share this many tokens, and the shape's `advance` plays no part."""

    def cut(self, examples: Sequence[Example], *, cache: bool = True, warn: bool = True) -> Windows:
        """Cut examples into windows. With `cache`, those of a large set are kept on disk for next time."""
        build = partial(_build, examples, self)
        if cache and len(examples) >= _WORTH_CACHING:
            key = _LAYOUT, self.tokens.fingerprint, astuple(self.shape), self.overlap, fingerprint(examples)
            token_table, window_table = cached(key, build)
        else:
            token_table, window_table = build()
        windows = Windows(examples, token_table, window_table, len(self.tokens.tail))
        if warn and (cut := windows.questions_cut):
            _log.warning("%d questions are longer than %d tokens and were cut.", cut, self.shape.max_question)
        return windows

    def check_questions(self, examples: Sequence[Example]) -> int:
        """Count the questions that `max_question` cuts. Without it, refuse one that does not fit."""
        limit = self.question_limit
        lengths = self.tokens.lengths([example.question.strip() for example in examples])
        too_long = [example for example, length in zip(examples, lengths, strict=True) if length > limit]
        if too_long and self.shape.max_question is None:
            raise _question_too_long(too_long[0], self)
        return len(too_long)

    @property
    def question_limit(self) -> int:
        """Return the most tokens of a question that are read."""
        if self.shape.max_question is not None:
            return self.shape.max_question
        room = self.shape.max_length - self.tokens.special_count
        # The pipeline, which alone gives an overlap, lets a question take all but one token.
        return room // 2 if self.overlap is None else room - 1


class _TokenTable:
    """A table of tokens that is being built, one run after another."""

    def __init__(self) -> None:
        self._runs: list[Ints] = []
        self._size = 0

    def add(self, run: Ints) -> int:
        """Append a run, and return the row at which it starts."""
        row = self._size
        self._runs.append(run)
        self._size += len(run)
        return row

    def columns(self) -> Columns:
        return {
            name: np.concatenate([run[:, number] for run in self._runs])
            for number, name in enumerate(COLUMNS)
        }


def _question_too_long(example: Example, windower: Windower) -> BadInput:
    """Return the error for a question that does not fit, in the names of the caller's own arguments."""
    if windower.overlap is None:
        window_argument, question_argument = "`max_length`", "`max_question`"
    else:
        window_argument, question_argument = "max_seq_len", "max_question_len"
    return BadInput(
        f"Question {clipped(example.id)} has more than the {windower.question_limit} tokens that fit beside "
        f"the passage in a window of {windower.shape.max_length}. Shorten it, raise {window_argument}, or "
        f"pass {question_argument} to read only its start."
    )


def _build(examples: Sequence[Example], windower: Windower) -> list[Columns]:
    """Tokenize the examples, and return the table of their tokens and the table of their windows."""
    tokens = windower.tokens
    table = _TokenTable()
    table.add(tokens.padding)  # At PADDING_ROW.
    table.add(tokens.tail)  # At TAIL_ROW.
    passages: dict[Hashable, tuple[int, Ints]] = {}  # Each distinct passage's first row, and its tokens.
    windows = []
    for begin in range(0, len(examples), _CHUNK):
        chunk = examples[begin : begin + _CHUNK]
        unseen = {
            _passage_key(example): example for example in chunk if _passage_key(example) not in passages
        }
        for key, run in zip(unseen, tokens.passages(list(unseen.values())), strict=True):
            passages[key] = table.add(run), run

        for number, (head, cut) in enumerate(tokens.heads(chunk, windower.question_limit), begin):
            example = examples[number]
            if cut and windower.shape.max_question is None:
                raise _question_too_long(example, windower)
            head_row = table.add(head)
            passage_row, passage = passages[_passage_key(example)]
            gold = _gold_tokens(example, passage)
            for start, stop in _slices(example, len(head), len(passage), windower):
                first, last = _label(gold, start, stop, len(head))
                window = _Window(
                    number, head_row, len(head), passage_row + start, stop - start, first, last, cut
                )
                windows.append(window)

    by_column = np.array(windows, dtype=np.int64).reshape(-1, len(_Window._fields)).T.copy()
    return [table.columns(), dict(zip(_Window._fields, by_column, strict=True))]


def _passage_key(example: Example) -> Hashable:
    return example.context, example.sentence_starts


def _slices(example: Example, head_length: int, length: int, windower: Windower) -> Iterator[tuple[int, int]]:
    """Yield where each window starts and stops in a passage of `length` tokens."""
    room = windower.shape.max_length - head_length - len(windower.tokens.tail)
    advance = windower.shape.advance if windower.overlap is None else room - windower.overlap
    if advance < 1 and length > room:
        raise BadInput(
            f"The question of item {example.id} leaves {room} tokens for the passage, and "
            f"windows overlap by {windower.overlap}. Lower doc_stride, or raise max_seq_len."
        )
    start = 0
    while start + room < length:
        yield start, start + room
        start += min(advance, room)
    yield start, length


def _gold_tokens(example: Example, passage: Ints) -> tuple[int, int] | None:
    """Return the first and last of the passage's tokens that the first answer touches, if there are any."""
    if not example.spans:
        return None
    answer_start, answer_end = example.spans[0]
    starts, ends = passage[:, START], passage[:, END]
    touching = np.flatnonzero((ends > answer_start) & (starts < answer_end) & (ends > starts))
    if not len(touching):
        return None
    return int(touching[0]), int(touching[-1])


def _label(gold: tuple[int, int] | None, start: int, stop: int, head_length: int) -> tuple[int, int]:
    """Count the gold tokens from the window's start. Return 0 and 0 unless the window holds them both."""
    if gold is None:
        return 0, 0
    first, last = gold
    if first < start or last >= stop:
        return 0, 0
    return first - start + head_length, last - start + head_length
