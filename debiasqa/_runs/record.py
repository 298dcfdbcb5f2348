"""Describing finished work as a result."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from debiasqa._evaluation.metrics import scorer_name
from debiasqa._inference.calibration import Calibrated
from debiasqa._inference.reader import System
from debiasqa._plugins.registry import Loaded
from debiasqa._runs.assessment import Assessment
from debiasqa._runs.inputs import Inputs
from debiasqa._runs.result import DataRecord, ModelRecord, PluginRecord, Result, Training
from debiasqa._runs.settings import RunSettings, ScoringSettings

_LIBRARIES = ("debiasqa", "torch", "transformers", "tokenizers", "accelerate", "datasets", "sentencex")


def plugin_record(member: Loaded) -> PluginRecord:
    request = member.plugin.calibration()
    return PluginRecord(
        name=member.name,
        package=member.package,
        version=member.version,
        hooks=list(member.hooks),
        options=member.options,
        calibration=asdict(request) if request else None,
    )


def resolved(settings: ScoringSettings, system: System, plugins: Sequence[PluginRecord]) -> dict[str, Any]:
    """The settings as they took effect, with every option of every plugin."""
    return (
        settings.model_dump(mode="json")
        | asdict(system.shape)
        | {
            "plugins": sorted(plugin.name for plugin in plugins),
            "options": {f"{p.name}.{option}": value for p in plugins for option, value in p.options.items()},
        }
    )


def make_result(
    settings: ScoringSettings,
    system: System,
    assessment: Assessment,
    *,
    inputs: Inputs,
    out: Path | None,
    plugins: list[PluginRecord],
    data: dict[str, DataRecord],
    calibrated: Calibrated,
    train_seconds: float = 0.0,
    training: Training | None = None,
) -> Result:
    runtime = system.runtime
    return Result(
        command="run" if isinstance(settings, RunSettings) else "evaluate",
        out=None if out is None else str(out),
        config=resolved(settings, system, plugins),
        plugins=plugins,
        model=ModelRecord(
            name=settings.model,
            revision=system.pretrained.revision,
            architecture=system.pretrained.model.config.model_type,
        ),
        data=data | ({"tuning": inputs.tuning.record()} if inputs.tuning else {}) | assessment.data,
        seed=settings.seed if isinstance(settings, RunSettings) else None,
        device=runtime.device_name,
        precision=runtime.precision,
        processes=runtime.processes,
        versions={"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        scorer=scorer_name(settings.language),
        saw_eval_inputs=inputs.overlap() > 0
        or any(p.calibration and p.calibration["source"] == "eval" for p in plugins),
        timings={
            "train_seconds": train_seconds,
            "calibrate_seconds": calibrated.seconds,
            "eval_seconds": assessment.seconds,
        },
        training=training,
        tuned=calibrated.tuned,
        without_inference_plugins=assessment.without_inference_plugins,
        sweep=assessment.sweep,
        **assessment.outcome.model_dump(),
    )
