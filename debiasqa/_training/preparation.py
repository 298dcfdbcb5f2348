"""A teacher's logits for the training windows, and the `Preparation` that hands them to plugins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from statistics import fmean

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
"""By the first epoch that has these windows: their logits end to end, as [tokens, 2]."""


def preparation(epochs: Sequence[Windows], teach: Callable[..., Tables]) -> Preparation:
    """`teach` gives the tables of a named teacher, or of a new one with some settings."""
    return Preparation(
        examples=tuple(epochs[0].examples),
        _probabilities=lambda shortcut: AnswerPrior(epochs[0]).probabilities(shortcut),
        _ranks=lambda shortcut: AnswerPrior(epochs[0]).ranks(shortcut),
        _teacher=cache(lambda model, **settings: _teacher(epochs, teach(model, **settings))),
    )


def _teacher(epochs: Sequence[Windows], tables: Tables) -> Teacher:
    windows, losses, mistakes = epochs[0], defaultdict(list), set()
    labels = torch.from_numpy(np.stack([windows.rows["first"], windows.rows["last"]], axis=1))
    each = tables["0"].split(windows.lengths.tolist())
    for number, logits, gold in zip(windows.rows["example"].tolist(), each, labels, strict=True):
        id_ = windows.examples[number].id
        losses[id_].append(float(torch.nn.functional.cross_entropy(logits.T, gold)))
        if not logits.argmax(0).equal(gold):
            mistakes.add(id_)
    return Teacher(
        losses={id_: fmean(some) for id_, some in losses.items()},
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
    keys = [
        (fingerprint(windows.examples), windows.rows["head"].tobytes(), windows.rows["passage"].tobytes())
        for windows in epochs
    ]
    return list(map(keys.index, keys))


def _read(
    teacher: TorchNetwork, windows: Windows, stacks: Sequence[PluginStack], null_threshold: float
) -> Tensor:
    runtime, lengths = teacher.runtime, windows.lengths
    batches = prediction_batches(lengths, TOKEN_BUDGET[teacher.device], teacher.batch_limit)
    batches = batches[runtime.rank :: runtime.processes]
    mine: dict[int, Array] = {}
    with progress("Asking the teacher" if runtime.is_main else None, sum(map(len, batches))) as advance:
        for rows in batches:
            [logits] = teacher.logits_over_views(stacks, collate(windows, rows))
            logits = np.maximum(logits, PADDING_LOGIT)  # A plugin may rule a token out with -inf.
            # "No answer" then outscores the best span exactly where the teacher would say it.
            logits[..., 0] -= null_threshold / 2
            mine |= {
                row: window[:, : lengths[row]].T for row, window in zip(rows.tolist(), logits, strict=True)
            }
            advance(len(rows), "")
    by_row = {row: logits for share in runtime.gather(mine) for row, logits in share.items()}
    return torch.from_numpy(np.concatenate([by_row[row] for row in range(len(windows))]))


def _by_epoch(epochs: Sequence[Windows], tables: Tables) -> list[tuple[Windows, Tensor, Tensor]]:
    """Each epoch's windows, their table, and where each starts in it."""
    return [
        (windows, tables[str(alike)], torch.from_numpy(windows.lengths.cumsum() - windows.lengths))
        for windows, alike in zip(epochs, _first_alike(epochs), strict=True)
    ]


def _look_up(by_epoch: Sequence[tuple[Windows, Tensor, Tensor]], ctx: Context) -> Tensor:
    for windows, table, starts in by_epoch:
        if ctx._source and ctx._source.windows is windows:
            index = starts[ctx._source.rows, None] + torch.arange(ctx.mask.shape[1])
            logits = table[index.clamp(max=len(table) - 1)].mT.to(ctx.mask.device, non_blocking=True)
            return logits.masked_fill(~ctx.mask[:, None], PADDING_LOGIT)
    raise RuntimeError("a teacher knows the training windows only")
