"""The checks of `debiasqa plugins check`, for a plugin's own tests.

@pytest.mark.parametrize("check", CHECKS)
def test_it_keeps_the_rules(check):
    check_plugin("mine", check)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from debiasqa._authoring.fixture import Fixture, TinyRun, build
from debiasqa._authoring.rules import RULES, Fault
from debiasqa._authoring.shortcut_rules import SHORTCUT_RULES
from debiasqa._data.corpus import load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.example import Example
from debiasqa._model.forward import encode
from debiasqa._plugins.base import Plugin
from debiasqa._plugins.context import Context, Phase
from debiasqa._plugins.registry import adopt
from debiasqa._plugins.stack import PluginStack
from debiasqa._shortcuts.registry import load_shortcut
from debiasqa._util.errors import DebiasQAError, choices

__all__ = ["CHECKS", "SHORTCUT_CHECKS", "check_plugin", "check_shortcut", "make_context"]

CHECKS = tuple(RULES)
SHORTCUT_CHECKS = tuple(SHORTCUT_RULES)


def check_plugin(
    plugin: str | type[Plugin] | Plugin, check: str | None = None, *, options: Mapping[str, Any] | None = None
) -> None:
    """Run one of `CHECKS`, or all, on a plugin's name, `path/to/file.py:Class`, a class or an instance.

    A broken rule raises `AssertionError` with what to do. A plugin that does not load raises `DebiasQAError`.
    """
    if check is not None and check not in RULES:
        raise DebiasQAError(f"There is no check '{check}'. {choices(check, CHECKS)}")

    def new(precision: str = "fp32", seed: int = 0) -> Fixture:
        torch.manual_seed(seed)
        return Fixture(build(plugin, options), precision)

    with torch.random.fork_rng(devices=[]):
        build(plugin, options)
        for name in [check] if check else CHECKS:
            try:
                RULES[name](new)
            except (DebiasQAError, RuntimeError) as error:  # torch raises the latter in a backward pass.
                raise Fault(str(error)) from error


def check_shortcut(shortcut: str, check: str | None = None) -> None:
    """Run one of `SHORTCUT_CHECKS`, or all, on a shortcut's name or `path/to/file.py:Class`, as above."""
    if check is not None and check not in SHORTCUT_RULES:
        raise DebiasQAError(f"There is no check '{check}'. {choices(check, SHORTCUT_CHECKS)}")
    loaded, examples = load_shortcut(shortcut), load("demo:test").examples
    if loaded.on_documents:
        examples = with_distractors(examples[:20], 2, examples)
    for name in [check] if check else SHORTCUT_CHECKS:
        try:
            SHORTCUT_RULES[name](loaded, examples)
        except DebiasQAError as error:
            raise Fault(str(error)) from error


def make_context(
    examples: Sequence[Example], phase: Phase = "train", *, plugin: Plugin | None = None
) -> Context:
    """A context with which to call a hook yourself. A tiny random BERT has read the examples.

    Each word or punctuation mark is one token, and a window is `[CLS] question [SEP] passage [SEP]`. The
    priors come from these examples. A `plugin` is set up and prepared for them, in place.
    """
    if not examples:
        raise DebiasQAError("A context needs one example or more.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        run = TinyRun(PluginStack([] if plugin is None else [adopt(plugin)]), examples)
        return encode(
            run.network.backbone, PluginStack(), run.batch, phase, run.prior if phase == "train" else None
        )[1]
