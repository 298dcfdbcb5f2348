"""The step "calibrate": readying the plugins for a trained model."""

from __future__ import annotations

import time

from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.measuring import measure
from debiasqa._readers.model import LoadedModel, PostprocessedReader
from debiasqa._runner.task import Calibrated, ModelVariants, Task
from debiasqa._store.result import Tuned


def calibrate(model: LoadedModel, task: Task) -> Calibrated:
    """Give the plugins their calibration passes, tune their options, and let them measure the model."""
    began = time.perf_counter()
    stack, scorer = task.stack, task.settings.scorer_name
    tuned: list[Tuned] = []
    if task.uncalibrated or any(member.tuning() for member in stack.members):
        sources = task.inputs.by_source(task.settings)
        stack, tuned = model.calibrate_plugins(stack, task.uncalibrated, sources, scorer)
    if task.inputs.train:
        tuned += measure(model.with_stack(stack).reader, stack, task.inputs.train.examples, scorer)
    variants = _variants(model, stack, task)
    return Calibrated(task, variants, stack, tuned, seconds=time.perf_counter() - began)


def _variants(model: LoadedModel, stack: PluginStack, task: Task) -> ModelVariants:
    """Set up the model under `stack`, under each swept value, and without its inference plugins."""
    inputs = task.inputs
    # A foreign checkpoint's confidence is fitted under the threshold that it answers with.
    fallback = model.default_threshold if inputs.confidence else model.starting_threshold

    def with_fallback(variant: PostprocessedReader) -> PostprocessedReader:
        if variant.postprocessor.null_threshold is not None:
            return variant
        return variant._replace(postprocessor=variant.postprocessor.with_threshold(fallback))

    if inputs.threshold:
        main = model.with_stack(stack)  # A new threshold will be chosen, so nothing that was saved holds.
    else:
        # Saved confidence does not hold for plugins that were calibrated again.
        main = model.as_saved(stack, keeps_confidence=not inputs.train)
    main = with_fallback(main)
    sweep = [
        (variant.option, variant.value, with_fallback(swept))
        for variant, swept in zip(task.sweep, model.swept(stack, task.sweep), strict=True)
    ]
    plain = model.without_inference(stack)
    return ModelVariants(main, sweep, with_fallback(plain) if plain else None)
