"""Readying plugins for a trained model: their calibration passes, then their tuned options."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence

from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import score_examples
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._plugins.stack import Stack
from debiasqa._readers.reader import Request
from debiasqa._readers.span.pytorch.network import TorchNetwork
from debiasqa._readers.span.pytorch.sweep import Variant, vary
from debiasqa._readers.span.reader import SpanReader
from debiasqa._shortcuts.rotation import random_rotation
from debiasqa._store.result import Tuned


def plan_tunings(stack: Stack) -> list[list[Variant]]:
    """The variants to choose among, for each plugin that asks."""
    return [vary(member, ask.option, ask.values) for member in stack.members if (ask := member.tuning())]


def tuning_size(stack: Stack) -> int:
    return max((ask.size for member in stack.members if (ask := member.tuning())), default=0)


def calibrate(
    network: TorchNetwork,
    stack: Stack,
    members: Sequence[LoadedPlugin],
    sources: Mapping[str, Sequence[Example]],
) -> None:
    """Give `members` the passes that they ask for. `sources` has the "train" and the "eval" questions."""
    for member in members:
        if request := member.calibration():
            examples = sample(sources[request.source], request.size)
            network.calibrate(
                stack, member, network.windower.cut(_rotated(examples) if request.rotate else examples)
            )


def tune(
    network: TorchNetwork, stack: Stack, held_out: Sequence[Example], scorer: str
) -> tuple[Stack, list[Tuned]]:
    """The stack with each plugin's best option, and how each value scored. Plugins are tuned in turn."""
    tuned = []
    for variants in plan_tunings(stack):
        option = variants[0].option
        examples = _rotated([example for example in held_out if example.spans])
        if not examples:
            raise DebiasQAError(f"No held-out question has an answer to move. Give {option} a value.")
        stacks = [variant.within(stack, network) for variant in variants]
        readers = [
            SpanReader(network, [Stack(member for member in varied.members if not member.tuning())])
            for varied in stacks
        ]
        f1 = [
            score_examples(examples, {answer.id: answer.text for answer in answers}, scorer)["all"]["f1"]
            for answers in SpanReader.answer_each(readers, examples, Request(label=f"Choosing {option}"))
        ]
        best, values = f1.index(max(f1)), [variant.value for variant in variants]
        stack = stacks[best]
        tuned.append(Tuned(option=option, chosen=values[best], values=values, f1=f1))
    return stack, tuned


def _rotated(examples: Sequence[Example]) -> list[Example]:
    """Rotations that depend on the data alone."""
    return [random_rotation(example, random.Random(example.id)) for example in examples]
