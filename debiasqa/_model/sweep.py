"""Trying many values of one inference option in a single evaluation."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from debiasqa._model.network import TorchNetwork
from debiasqa._plugins.registry import LoadedPlugin, options_by_plugin
from debiasqa._plugins.stack import PluginStack, restore
from debiasqa._util.errors import DebiasQAError

_MOST_VALUES = 200


@dataclass(frozen=True)
class Variant:
    """A copy of a plugin with another value for one option."""

    option: str
    value: Any
    copy: LoadedPlugin

    def within(self, stack: PluginStack, network: TorchNetwork) -> PluginStack:
        """`stack` with the copy in the original's place, and in its trained and calibrated state."""
        network.attach(PluginStack([self.copy]))
        restore(self.copy, stack.saved_state())
        return PluginStack(self.copy if member.name == self.copy.name else member for member in stack.members)


def plan_sweep(sweep: str | None, stack: PluginStack) -> list[Variant]:
    """Check `PLUGIN.OPTION=A,B,C` or `PLUGIN.OPTION=FIRST:LAST:STEP`."""
    if sweep is None:
        return []
    key, _, listed = sweep.partition("=")
    members = {member.name: member for member in stack.members}
    options_by_plugin({key: None}, list(members))
    name, _, option = key.rpartition(".")
    return vary(members[name], option, _values(listed))


def vary(original: LoadedPlugin, option: str, values: Iterable[Any]) -> list[Variant]:
    key, variants = f"{original.name}.{option}", []
    for value in values:
        copy = original.with_option(option, value)
        if not copy.role.is_inference or copy.tuning() or copy.calibration() != original.calibration():
            raise DebiasQAError(f"{key} cannot be swept: each value needs its own training or calibration.")
        variants.append(Variant(key, copy.options.get(option, value), copy))
    return variants


def _values(listed: str) -> list[str]:
    try:
        if ":" in listed:
            first, last, step = map(Decimal, listed.split(":"))
            if (steps := (last - first) / step) < 0:
                fault = f"`sweep` runs backwards: steps of {step} do not lead from {first} to {last}."
                if steps <= -1:
                    raise DebiasQAError(f"{fault} Swap those two.")
                logging.getLogger("debiasqa").warning("%s Only %s is tried.", fault, first)
            values = [str(first + i * step) for i in range(int(min(steps, Decimal(_MOST_VALUES))) + 1)]
        else:
            values = [value.strip() for value in listed.split(",") if value.strip()]
    except (ValueError, ArithmeticError):
        values = []
    if not 0 < len(values) <= _MOST_VALUES:
        raise DebiasQAError(
            f"`sweep` takes 1 to {_MOST_VALUES} values, as PLUGIN.OPTION=A,B,C or =FIRST:LAST:STEP."
        )
    return values
