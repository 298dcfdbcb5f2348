"""Readying plugins for a trained torch model: their calibration passes, then their tuned options."""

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
    """List the variants to choose among, for each plugin that asks to be tuned."""
    plans = []
    for member in stack.members:
        if request := member.tuning():
            plans.append(vary(member, request.option, request.values))
    return plans


def tuning_size(stack: PluginStack) -> int:
    """Count the questions that must be held out to tune the plugins."""
    requests = [member.tuning() for member in stack.members]
    return max((request.size for request in requests if request and request.source == "held_out"), default=0)


def run_passes(
    network: TorchNetwork,
    stack: PluginStack,
    members: Sequence[LoadedPlugin],
    sources: Mapping[str, Sequence[Example]],
) -> None:
    """Give `members` the calibration passes that they ask for, on the questions in `sources`."""
    for member in members:
        request = member.calibration()
        if request is None:
            continue
        examples = sample(sources[request.source], request.size)
        if request.rotate:
            examples = _rotated(examples)
        network.calibrate(stack, member, network.windower.cut(examples))


def tune(
    network: TorchNetwork, stack: PluginStack, sources: Mapping[str, Sequence[Example]], scorer: str
) -> tuple[PluginStack, list[Tuned]]:
    """Tune the plugins in turn. Return the stack with the best options, and how each value scored."""
    tuned = []
    requests = [(member, member.tuning()) for member in stack.members]
    for member, request in requests:
        if request is None:
            continue
        variants = vary(member, request.option, request.values)
        option = variants[0].option
        values = [variant.value for variant in variants]
        stacks = [variant.within(stack, network) for variant in variants]

        questions = sources[request.source]
        if request.source == "train":  # The held-out ones were drawn at the right size.
            questions = sample(questions, request.size)
        examples = _rotated([example for example in questions if example.spans])
        if examples:
            f1 = _f1_under_each(network, stacks, examples, scorer, label=f"Choosing {option}")
            best = f1.index(max(f1))
            asked = member.options.get(request.option)
            tuned.append(Tuned(option=option, asked=asked, chosen=values[best], values=values, f1=f1))
        elif request.fallback in values:
            _log.warning("No question has an answer to choose %s by, so it is %s.", option, request.fallback)
            best = values.index(request.fallback)
        else:
            raise DebiasQAError(f"No held-out question has an answer to move. Give {option} a value.")
        stack = stacks[best]
    return stack, tuned


def _f1_under_each(
    network: TorchNetwork, stacks: Sequence[PluginStack], examples: Sequence[Example], scorer: str, label: str
) -> list[float]:
    """Score the network under each stack, leaving out the plugins that are yet to be tuned."""
    readers = []
    for stack in stacks:
        settled = PluginStack(member for member in stack.members if not member.tuning())
        readers.append(ExtractiveReader(network, [settled]))
    return [
        score_examples(examples, {answer.id: answer.text for answer in answers}, scorer)["all"]["f1"]
        for answers in ExtractiveReader.answer_each(readers, examples, Request(label=label))
    ]


def _rotated(examples: Sequence[Example]) -> list[Example]:
    """Rotate each passage at random. The example's id is the seed, so the run's seed plays no part."""
    return [random_rotation(example, random.Random(example.id)) for example in examples]
