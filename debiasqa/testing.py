"""The checks of `debiasqa plugins check`, and a context to call hooks with, for a plugin's own tests."""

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
"""The names of the checks that `check_plugin` runs."""
SHORTCUT_CHECKS = tuple(SHORTCUT_RULES)
"""The names of the checks that `check_shortcut` runs."""


def check_plugin(
    plugin: str | type[Plugin] | Plugin, check: str | None = None, *, options: Mapping[str, Any] | None = None
) -> None:
    """Check on a tiny model that a plugin keeps the rules. Nothing is downloaded.

    Args:
        plugin: A plugin's name, `path/to/file.py:Class`, a class or an instance.
        check: One of `CHECKS`. By default, all of them run.
        options: The plugin's options, as `{"plugin.option": value}`.

    Raises:
        AssertionError: If the plugin breaks a rule. The message says what to do.
        DebiasQAError: If the plugin does not load.

    Example:
        ```python
        from debiasqa.testing import CHECKS, check_plugin

        for check in CHECKS:
            check_plugin("lm", check, options={"lm.bias": "log"})
        ```
    """
    if check is not None and check not in RULES:
        raise DebiasQAError(f"There is no check '{check}'. {choices(check, CHECKS)}")

    def new_fixture(precision: str = "fp32", seed: int = 0) -> Fixture:
        torch.manual_seed(seed)
        return Fixture(build(plugin, options), precision)

    names = [check] if check else CHECKS
    with torch.random.fork_rng(devices=[]):
        build(plugin, options)  # A plugin that does not load raises here, and so is no broken rule.
        for name in names:
            try:
                RULES[name](new_fixture)
            except (DebiasQAError, RuntimeError) as error:  # torch raises the latter in a backward pass.
                raise Fault(str(error)) from error


def check_shortcut(shortcut: str, check: str | None = None) -> None:
    """Check on the demo's questions that a shortcut keeps the rules.

    Args:
        shortcut: A shortcut's name, or `path/to/file.py:Class`.
        check: One of `SHORTCUT_CHECKS`. By default, all of them run.

    Raises:
        AssertionError: If the shortcut breaks a rule. The message says what to do.
        DebiasQAError: If the shortcut does not load.

    Example:
        ```python
        from debiasqa.testing import check_shortcut

        check_shortcut("overlap")
        ```
    """
    if check is not None and check not in SHORTCUT_RULES:
        raise DebiasQAError(f"There is no check '{check}'. {choices(check, SHORTCUT_CHECKS)}")
    loaded = load_shortcut(shortcut)
    examples = load("demo:test").examples
    if loaded.on_documents:
        examples = with_distractors(examples[:20], 2, examples)
    names = [check] if check else SHORTCUT_CHECKS
    for name in names:
        try:
            SHORTCUT_RULES[name](loaded, examples)
        except DebiasQAError as error:
            raise Fault(str(error)) from error


def make_context(
    examples: Sequence[Example], phase: Phase = "train", *, plugin: Plugin | None = None
) -> Context:
    """Build a context with which to call a hook yourself. A tiny random BERT has read the examples.

    Each word or punctuation mark is one token, and a window is `[CLS] question [SEP] passage [SEP]`.

    Args:
        examples: The questions of the batch. The answer prior comes from them too.
        phase: "train", "calibrate" or "predict".
        plugin: A plugin to set up and prepare for these examples, in place.

    Returns:
        The context that a hook gets after the encoder has run.

    Example:
        ```python
        from debiasqa import Example
        from debiasqa.testing import make_context

        example = Example("1", "Which?", "Oak. Elm.", (0, 5), answers=("Elm",), spans=((5, 8),))
        ctx = make_context([example])
        assert ctx.answer_ranks().tolist() == [1]
        ```
    """
    if not examples:
        raise DebiasQAError("A context needs one example or more.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        members = [] if plugin is None else [adopt(plugin)]
        run = TinyRun(PluginStack(members), examples)
        prior = run.prior if phase == "train" else None
        _, ctx = encode(run.network.backbone, PluginStack(), run.batch, phase, prior)
    return ctx
