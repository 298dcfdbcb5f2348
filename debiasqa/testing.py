"""The checks of `debiasqa plugins check`, for a plugin's own tests.

@pytest.mark.parametrize("check", CHECKS)
def test_it_keeps_the_rules(check):
    check_plugin("mine", check)
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from debiasqa._errors import DebiasQAError, choices
from debiasqa._plugins.checks.rig import Rig, build
from debiasqa._plugins.checks.rules import RULES, Fault

__all__ = ["CHECKS", "check_plugin"]

CHECKS = tuple(RULES)


def check_plugin(plugin: str, check: str | None = None, *, options: Mapping[str, Any] | None = None) -> None:
    """Run one of `CHECKS`, or all, on a plugin's name or on `path/to/file.py:Class`.

    A broken rule raises `AssertionError` with the remedy. A plugin that does not load raises `DebiasQAError`.
    """
    if check is not None and check not in RULES:
        raise DebiasQAError(f"There is no check '{check}'. {choices(check, CHECKS)}")

    def new(precision: str = "fp32", seed: int = 0) -> Rig:
        torch.manual_seed(seed)
        return Rig(build(plugin, options), precision)

    with torch.random.fork_rng(devices=[]):
        build(plugin, options)
        for name in [check] if check else CHECKS:
            try:
                RULES[name](new)
            except (DebiasQAError, RuntimeError) as error:  # torch raises the latter in a backward pass.
                raise Fault(str(error)) from error
