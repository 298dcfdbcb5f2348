"""Turning questions and passages into runs of tokens."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from debiasqa._data.example import Example

Ints = NDArray[np.integer[Any]]

COLUMNS = ("id", "type", "start", "end", "sentence", "word")
"""The columns of a run of tokens. The last four place a token in its passage, and are -1 outside one."""
ID, TYPE, START, END, SENTENCE, WORD = range(len(COLUMNS))
_UNASSIGNED = "\U0010fffd"
"""A character that no vocabulary has."""


class Tokens:
    """A tokenizer that makes the three parts of a window apart: its head, its passage and its tail.

    The head is the question with the special tokens round it, and the tail is the closing special tokens.
    Each passage is therefore tokenized once, however many questions and windows use it. Each part is a run
    of tokens: an array with a row for each token, and the `COLUMNS`.
    """

    def __init__(self, tokenizer: Tokenizer, padding_id: int) -> None:
        self._backend = Tokenizer.from_str(tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self.fingerprint = hashlib.sha256(self._backend.to_str().encode()).hexdigest()

        # A sample pair shows which special tokens stand before, between and after the two texts.
        pair = self._backend.encode("a", "a")
        question = [place for place, side in enumerate(pair.sequence_ids) if side == 0]
        passage = [place for place, side in enumerate(pair.sequence_ids) if side == 1]
        layout = _make_run(pair.ids, pair.type_ids)
        self._opening = layout[: question[0]]
        self._middle = layout[question[-1] + 1 : passage[0]]
        self.tail = layout[passage[-1] + 1 :]
        self._question_type = pair.type_ids[question[0]]
        self._passage_type = pair.type_ids[passage[0]]
        self.padding = _make_run([padding_id], 0)
        self.special_count = len(self._opening) + len(self._middle) + len(self.tail)

        # The post-processor has shown the layout, and from here on would only trim offsets. A byte-level one
        # trims a character for a space that the pre-tokenizer made up, so `_trimmed` does that job.
        self._backend.post_processor = None
        # Text such as "</s>" is read as its characters. A unigram vocabulary still finds the token there.
        self._backend.encode_special_tokens = True
        added = self._backend.get_added_tokens_decoder()
        self._special_ids = [id_ for id_, token in added.items() if token.special]
        unknown = self._backend.model.tokenize(_UNASSIGNED)
        self._unknown_id = unknown[0].id if unknown else padding_id

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickled copy, with the one setting that its tokenizer forgets."""
        vars(self).update(state)
        self._backend.encode_special_tokens = True

    @classmethod
    def of(cls, tokenizer: Any) -> Tokens:
        """Make one from a tokenizer of transformers."""
        return cls(tokenizer.backend_tokenizer, tokenizer.pad_token_id or 0)

    def heads(self, examples: Sequence[Example], limit: int) -> list[tuple[Ints, bool]]:
        """Return each question's head, and whether the question was cut to `limit` tokens."""
        # A list of documents repeats its question, which is tokenized once.
        questions = list({example.question.strip() for example in examples})
        heads = {}
        for question, encoding in zip(questions, self._encode(questions), strict=True):
            run = self._text_run(encoding.ids[:limit], self._question_type)
            heads[question] = (np.concatenate([self._opening, run, self._middle]), len(encoding) > limit)
        return [heads[example.question.strip()] for example in examples]

    def passages(self, examples: Sequence[Example]) -> list[Ints]:
        """Return each passage's tokens, with their offsets, sentences and words."""
        encodings = self._encode([example.context for example in examples])
        runs = []
        for example, encoding in zip(examples, encodings, strict=True):
            run = self._text_run(encoding.ids, self._passage_type)
            run[:, START], run[:, END] = _trimmed(example.context, encoding.offsets)
            run[:, SENTENCE] = np.searchsorted(example.sentence_starts, run[:, START], side="right") - 1
            run[:, WORD] = encoding.word_ids
            runs.append(run)
        return runs

    def lengths(self, texts: list[str]) -> list[int]:
        """Count the tokens of each text."""
        return [len(encoding) for encoding in self._encode(texts)]

    def _text_run(self, ids: Sequence[int], type_: int) -> Ints:
        """Make a run of a user's text, in which any special token is read as an unknown one."""
        run = _make_run(ids, type_)
        is_special = np.isin(run[:, ID], self._special_ids)
        run[is_special, ID] = self._unknown_id
        return run

    def _encode(self, texts: list[str]) -> Any:
        # The tokenizer refuses a lone surrogate. A "?" in its place keeps every offset.
        valid = [text.encode(errors="replace").decode() for text in texts]
        return self._backend.encode_batch(valid, add_special_tokens=False)


def _make_run(ids: Sequence[int], types: Sequence[int] | int) -> Ints:
    """Make a run of tokens that have no place in a passage yet."""
    run = np.full((len(ids), len(COLUMNS)), -1, dtype=np.int32)
    run[:, ID] = ids
    run[:, TYPE] = types
    return run


def _trimmed(text: str, offsets: list[tuple[int, int]]) -> tuple[Ints, Ints]:
    """Return the tokens' starts and ends, without the white space that some tokenizers take in.

    A blank token ends up empty.
    """
    starts, ends = np.array(offsets, dtype=np.int32).reshape(-1, 2).T
    characters = np.frombuffer(text.encode("utf-32-le", errors="replace"), dtype="<U1")
    visible = np.flatnonzero(~np.strings.isspace(characters))
    # Move each start forward to the next visible character, and each end back to just after the last one.
    starts = np.append(visible, len(text))[np.searchsorted(visible, starts)]
    ends = np.append(0, visible + 1)[np.searchsorted(visible, ends)]
    return starts, np.maximum(starts, ends)
