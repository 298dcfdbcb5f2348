"""Describing plugins and the place of work, for a result."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from pydantic_core import to_jsonable_python

from debiasqa._modeling.windows import WindowShape
from debiasqa._plugins.registry import Loaded
from debiasqa._runs.result import PluginRecord
from debiasqa._runs.settings import ScoringSettings

_LIBRARIES = ("debiasqa", "torch", "transformers", "tokenizers", "accelerate", "datasets", "sentencex")


def plugin_record(member: Loaded) -> PluginRecord:
    request = member.calibration()
    return PluginRecord(
        name=member.name,
        package=member.package,
        version=member.version,
        hooks=list(member.hooks),
        options=member.options,
        calibration=asdict(request) if request else None,
        acts_in=member.role.acts_in,
        code=member.code,
        defaults={
            option: to_jsonable_python(field.default)
            for option, field in type(member.plugin.options).model_fields.items()
            if not (field.is_required() or field.default_factory)
            and field.default != getattr(member.plugin.options, option)
        },
    )


def resolved(
    settings: ScoringSettings, shape: WindowShape, plugins: Sequence[PluginRecord]
) -> dict[str, Any]:
    """The settings as they took effect, with every option of every plugin."""
    return (
        settings.model_dump(mode="json")
        | asdict(shape)
        | {
            "plugins": sorted(plugin.name for plugin in plugins),
            "options": {f"{p.name}.{option}": value for p in plugins for option, value in p.options.items()},
        }
    )


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
