"""Readying plugins for a trained model: their calibration passes, then their tuned options."""

from __future__ import annotations

import logging
import random
from collections.abc import Mapping, Sequence

from debiasqa._data.example import Example
from debiasqa._data.sampling import sample
from debiasqa._evaluation.metrics import score_examples
from debiasqa._model.network import TorchNetwork
from debiasqa._model.sweep import Variant, vary
from debiasqa._plugins.registry import LoadedPlugin
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.reader import Request
from debiasqa._shortcuts.rotation import random_rotation
from debiasqa._store.result import Tuned
from debiasqa._util.errors import DebiasQAError

_log = logging.getLogger("debiasqa")


def plan_tunings(stack: PluginStack) -> list[list[Variant]]:
    """The variants to choose among, for each plugin that asks."""
    return [vary(member, ask.option, ask.values) for member in stack.members if (ask := member.tuning())]


def tuning_size(stack: PluginStack) -> int:
    """How many questions to hold out."""
    requests = filter(None, (member.tuning() for member in stack.members))
    return max((request.size for request in requests if request.source == "held_out"), default=0)


def calibrate(
    network: TorchNetwork,
    stack: PluginStack,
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
    network: TorchNetwork, stack: PluginStack, sources: Mapping[str, Sequence[Example]], scorer: str
) -> tuple[PluginStack, list[Tuned]]:
    """The stack with each plugin's best option, and how each value scored. Plugins are tuned in turn."""
    tuned = []
    for member, request in [(member, request) for member in stack.members if (request := member.tuning())]:
        variants = vary(member, request.option, request.values)
        option, values = variants[0].option, [variant.value for variant in variants]
        questions = (
            sample(sources["train"], request.size) if request.source == "train" else sources["held_out"]
        )
        examples = _rotated([example for example in questions if example.spans])
        stacks = [variant.within(stack, network) for variant in variants]
        if not examples:
            if request.fallback not in values:
                raise DebiasQAError(f"No held-out question has an answer to move. Give {option} a value.")
            _log.warning("No question has an answer to choose %s by, so it is %s.", option, request.fallback)
            stack = stacks[values.index(request.fallback)]
            continue
        readers = [
            ExtractiveReader(
                network, [PluginStack(member for member in varied.members if not member.tuning())]
            )
            for varied in stacks
        ]
        f1 = [
            score_examples(examples, {answer.id: answer.text for answer in answers}, scorer)["all"]["f1"]
            for answers in ExtractiveReader.answer_each(
                readers, examples, Request(label=f"Choosing {option}")
            )
        ]
        best, asked = f1.index(max(f1)), member.options.get(request.option)
        stack = stacks[best]
        tuned.append(Tuned(option=option, asked=asked, chosen=values[best], values=values, f1=f1))
    return stack, tuned


def _rotated(examples: Sequence[Example]) -> list[Example]:
    """Rotations that depend on the data alone."""
    return [random_rotation(example, random.Random(example.id)) for example in examples]
