"""Plain functions that tests in several folders share. The fixtures are in conftest.py."""

import importlib
import json
import re
import signal
from itertools import accumulate

import pytest

import debiasqa
from debiasqa import Answer, Plugin, hookimpl
from debiasqa._data.example import POSITIONS, Example
from tests import tiny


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


def lists(count, length=5, gold_at=0, first=0):
    """Rows whose gold document alone holds the question's number, as "code7"."""
    return [
        {
            "id": f"q{n}",
            "question": f"What is the code of site {n}?",
            "answers": [f"code{n}"],
            "documents": [
                f"Site {n} has code{n}." if place == gold_at else f"Site {n} has {place} doors."
                for place in range(length)
            ],
        }
        for n in range(first, first + count)
    ]


def write_lists(path, *arguments, **keywords):
    path.write_text(json.dumps(lists(*arguments, **keywords)))
    return path


def seeing(*places):
    """A reader of `lists` that sees only the documents in these places, counted from 1."""

    def reader(question, documents):
        seen = " ".join(text for place, text in enumerate(documents, 1) if place in places)
        return next(iter(re.findall(r"code\d+", seen)), "doors")

    return reader


def sees_last(prompt):
    """The same for a prompt, with only its last document."""
    return next(iter(re.findall(r"code\d+", prompt.split("\n\n")[-2])), "doors")


def fake_model(positions=POSITIONS):
    """A model that finds the answer in the given positions, and elsewhere says the passage's first word."""

    def answer(examples):
        spans = [e.spans[0] if e.position in positions else (0, 4) for e in examples]
        return [
            Answer(id=e.id, text=e.context[start:end], start=start, end=end, score=1.0)
            for e, (start, end) in zip(examples, spans, strict=True)
        ]

    return answer


FORWARD = "debiasqa._model.forward:TrainingForward.forward"


def after_call(patch, target, number, action):
    module, path = target.split(":")
    *owners, name = path.split(".")
    owner = importlib.import_module(module)
    for step in owners:
        owner = getattr(owner, step)
    original, calls = getattr(owner, name), iter(range(1, 10**6))

    def wrapper(*args, **kwargs):
        returned = original(*args, **kwargs)
        if next(calls) == number:
            action()
        return returned

    patch(owner, name, wrapper)


def stop(monkeypatch, **settings):
    with monkeypatch.context() as patch:
        after_call(patch.setattr, FORWARD, 3, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt, match="after step 3"):
            debiasqa.run(checkpoint_steps=1, **settings)


ITEMS = [{"question": e.question, "context": e.context} for e in tiny.examples(3)]


def roughly(returned):
    if isinstance(returned, list):
        return list(map(roughly, returned))
    return returned | {"score": pytest.approx(returned["score"], rel=1e-3)}


def with_hook(name, function, **attributes):
    return type("Made", (Plugin,), {name: hookimpl(function), **attributes})


def grid(*methods, more=""):
    return f'[grids.main]\nmethods = {json.dumps(methods)}\neval = ["dev"]\n{more}'


def read(folder, name="result"):
    return json.loads((folder / f"{name}.json").read_text())


def with_keys_of(stored, scores):
    """Return the scores without the keys that a release did not store yet."""
    if not isinstance(stored, dict):
        return scores
    return {key: with_keys_of(value, scores[key]) for key, value in stored.items()}


def models(out):
    return sorted(path.parent.name[:-9] for path in out.glob("models/*/result.json"))


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
