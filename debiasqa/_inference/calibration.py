"""Readying plugins for a trained model: their calibration passes, then their tuned options."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import Any

from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import score_examples
from debiasqa._inference.answers import Decoding
from debiasqa._inference.sweep import Variant, vary
from debiasqa._inference.torch_reader import TorchReader
from debiasqa._plugins.registry import Loaded
from debiasqa._plugins.stack import Stack
from debiasqa._shortcuts.rotation import random_rotation


def plan_tunings(stack: Stack) -> list[list[Variant]]:
    """The variants to choose among, for each plugin that asks."""
    return [vary(member, ask.option, ask.values) for member in stack.members if (ask := member.tuning())]


def tuning_size(stack: Stack) -> int:
    return max((ask.size for member in stack.members if (ask := member.tuning())), default=0)


def calibrate(
    reader: TorchReader, stack: Stack, members: Sequence[Loaded], sources: Mapping[str, Sequence[Example]]
) -> None:
    """Give `members` the passes that they ask for. `sources` has the "train" and the "eval" questions."""
    for member in members:
        if request := member.calibration():
            examples = sample(sources[request.source], request.size)
            reader.calibrate(
                stack, member, reader.windower.cut(_rotated(examples) if request.rotate else examples)
            )


def tune(
    reader: TorchReader, stack: Stack, held_out: Sequence[Example], scorer: str
) -> tuple[Stack, list[dict[str, Any]]]:
    """The stack with each plugin's best option, and how each value scored. Plugins are tuned in turn."""
    tuned = []
    for variants in plan_tunings(stack):
        option = variants[0].option
        examples = _rotated([example for example in held_out if example.spans])
        if not examples:
            raise DebiasQAError(f"No held-out question has an answer to move. Give {option} a value.")
        stacks = [variant.within(stack, reader) for variant in variants]
        ready = [Stack(member for member in own.members if not member.tuning()) for own in stacks]
        f1 = [
            score_examples(examples, {answer.id: answer.text for answer in answers}, scorer)["all"]["f1"]
            for answers in reader.answer(
                reader.windower.cut(examples),
                ready,
                Decoding(),
                label=f"Choosing {option}",
                among=reader.runtime,
            )
        ]
        best, values = f1.index(max(f1)), [variant.value for variant in variants]
        stack = stacks[best]
        tuned.append({"option": option, "chosen": values[best], "values": values, "f1": f1})
    return stack, tuned


def _rotated(examples: Sequence[Example]) -> list[Example]:
    """Rotations that depend on the data alone."""
    return [random_rotation(example, random.Random(example.id)) for example in examples]
