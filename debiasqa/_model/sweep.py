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
        """Return `stack` with the copy in the original's place, and in its trained and calibrated state."""
        network.attach(PluginStack([self.copy]))
        restore(self.copy, stack.saved_state())
        others = [member for member in stack.members if member.name != self.copy.name]
        return PluginStack([*others, self.copy])


def plan_sweep(sweep: str | None, stack: PluginStack) -> list[Variant]:
    """Return a variant for each value of `PLUGIN.OPTION=A,B,C` or `PLUGIN.OPTION=FIRST:LAST:STEP`."""
    if sweep is None:
        return []
    key, _, listed = sweep.partition("=")
    members = {member.name: member for member in stack.members}
    options_by_plugin({key: None}, list(members))  # It refuses a key that names none of these plugins.
    name, _, option = key.rpartition(".")
    return vary(members[name], option, _parse_values(listed))


def vary(original: LoadedPlugin, option: str, values: Iterable[Any]) -> list[Variant]:
    """Copy a plugin once for each value of an option, which must act in prediction alone."""
    key = f"{original.name}.{option}"
    variants = []
    for value in values:
        copy = original.with_option(option, value)
        request = copy.tuning()
        if request and request.option == option and getattr(copy.plugin.options, option) in request.values:
            raise DebiasQAError(
                f"Plugin '{copy.name}' still asks to tune {option} when it is {value}. "
                "Have its tuning() return None once the option has one of the values."
            )
        if not copy.role.is_inference or request or copy.calibration() != original.calibration():
            raise DebiasQAError(f"{key} cannot be swept: each value needs its own training or calibration.")
        variants.append(Variant(key, copy.options.get(option, value), copy))
    return variants


def _parse_values(listed: str) -> list[str]:
    if ":" in listed:
        try:
            values = _expand_range(listed)
        except (ValueError, ArithmeticError):
            values = []
    else:
        values = [value.strip() for value in listed.split(",") if value.strip()]
    if not 0 < len(values) <= _MOST_VALUES:
        raise DebiasQAError(
            f"`sweep` takes 1 to {_MOST_VALUES} values, as PLUGIN.OPTION=A,B,C or =FIRST:LAST:STEP."
        )
    return values


def _expand_range(listed: str) -> list[str]:
    """Return the values of FIRST:LAST:STEP. A range that is too long stops at one more than the limit."""
    first, last, step = map(Decimal, listed.split(":"))
    steps = (last - first) / step
    if steps < 0:
        fault = f"`sweep` runs backwards: steps of {step} do not lead from {first} to {last}."
        if steps <= -1:
            raise DebiasQAError(f"{fault} Swap those two.")
        logging.getLogger("debiasqa").warning("%s Only %s is tried.", fault, first)
    count = int(min(steps, Decimal(_MOST_VALUES))) + 1
    return [str(first + number * step) for number in range(count)]
