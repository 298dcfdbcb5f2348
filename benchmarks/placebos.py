"""`python -m benchmarks.placebos [FILE...]`: the false alarms of the audit by question.

It tries made-up forms whose fields come in a random order, a reader that fails at random, and each FILE with
its questions shuffled among its answers. It counts the verdicts over many seeds.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, product

import click

from debiasqa._audit.by_question import by_question
from debiasqa._audit.fall import group_falls, overall_fall
from debiasqa._audit.probe import Move, Trial
from debiasqa._audit.question_verdicts import with_fall, with_group_skew
from debiasqa._audit.verdicts import Verdict, gap_limit
from debiasqa._cli.output import print_json
from debiasqa._data.corpus import load
from debiasqa._data.example import Example
from debiasqa._readers.reader import Answer
from debiasqa._shortcuts.registry import load_shortcut

_FINE = Verdict("fine", "", "")
_POSITION = load_shortcut()
_DOCUMENTS = (3, 6, 10, 20, 50)
_FIELDS = (2, 4, 20)


def forms(documents: int, fields: int, rng: random.Random) -> list[Example]:
    """Make forms with a line for each field, in a random order. The lines differ in length."""
    examples = []
    for document in range(documents):
        order = rng.sample(range(fields), fields)
        lines = [f"{'Label' * (1 + field % 4)}{field}: v{document}f{field}\n" for field in order]
        starts = tuple(accumulate(map(len, lines[:-1]), initial=0))
        context = "".join(lines)
        for field in order:
            value = f"v{document}f{field}"
            start = context.index(f"{value}\n")
            span = (start, start + len(value))
            examples.append(Example(value, f"What is field {field}?", context, starts, (value,), (span,)))
    return examples


def shuffled(examples: Sequence[Example], rng: random.Random) -> list[Example]:
    """Give each answer the question of another, so that no question has a place of its own."""
    questions = rng.sample([example.question for example in examples], len(examples))
    return [replace(one, question=question) for one, question in zip(examples, questions, strict=True)]


def data_level(examples: Sequence[Example]) -> str:
    """Return the level that the skew within groups gives to data that is otherwise fine."""
    return with_group_skew(_FINE, by_question(examples, _POSITION)).level


def model_level(examples: Sequence[Example], rng: random.Random) -> str:
    """Return the level that the fall gives to a reader that is right 70% of the time, by lot."""

    def f1() -> float:
        return 100.0 if rng.random() < 0.7 else 0.0

    trials = []
    for example in examples:
        variants = _POSITION.variants(example)
        assert not isinstance(variants, str)
        answer = Answer(id=example.id, text="", start=None, end=None, score=0.0)
        trials.append(Trial(example, f1(), [Move(name, one, answer, f1()) for name, one in variants.items()]))
    grouped = by_question(examples, _POSITION)
    falls = group_falls(trials, grouped.groups)
    return with_fall(_FINE, overall_fall(trials), falls, grouped, gap_limit(_POSITION, None).value).level


@click.command()
@click.argument("files", nargs=-1)
@click.option("--seeds", default=100, show_default=True)
def main(files: Sequence[str], seeds: int) -> None:
    """Print the number of verdicts of each level, for each placebo."""
    rngs = [random.Random(seed) for seed in range(seeds)]
    counts = {}
    for documents, fields in product(_DOCUMENTS, _FIELDS):
        levels = [data_level(forms(documents, fields, rng)) for rng in rngs]
        counts[f"{documents} forms of {fields} fields"] = Counter(levels)
    for documents, fields in ((15, 20), (75, 4)):
        levels = [model_level(forms(documents, fields, rng), rng) for rng in rngs]
        counts[f"a reader on {documents} forms of {fields} fields"] = Counter(levels)
    for file in files:
        examples = load(file).examples
        counts[file] = Counter(data_level(shuffled(examples, rng)) for rng in rngs)
    print_json(counts)


if __name__ == "__main__":
    main()
