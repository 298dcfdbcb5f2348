"""What a result says of a plugin. It needs no torch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import pydantic

from debiasqa._plugins.role import ActsIn, Role, role_of


class PluginRecord(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field(pattern=r"^[^:]+$")
    """Never `file.py:Class`, so that opening a run folder cannot make debiasqa run a file."""
    package: str
    version: str
    hooks: list[str]
    options: dict[str, Any]
    calibration: dict[str, Any] | None
    acts_in: ActsIn | None = None
    code: str | None = None
    """A hash of its source. The first release recorded neither this nor `acts_in`."""
    defaults: dict[str, Any] | None = None
    """Of the options that have another value. They tell what an older record that lacks one had."""
    title: str = ""
    """The method's name in words, if its class gives one."""
    cost: str = ""
    """The work that the plugin adds to a plain run, if its class says."""
    revision: int = 1
    """The number that a bundled plugin raises when its results change."""

    @property
    def is_bundled(self) -> bool:
        """A release may rewrite a bundled plugin, and promises that equal options give the same method."""
        return self.package == "debiasqa"

    @property
    def role(self) -> Role:
        return role_of(self.hooks, self.acts_in)

    @pydantic.model_validator(mode="after")
    def _has_a_role(self) -> Self:
        role_of(self.hooks, self.acts_in)
        return self


def label(plugins: Iterable[PluginRecord]) -> str:
    """Such as "a,b", with inference plugins last."""
    return ",".join(p.name for p in sorted(plugins, key=lambda p: (p.role.is_inference, p.name))) or "none"
