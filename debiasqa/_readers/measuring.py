"""Letting plugins try a reader on labelled documents, to set an option by what they find."""

from __future__ import annotations

from collections.abc import Sequence

from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import score_answer
from debiasqa._plugins.stack import PluginStack, call
from debiasqa._readers.reader import Reader, Request
from debiasqa._store.result import Tuned


def measure(reader: Reader, stack: PluginStack, examples: Sequence[Example], scorer: str) -> list[Tuned]:
    """Give each plugin that lacks its measured option a value for it."""
    plain = reader.without_rereading()

    def score(asked: Sequence[Example]) -> list[float]:
        answers = plain.answer(asked, Request(label="Measuring the reader"))
        return [
            0.0 if answer.failed else score_answer(answer.text, example.answers, scorer)[1]
            for example, answer in zip(asked, answers, strict=True)
        ]

    measured = []
    for member in stack.unmeasured:
        member.measured(call(member, "measure", examples=examples, score=score))
        option = member.plugin.measures
        chosen = member.options[option]
        measured.append(Tuned(option=f"{member.name}.{option}", asked=None, chosen=chosen, values=[], f1=[]))
    return measured


def calls_to_measure(stack: PluginStack, examples: Sequence[Example]) -> int:
    """Count the calls that `measure` will make, by a rehearsal in which every answer is wrong."""
    asked: list[Example] = []

    def score(questions: Sequence[Example]) -> list[float]:
        asked.extend(questions)
        return [0.0] * len(questions)

    for member in stack.unmeasured:
        call(member, "measure", examples=examples, score=score)
    return len(asked)
