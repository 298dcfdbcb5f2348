"""Top-1 F1 when the right passage is one of ten from the same article."""

from __future__ import annotations

import json
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import debiasqa
from debiasqa import Example
from debiasqa._evaluation.metrics import score_answer

_PASSAGES = 10


def top_one_f1(model: str, squad: Path, examples: Sequence[Example]) -> dict[str, float]:
    articles = [
        [p["context"] for p in article["paragraphs"]] for article in json.loads(squad.read_bytes())["data"]
    ]
    article_of = {passage: article for article in articles for passage in article}
    answerer, pipeline = debiasqa.Answerer(model, device="cpu"), debiasqa.pipeline(model=model, device="cpu")
    scores: dict[str, list[float]] = {}
    for example in examples:
        rng = random.Random(example.id)
        others = [passage for passage in article_of[example.context] if passage != example.context]
        passages = [example.context, *rng.sample(others, _PASSAGES - 1)]
        rng.shuffle(passages)
        each = pipeline(question=[example.question] * _PASSAGES, context=passages)
        texts = {
            "answer_documents": answerer.answer_documents(example.question, passages)[0].text,
            "the pipeline's score": max(each, key=lambda answer: answer["score"])["answer"],
            "the right passage alone": each[passages.index(example.context)]["answer"],
        }
        for name, text in texts.items():
            scores.setdefault(name, []).append(100 * score_answer(text, example.answers)[1])
    return {name: round(fmean(f1), 1) for name, f1 in scores.items()}
