"""Trying many values of one inference option in a single evaluation."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from debiasqa._errors import DebiasQAError
from debiasqa._inference.reader import System
from debiasqa._plugins.registry import Loaded, load, options_by_plugin
from debiasqa._plugins.stack import Stack, restore

_MOST_VALUES = 200


@dataclass(frozen=True)
class Variant:
    """A stack in which one plugin is replaced by a copy with another value for one option."""

    option: str
    value: Any
    base: Stack
    copy: Loaded

    def ready(self, system: System) -> Stack:
        """Call once the plugin that was copied is trained and calibrated."""
        system.attach(Stack([self.copy]))
        restore(self.copy, self.base.saved_state())
        return Stack(self.copy if member.name == self.copy.name else member for member in self.base.members)


def plan_sweep(sweep: str | None, stack: Stack) -> list[Variant]:
    """Check `PLUGIN.OPTION=A,B,C` or `PLUGIN.OPTION=FIRST:LAST:STEP`."""
    if sweep is None:
        return []
    key, _, listed = sweep.partition("=")
    members = {member.name: member for member in stack.members}
    options_by_plugin({key: None}, list(members))
    name, _, option = key.rpartition(".")
    return vary(stack, members[name], option, _values(listed))


def vary(stack: Stack, original: Loaded, option: str, values: Iterable[Any]) -> list[Variant]:
    key, variants = f"{original.name}.{option}", []
    for value in values:
        copy = load(original.spec, {option: value}, saved=original.options)
        plugin = copy.plugin
        if (
            "inference" not in copy.hooks
            or plugin.tuning()
            or plugin.calibration() != original.plugin.calibration()
        ):
            raise DebiasQAError(f"{key} cannot be swept: each value needs its own training or calibration.")
        variants.append(Variant(key, copy.options.get(option, value), stack, copy))
    return variants


def _values(listed: str) -> list[str]:
    try:
        if ":" in listed:
            first, last, step = map(Decimal, listed.split(":"))
            values = [
                str(first + i * step) for i in range(min(int((last - first) // step), _MOST_VALUES) + 1)
            ]
        else:
            values = [value.strip() for value in listed.split(",") if value.strip()]
    except (ValueError, ArithmeticError):
        values = []
    if not 0 < len(values) <= _MOST_VALUES:
        raise DebiasQAError(
            f"--sweep takes 1 to {_MOST_VALUES} values, as PLUGIN.OPTION=A,B,C or =FIRST:LAST:STEP."
        )
    return values
