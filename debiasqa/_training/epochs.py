"""Cutting the training questions into each epoch's windows."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from debiasqa._data.example import Example
from debiasqa._plugins.stack import PluginStack
from debiasqa._store.settings import RunSettings
from debiasqa._util.errors import DebiasQAError, some
from debiasqa._windows.windows import Windower, Windows

_log = logging.getLogger("debiasqa")


def cut_epochs(
    windower: Windower, stack: PluginStack, examples: Sequence[Example], settings: RunSettings
) -> tuple[list[Windows], list[str]]:
    """Return each epoch's windows, and the ids of the questions whose answer fits in no window."""
    # A plugin such as `rotate` gives each epoch examples of its own. Without one, all epochs share windows.
    examples_by_epoch = [stack.examples(examples, epoch, settings.seed) for epoch in range(settings.epochs)]
    first_examples = examples_by_epoch[0]
    first_windows = windower.cut(first_examples, cache=first_examples is examples)

    epochs: list[Windows] = []
    left_out: list[str] = []
    for epoch_examples in examples_by_epoch:
        if epoch_examples is first_examples:
            all_windows = first_windows
        else:
            all_windows = windower.cut(epoch_examples, cache=False, warn=False)
        windows, ids = all_windows.for_training()
        epochs.append(windows)
        left_out.extend(ids)
    left_out = list(dict.fromkeys(left_out))

    if not all(windows.rows["last"].any() for windows in epochs):
        raise DebiasQAError("No training answer fits in a window. Raise `max_length` or `max_train`.")
    if left_out:
        _log.warning(
            "Not training on %d questions whose answer fits in no window: %s", len(left_out), some(left_out)
        )
    if settings.max_empty_windows is not None:
        rng = np.random.default_rng(settings.seed)
        epochs = [windows.with_few_empty(settings.max_empty_windows, rng) for windows in epochs]
    return epochs, left_out
