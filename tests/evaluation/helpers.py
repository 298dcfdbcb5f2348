"""Small examples, data files and a fake model for the evaluation tests."""

import json
import os
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from debiasqa._cli import main
from debiasqa._data.example import POSITIONS, Example


def example(id, sentences=6, answer_in=1, passage=None):
    """A question whose answer is the made-up word in sentence `answer_in`, counted from 1."""
    passage = id if passage is None else passage
    parts = [f"Site {passage} stores item{k:02} here. " for k in range(1, sentences + 1)]
    context = "".join(parts).rstrip()
    starts = tuple(accumulate(map(len, parts[:-1]), initial=0))
    answer = f"item{answer_in:02}"
    start = context.index(answer)
    return Example(str(id), f"What is {answer}?", context, starts, (answer,), ((start, start + len(answer)),))


def unanswerable(id):
    return Example(str(id), "Why?", "Nobody says. Nobody knows.", (0, 13))


def write_rows(path, examples):
    rows = [
        {
            "id": e.id,
            "question": e.question,
            "context": e.context,
            "answers": {"text": list(e.answers), "answer_start": [start for start, _ in e.spans]},
        }
        for e in examples
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def public_data(name):
    folder = os.environ.get("DEBIASQA_TEST_DATA")
    if not folder:
        pytest.skip("DEBIASQA_TEST_DATA is not set")
    return Path(folder) / name


def fake_model(positions=POSITIONS):
    """A model that finds the answer in the given positions, and elsewhere says the passage's first word."""

    def answer(examples):
        spans = [e.spans[0] if e.position in positions else (0, 4) for e in examples]
        return [
            SimpleNamespace(text=e.context[start:end], start=start, end=end)
            for e, (start, end) in zip(examples, spans, strict=True)
        ]

    return answer


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))
