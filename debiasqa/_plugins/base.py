"""What a plugin author subclasses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import pluggy
import pydantic
from torch import nn

from debiasqa._plugins.role import ActsIn

INTERFACE = 4
"""The version of the plugin interface. It rises with each addition, and older plugins keep working."""

hookimpl = pluggy.HookimplMarker("debiasqa")


class PluginOptions(pydantic.BaseModel):
    """The base of a plugin's options. A field's docstring is its description in `debiasqa plugins list`."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A plugin's request for a pass over some questions before it predicts."""

    source: Literal["train", "eval"] = "train"
    """Whose inputs to read. With "eval", the result is marked as having seen the test inputs."""
    size: int | None = None
    """The most questions to read."""
    rotate: bool = False
    """Whether to start each passage at a random sentence, which spreads the answers over all positions."""
    key: str = ""
    """Whatever else the outcome depends on. A saved calibration is reused only for an equal request."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """An inference plugin's request to have an option chosen, by F1 on rotated passages.

    The plugin must read the option from `self.options` when it predicts.
    """

    option: str
    values: Sequence[Any]
    """Of equally good values, the first is chosen."""
    size: int = 500
    """The most questions to score."""
    source: Literal["held_out", "train"] = "held_out"
    """From interface 3. With "train", it scores questions that were trained on, and holds none out."""
    fallback: Any = None
    """From interface 3: the one of `values` to take if no question has an answer to move."""


class _ClassDefault:
    """A default that a class has and its instances lack.

    torch refuses a buffer or a parameter whose name an attribute has taken. This leaves the name free.
    """

    def __init__(self, value: object) -> None:
        self.value = value

    def __get__(self, instance: object, owner: type) -> object:
        if instance is not None:
            raise AttributeError  # Python then asks the module for a buffer or a parameter of that name.
        return self.value


class Plugin(nn.Module):
    """A method, written as hooks (see `debiasqa.hookspecs`).

    Its parameters are trained, and its parameters and buffers are saved with the model. The first
    line of its docstring is its summary.
    """

    interface: ClassVar[int] = 1
    """The version of the plugin interface that this plugin needs."""
    title: ClassVar[str] = cast(str, _ClassDefault(""))
    """The method's name in words, such as "learned-mixin", for leaderboards. A subclass names its own."""
    cost: ClassVar[str] = cast(str, _ClassDefault(""))
    """The work that the plugin adds to a plain run, such as "trains a teacher too", for leaderboards."""
    revision: ClassVar[int] = cast(int, _ClassDefault(1))
    """A number that a bundled plugin raises whenever the same options start to give other results."""
    Options: ClassVar[type[PluginOptions]] = PluginOptions
    forms: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named sets of options, chosen with `--set PLUGIN.form=NAME`."""
    order: ClassVar[int] = 0
    """Chained hooks run by ascending order, then by name, however the user lists the plugins."""
    claims: ClassVar[Set[str]] = frozenset()
    """Jobs that one plugin at most may do in a run, such as "position prior"."""
    acts_in: ClassVar[ActsIn | None] = None
    """From interface 2: "training", "prediction" or "both". Unless declared, it follows from the hooks."""
    embeds_in_training: ClassVar[bool] = True
    """Without `acts_in`, False says that an inference plugin's `embed` leaves training alone."""
    measures: ClassVar[str] = ""
    """From interface 4: the option whose value the hook `measure` finds."""
    needs: Set[str] = frozenset()
    """What the model must offer: "position ids", "embedding layer" or "full-width embeddings"."""

    def __init__(self, options: PluginOptions | None = None) -> None:
        super().__init__()
        self.options = self.Options() if options is None else options

    def calibration(self) -> Calibration | None:
        """Ask for a pass through the `calibrate` and `calibrated` hooks."""
        return None

    def tuning(self) -> Tuning | None:
        """Ask for an option to be chosen after training and calibration."""
        return None
