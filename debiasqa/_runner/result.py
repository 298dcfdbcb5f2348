"""Putting a task's `Result` together from what each step found."""

from __future__ import annotations

from dataclasses import dataclass

from debiasqa._evaluation.analysis import Rows
from debiasqa._model.runtime import Runtime
from debiasqa._runner.task import Calibrated, Trained
from debiasqa._store.result import Confidence, DataRecord, Outcome, Result, SweepPoint, versions
from debiasqa._store.settings import RunSettings
from debiasqa._store.spans import SetSpans


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The scores of a model and of its variants, and the model's own answers."""

    outcome: Outcome
    without_inference_plugins: Outcome | None
    sweep: list[SweepPoint]
    rows: dict[str, Rows]
    spans: dict[str, SetSpans]
    data: dict[str, DataRecord]
    confidence: Confidence | None
    seconds: float


def build_result(
    calibrated: Calibrated, assessment: Assessment, runtime: Runtime, trained: Trained | None
) -> Result:
    """Build the result of a task. `trained` is None if the task trained nothing."""
    settings, inputs = calibrated.task.settings, calibrated.task.inputs
    reader = calibrated.variants.main.reader.describe()

    config = settings.model_dump(mode="json")
    if trained:
        config.update(trained.config)
    config.update(reader.settings)
    config["plugins"] = sorted(plugin.name for plugin in reader.plugins)
    config["options"] = {
        f"{plugin.name}.{option}": value
        for plugin in reader.plugins
        for option, value in plugin.options.items()
    }

    starting_model = trained.starting_model if trained else None
    trained_by_runner = trained is not None and starting_model is None
    data = {"train": trained.data} if trained else {}
    if inputs.train and not trained_by_runner:
        data["calibrate"] = inputs.train.record()

    calibrated_on_eval = any(
        plugin.calibration and plugin.calibration["source"] == "eval" for plugin in reader.plugins
    )
    return Result(
        command="run" if isinstance(settings, RunSettings) else "evaluate",
        out=None,
        config=config,
        plugins=list(reader.plugins),
        model=starting_model or reader.model,
        data=data | inputs.held_out_records() | assessment.data,
        seed=config.get("seed"),
        device=runtime.device_name,
        precision=reader.precision,
        processes=runtime.processes,
        versions=versions(),
        scorer=settings.scorer_name,
        saw_eval_inputs=inputs.overlap() > 0 or calibrated_on_eval,
        timings={
            "train_seconds": trained.seconds if trained else 0.0,
            "calibrate_seconds": calibrated.seconds,
            "eval_seconds": assessment.seconds,
        },
        training=trained.training if trained else None,
        tuned=list(calibrated.tuned),
        without_inference_plugins=assessment.without_inference_plugins,
        sweep=assessment.sweep,
        confidence=assessment.confidence,
        starting_model=trained.starting_scores if trained else None,
        **assessment.outcome.model_dump(),
    )
