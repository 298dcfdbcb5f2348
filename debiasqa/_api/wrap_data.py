"""Windows as a torch data set, for a training loop that is the user's own."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from debiasqa._data.sampling import fingerprint
from debiasqa._util.errors import DebiasQAError
from debiasqa._windows.batching import collate
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows

_MOST_ROWS = 2**31
_SETS: WeakValueDictionary[int, WindowSet] = WeakValueDictionary()
"""Every set that exists in this process, by its key."""


class WindowSet(Dataset[dict[str, Any]]):
    """Windows as a torch data set.

    An item's "window" is one number that holds both this set's key and the row, so that any collator and
    model find the right set. A Trainer would drop a second field, since the model takes no argument for it.
    """

    def __init__(self, windows: Windows, *, held_out: bool = False) -> None:
        self.windows = windows
        self.held_out = held_out
        # A Trainer gathers held-out windows from all processes, which must therefore agree on the key.
        number = _content_hash(windows) if held_out else uuid.uuid4().int
        self.key = number % _MOST_ROWS
        self._register()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore and register a copy, such as the one in a data loader's process."""
        self.windows, self.held_out, self.key = state["windows"], state["held_out"], state["key"]
        self._register()

    def _register(self) -> None:
        """Make the set findable by its key. A later set with the same key keeps the first one alive."""
        self._first = _SETS.setdefault(self.key, self)

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Return a window's number, and its token ids for samplers that group by length."""
        row = range(len(self))[index]  # This takes a negative index, and refuses one that is too large.
        ids = collate(self.windows, np.array([row])).input_ids[0].tolist()
        return {"window": self.key * _MOST_ROWS + row, "input_ids": ids}

    def collate(self, items: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Turn items of any one set into the arguments of the wrapped model."""
        numbers = [int(item["window"]) for item in items]
        window_set, rows = locate(numbers)
        arrays = collate(window_set.windows, rows)._asdict()
        del arrays["source"]  # It is no array. The model finds it again by "window".
        arrays["window"] = numbers
        return {name: torch.as_tensor(array) for name, array in arrays.items()}


def locate(numbers: Sequence[int]) -> tuple[WindowSet, Ints]:
    """Find the set that these windows belong to, and their rows in it."""
    keys, rows = np.divmod(numbers, _MOST_ROWS)
    if (keys != keys[0]).any() or keys[0] not in _SETS:
        raise DebiasQAError("A batch must come from the data set of one `wrap`, which must still exist.")
    return _SETS[keys[0]], rows


def _content_hash(windows: Windows) -> int:
    content = fingerprint(windows.examples).encode() + bytes(windows.tokens["id"]) + bytes(windows.lengths)
    return int(hashlib.sha256(content).hexdigest(), 16)
