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
from debiasqa._windows.batching import Batch, collate
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows

_ROWS = 2**31
_SETS: WeakValueDictionary[int, WindowSet] = WeakValueDictionary()


class WindowSet(Dataset[dict[str, Any]]):
    """An item's "window" is its row plus this set's key, so any collator and model find the right set.

    It has to be one number, because a Trainer drops whatever the model takes no argument for.
    """

    def __init__(self, windows: Windows, *, held_out: bool = False) -> None:
        key = uuid.uuid4().int
        if held_out:  # A Trainer gathers its windows from all processes, which must agree on the key.
            content = fingerprint(windows.examples).encode(), windows.tokens["id"], windows.lengths
            key = int(hashlib.sha256(b"".join(map(bytes, content))).hexdigest(), 16)
        self.__setstate__({"windows": windows, "held_out": held_out, "key": key % _ROWS})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also how it arrives in a data loader's process."""
        self.windows, self.held_out, self.key = state["windows"], state["held_out"], state["key"]
        _SETS[self.key] = self._first = _SETS.get(self.key, self)  # A copy keeps the first one alive.

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """The ids are there for samplers that group by length."""
        row = range(len(self))[index]
        ids = collate(self.windows, np.array([row])).input_ids[0].tolist()
        return {"window": self.key * _ROWS + row, "input_ids": ids}

    def collate(self, items: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        numbers = [int(item["window"]) for item in items]
        owner, rows = located(numbers)
        arrays = dict(zip(Batch._fields[:-1], collate(owner.windows, rows), strict=False)) | {
            "window": numbers
        }
        return {name: torch.as_tensor(array) for name, array in arrays.items()}


def located(numbers: Sequence[int]) -> tuple[WindowSet, Ints]:
    """The set that these windows belong to, and their rows in it."""
    keys, rows = np.divmod(numbers, _ROWS)
    if (keys != keys[0]).any() or keys[0] not in _SETS:
        raise DebiasQAError("A batch must come from the data set of one `wrap`, which must still exist.")
    return _SETS[keys[0]], rows
