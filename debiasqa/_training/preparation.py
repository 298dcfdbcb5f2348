"""A teacher's logits for the training windows, and the `Preparation` that hands them to plugins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from debiasqa._data.sampling import fingerprint
from debiasqa._model.network import TorchNetwork
from debiasqa._model.prior import AnswerPrior
from debiasqa._plugins.context import PADDING_LOGIT, Context, Preparation, Teacher
from debiasqa._plugins.stack import PluginStack
from debiasqa._util.progress import progress
from debiasqa._windows.batching import Array, collate, prediction_batches
from debiasqa._windows.logits import TOKEN_BUDGET
from debiasqa._windows.windows import Windows

Tables = Mapping[str, Tensor]
"""A teacher's logits for each distinct epoch: all its windows end to end, as [tokens, 2].

The key is the number of the first epoch that has those windows.
"""


class _EpochTable(NamedTuple):
    """An epoch's windows, a teacher's table for them, and where each window starts in the table."""

    windows: Windows
    logits: Tensor
    starts: Tensor


def preparation(epochs: Sequence[Windows], teach: Callable[..., Tables]) -> Preparation:
    """Make what the hook `prepare` is given. `teach` gives the tables of a named teacher, or of a new one."""
    known: list[tuple[object, Teacher]] = []  # No dict, because a request can hold lists.

    def teacher(model: str | None, **settings: Any) -> Teacher:
        for request, found in known:
            if request == (model, settings):
                return found
        new = _teacher(epochs, teach(model, **settings))
        known.append(((model, settings), new))
        return new

    return Preparation(
        examples=tuple(epochs[0].examples),
        _probabilities=lambda shortcut: AnswerPrior(epochs[0]).probabilities(shortcut),
        _ranks=lambda shortcut: AnswerPrior(epochs[0]).ranks(shortcut),
        _teacher=teacher,
    )


def _teacher(epochs: Sequence[Windows], tables: Tables) -> Teacher:
    """Make the `Teacher` that a plugin sees, with its losses and its mistakes in the first epoch."""
    windows = epochs[0]
    labels = torch.from_numpy(np.stack([windows.rows["first"], windows.rows["last"]], axis=1))
    by_window = tables["0"].split(windows.lengths.tolist())
    losses: dict[str, list[float]] = defaultdict(list)
    mistakes = set()
    for number, logits, gold in zip(windows.rows["example"].tolist(), by_window, labels, strict=True):
        question = windows.examples[number].id
        losses[question].append(float(torch.nn.functional.cross_entropy(logits.T, gold)))
        if not logits.argmax(0).equal(gold):
            mistakes.add(question)
    return Teacher(
        losses={question: fmean(of_windows) for question, of_windows in losses.items()},
        mistakes=frozenset(mistakes),
        _logits=partial(_look_up, _by_epoch(epochs, tables)),
    )


def read_epochs(
    teacher: TorchNetwork,
    epochs: Sequence[Windows],
    stacks: Sequence[PluginStack] = (),
    null_threshold: float = 0.0,
) -> Tables:
    """Have a teacher read each distinct epoch, under its plugins if it has a stack."""
    numbers = sorted(set(_first_alike(epochs)))
    return {str(number): _read(teacher, epochs[number], stacks, null_threshold) for number in numbers}


def _first_alike(epochs: Sequence[Windows]) -> list[int]:
    """Return, for each epoch, the number of the first epoch that has the same windows."""
    keys = [
        (fingerprint(windows.examples), windows.rows["head"].tobytes(), windows.rows["passage"].tobytes())
        for windows in epochs
    ]
    return [keys.index(key) for key in keys]


def _read(
    teacher: TorchNetwork, windows: Windows, stacks: Sequence[PluginStack], null_threshold: float
) -> Tensor:
    """Have the teacher read one epoch, with each process taking a share, and return its table."""
    runtime, lengths = teacher.runtime, windows.lengths
    batches = prediction_batches(lengths, TOKEN_BUDGET[teacher.device], teacher.batch_limit)
    batches = batches[runtime.rank :: runtime.processes]
    own_share: dict[int, Array] = {}
    with progress("Asking the teacher" if runtime.is_main else None, sum(map(len, batches))) as advance:
        for rows in batches:
            [logits] = teacher.logits_over_views(stacks, collate(windows, rows))
            logits = np.maximum(logits, PADDING_LOGIT)  # A plugin may rule a token out with -inf.
            # Shift "no answer", so that it outscores the best span exactly where the teacher would say it.
            logits[..., 0] -= null_threshold / 2
            for row, padded in zip(rows.tolist(), logits, strict=True):
                own_share[row] = padded[:, : lengths[row]].T
            advance(len(rows), "")
    by_row = {row: logits for share in runtime.gather(own_share) for row, logits in share.items()}
    return torch.from_numpy(np.concatenate([by_row[row] for row in range(len(windows))]))


def _by_epoch(epochs: Sequence[Windows], tables: Tables) -> list[_EpochTable]:
    by_epoch = []
    for windows, first_alike in zip(epochs, _first_alike(epochs), strict=True):
        starts = torch.from_numpy(windows.lengths.cumsum() - windows.lengths)
        by_epoch.append(_EpochTable(windows, tables[str(first_alike)], starts))
    return by_epoch


def _look_up(by_epoch: Sequence[_EpochTable], ctx: Context) -> Tensor:
    """Return the teacher's logits for a training batch, as [batch, 2, tokens]."""
    for windows, table, starts in by_epoch:
        if ctx._source and ctx._source.windows is windows:
            # Padding reads on into the next window, or past the table's end, and is masked afterwards.
            index = starts[ctx._source.rows, None] + torch.arange(ctx.mask.shape[1])
            logits = table[index.clamp(max=len(table) - 1)].mT.to(ctx.mask.device, non_blocking=True)
            return logits.masked_fill(~ctx.mask[:, None], PADDING_LOGIT)
    raise RuntimeError("a teacher knows the training windows only")
