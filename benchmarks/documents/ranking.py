"""`python -m benchmarks.documents.ranking MODEL DATA`: what fitting on lists does for an extractive model."""

from __future__ import annotations

import json
from collections.abc import Sequence

import click

from debiasqa import Answer, Example
from debiasqa._data.corpus import load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.sampling import passage_numbers, sample
from debiasqa._evaluation.confidence import judge
from debiasqa._evaluation.metrics import score_answer, score_examples
from debiasqa._readers import ranking
from debiasqa._readers.open import open_model
from debiasqa._readers.reader import Request
from debiasqa._store.settings import AnswerSettings

_FOLDS = 5


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--size", default=500, show_default=True, help="Questions.")
@click.option("--distractors", default=9, show_default=True)
def main(model: str, data: str, size: int, distractors: int) -> None:
    """Score MODEL on lists with and without a fitted ranking, and on their gold documents alone."""
    everything = load(data).examples
    lists = with_distractors(sample(everything, size), distractors, everything)
    alone = [_with_gold_alone(example) for example in lists]
    opened = open_model(model)
    reader = opened.load(opened.settings(AnswerSettings, {})).reader
    read = reader.answer([*lists, *alone], Request(features=True, label="Reading"))
    unfitted, gold_alone = read[: len(lists)], read[len(lists) :]
    fitted = _cross_fitted(lists, unfitted)

    figures = {}
    for name, answers in {"unfitted": unfitted, "fitted": fitted, "gold alone": gold_alone}.items():
        figures[name] = score_examples(lists, {answer.id: answer.text for answer in answers})["all"]
    figures["gold first"] = sum(example.position == "1" for example in lists)
    confidences = [answer.confidence or 0.0 for answer in fitted]
    right = [
        score_answer(answer.text, example.answers)[0] for example, answer in zip(lists, fitted, strict=True)
    ]
    click.echo(json.dumps(figures | judge(confidences, right), indent=1))


def _with_gold_alone(example: Example) -> Example:
    return example.with_documents(document for document in example.documents or () if document.gold)


def _cross_fitted(lists: Sequence[Example], answers: Sequence[Answer]) -> list[Answer]:
    """Rank each list's candidates by a fit on the four fifths of the lists that have other gold passages."""
    folds = [number % _FOLDS for number in passage_numbers(lists)]
    weights = []
    for fold in range(_FOLDS):
        rest = [number for number in range(len(lists)) if folds[number] != fold]
        weights.append(ranking.fit([lists[n] for n in rest], [answers[n] for n in rest], "squad"))
    return [
        ranking.ranked(answer._candidates, weights[fold])[0]
        for answer, fold in zip(answers, folds, strict=True)
    ]


if __name__ == "__main__":
    main()
