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
_UNASSIGNED = "\U0010fffd"
"""A character that no vocabulary has."""


class Tokens:
    """Lays out a window as head (special tokens and the question), a slice of the passage, and tail.

    Each passage is therefore tokenized once, however many questions and windows use it.
    """

    def __init__(self, tokenizer: Tokenizer, padding_id: int) -> None:
        self._backend = Tokenizer.from_str(tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self.fingerprint = hashlib.sha256(self._backend.to_str().encode()).hexdigest()

        pair = self._backend.encode("a", "a")
        question, passage = ([i for i, side in enumerate(pair.sequence_ids) if side == s] for s in (0, 1))
        layout = _run(pair.ids, pair.type_ids)
        self._opening, self._middle = layout[: question[0]], layout[question[-1] + 1 : passage[0]]
        self._question_type, self._passage_type = pair.type_ids[question[0]], pair.type_ids[passage[0]]
        self.tail = layout[passage[-1] + 1 :]
        self.padding = _run([padding_id], 0)
        self.special_count = len(self._opening) + len(self._middle) + len(self.tail)
        # The post-processor has shown the layout, and would now only trim offsets. A byte-level one trims a
        # character for a space that the pre-tokenizer made up, so `_trimmed` does that job.
        self._backend.post_processor = None
        # Text such as "</s>" is read as its characters. A unigram vocabulary still finds the token there.
        self._backend.encode_special_tokens = True
        self._special = [
            id_ for id_, token in self._backend.get_added_tokens_decoder().items() if token.special
        ]
        self._unknown = next((token.id for token in self._backend.model.tokenize(_UNASSIGNED)), padding_id)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled tokenizer forgets this setting."""
        vars(self).update(state)
        self._backend.encode_special_tokens = True

    @classmethod
    def of(cls, tokenizer: Any) -> Tokens:
        """From one of transformers' tokenizers."""
        return cls(tokenizer.backend_tokenizer, tokenizer.pad_token_id or 0)

    def heads(self, examples: Sequence[Example], limit: int) -> list[tuple[Ints, bool]]:
        """Each question's head, and whether the question was cut to `limit` tokens."""
        return [
            (
                np.concatenate(
                    [self._opening, self._text_run(encoding.ids[:limit], self._question_type), self._middle]
                ),
                len(encoding) > limit,
            )
            for encoding in self._encode([example.question.strip() for example in examples])
        ]

    def passages(self, examples: Sequence[Example]) -> list[Ints]:
        runs = []
        for example, encoding in zip(examples, self._encode([e.context for e in examples]), strict=True):
            run = self._text_run(encoding.ids, self._passage_type)
            run[:, 2:4] = _trimmed(example.context, encoding.offsets)
            run[:, 4] = np.searchsorted(example.sentence_starts, run[:, 2], side="right") - 1
            run[:, 5] = encoding.word_ids
            runs.append(run)
        return runs

    def lengths(self, texts: list[str]) -> list[int]:
        return list(map(len, self._encode(texts)))

    def _text_run(self, ids: Sequence[int], type_: int) -> Ints:
        run = _run(ids, type_)
        run[np.isin(run[:, 0], self._special), 0] = self._unknown
        return run

    def _encode(self, texts: list[str]) -> Any:
        # The tokenizer refuses a lone surrogate. A "?" in its place keeps every offset.
        valid = [text.encode(errors="replace").decode() for text in texts]
        return self._backend.encode_batch(valid, add_special_tokens=False)


def _run(ids: Sequence[int], types: Sequence[int] | int) -> Ints:
    run = np.full((len(ids), len(COLUMNS)), -1, dtype=np.int32)
    run[:, 0], run[:, 1] = ids, types
    return run


def _trimmed(text: str, offsets: list[tuple[int, int]]) -> Ints:
    """Offsets without the white space that some tokenizers take in. A blank token ends up empty."""
    start, end = np.array(offsets, dtype=np.int32).reshape(-1, 2).T
    characters = np.frombuffer(text.encode("utf-32-le", errors="replace"), dtype="<U1")
    solid = np.flatnonzero(~np.strings.isspace(characters))
    start = np.append(solid, len(text))[np.searchsorted(solid, start)]
    end = np.append(0, solid + 1)[np.searchsorted(solid, end)]
    return np.stack([start, np.maximum(start, end)], axis=1)
