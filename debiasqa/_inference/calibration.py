"""Readying inference plugins for a trained model: their calibration passes, then their tuned options."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import score_examples
from debiasqa._inference.reader import System
from debiasqa._inference.sweep import Variant, vary
from debiasqa._plugins.registry import Loaded
from debiasqa._plugins.stack import Stack
from debiasqa._runs.inputs import Inputs, Selection
from debiasqa._runs.result import Tuned
from debiasqa._shortcuts.rotation import random_rotation


@dataclass(frozen=True)
class Calibrated:
    tuned: list[Tuned]
    seconds: float


def plan_tunings(stack: Stack) -> list[list[Variant]]:
    """The variants to choose among, for each plugin that asks."""
    return [vary(stack, m, ask.option, ask.values) for m in stack.members if (ask := m.plugin.tuning())]


def tuning_size(stack: Stack) -> int:
    return max((ask.size for member in stack.members if (ask := member.plugin.tuning())), default=0)


def calibrate(
    system: System,
    members: Sequence[Loaded],
    inputs: Inputs,
    tunings: Sequence[Sequence[Variant]],
    language: str,
) -> Calibrated:
    began = time.perf_counter()
    for member in members:
        if request := member.plugin.calibration():
            sources = inputs.evals if request.source == "eval" else [inputs.train]
            examples = sample([e for source in sources if source for e in source.examples], request.size)
            system.calibrate(member, system.windows(_rotated(examples) if request.rotate else examples))
    held = inputs.tuning
    tuned = [_tune(system, variants, held, language) for variants in tunings] if held else []
    return Calibrated(tuned, time.perf_counter() - began)


def _tune(system: System, variants: Sequence[Variant], held: Selection, language: str) -> Tuned:
    """Give the plugin its best variant's options. Plugins that still wait for their own sit this out."""
    option, name = variants[0].option, variants[0].copy.name
    examples = _rotated([example for example in held.examples if example.spans])
    if not examples:
        raise DebiasQAError(
            f"No held-out question of {held.source} has an answer to move. Give {option} a value."
        )
    stacks = [
        Stack(m for m in variant.ready(system).members if not m.plugin.tuning()) for variant in variants
    ]
    f1 = [
        score_examples(examples, {answer.id: answer.text for answer in answers}, language)["all"]["f1"]
        for answers in system.answer(system.windows(examples), stacks, label=f"Choosing {option}")
    ]
    best = variants[f1.index(max(f1))]
    next(m for m in system.stack.members if m.name == name).plugin.options = best.copy.plugin.options
    return Tuned(option=option, chosen=best.value, values=[variant.value for variant in variants], f1=f1)


def _rotated(examples: Sequence[Example]) -> list[Example]:
    """Rotations that depend on the data alone."""
    return [random_rotation(example, random.Random(example.id)) for example in examples]
