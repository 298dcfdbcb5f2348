"""`python -m benchmarks.documents.ranking MODEL DATA`: what fitting on lists does for an extractive model."""

from __future__ import annotations

import json

import click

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
    """Each list is read once, and ranked by a fit on the four fifths that have other gold passages."""
    everything, opened = load(data).examples, open_model(model)
    lists = with_distractors(sample(everything, size), distractors, everything)
    alone = [e.with_documents(d for d in e.documents or () if d.gold) for e in lists]
    reader = opened.load(opened.settings(AnswerSettings, {})).reader
    read = reader.answer([*lists, *alone], Request(features=True, label="Reading"))
    answers, fitted = read[: len(lists)], read[: len(lists)]
    folds = [number % _FOLDS for number in passage_numbers(lists)]
    for fold in range(_FOLDS):
        rest = [n for n in range(len(lists)) if folds[n] != fold]
        weights = ranking.fit([lists[n] for n in rest], [answers[n] for n in rest], "squad")
        for n in set(range(len(lists))) - set(rest):
            fitted[n] = ranking.ranked(answers[n]._candidates, weights)[0]
    rows = {"unfitted": answers, "fitted": fitted, "gold alone": read[len(lists) :]}
    figures = {
        name: score_examples(lists, {a.id: a.text for a in some})["all"] for name, some in rows.items()
    }
    right = [score_answer(a.text, e.answers)[0] for e, a in zip(lists, fitted, strict=True)]
    figures["gold first"] = sum(example.position == "1" for example in lists)
    click.echo(json.dumps(figures | judge([a.confidence or 0.0 for a in fitted], right), indent=1))


if __name__ == "__main__":
    main()
