"""What a stored result says about a plugin. It needs no torch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import pydantic

from debiasqa._plugins.role import ActsIn, Role, role_of


class PluginRecord(pydantic.BaseModel, extra="allow"):
    """A plugin as a run used it."""

    name: str = pydantic.Field(pattern=r"^[^:]+$")
    """Never `file.py:Class`, so that opening a run folder cannot make debiasqa run a file."""
    package: str
    version: str
    hooks: list[str]
    options: dict[str, Any]
    calibration: dict[str, Any] | None
    """The calibration pass that it asked for."""
    acts_in: ActsIn | None = None
    """If it is None, the role follows from the hooks."""
    code: str | None = None
    """A hash of its source. None if it was not recorded."""
    defaults: dict[str, Any] | None = None
    """The default of each option that was set to something else."""
    title: str = ""
    """The method's name in words, if its class gives one."""
    cost: str = ""
    """The work that the plugin adds to a plain run, if its class says."""
    revision: int = 1
    """The number that a bundled plugin raises when its results change."""

    @property
    def is_bundled(self) -> bool:
        """Tell whether the plugin comes with debiasqa."""
        return self.package == "debiasqa"

    @property
    def role(self) -> Role:
        """Return when the plugin acts."""
        return role_of(self.hooks, self.acts_in)

    @pydantic.model_validator(mode="after")
    def _check_role(self) -> Self:
        """Refuse a record whose hooks contradict its `acts_in`."""
        role_of(self.hooks, self.acts_in)
        return self


def label(plugins: Iterable[PluginRecord]) -> str:
    """Join the plugins' names with commas, as in "lm,cfeqa". Inference plugins come last."""
    ordered = sorted(plugins, key=lambda plugin: (plugin.role.is_inference, plugin.name))
    return ",".join(plugin.name for plugin in ordered) or "none"
