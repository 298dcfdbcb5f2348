"""The public surface of debiasqa, as one line for each name, argument, flag, JSON key and member.

At a release, `python -m tests.surface > tests/stored/surface-COMMIT.txt` records it.
"""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import debiasqa
import debiasqa.hookspecs
import debiasqa.testing
from debiasqa._api.pipeline_inputs import Options
from debiasqa._cli import main

STORED = Path(__file__).parent / "stored"
START, TRAIN, TEST = (str(STORED / "format-1" / name) for name in ("start", "train.jsonl", "test.jsonl"))
_BY_USER = {"scores", "skipped", "options", "asked", "repairs", "left_out", "forms", "defaults"}
"""Objects whose keys come from the data or the plugins."""


def names():
    for module in (debiasqa, debiasqa.hookspecs, debiasqa.testing):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"check {check}" for check in debiasqa.testing.CHECKS)
    for plugin in debiasqa.list_plugins():
        yield from (f"plugin {plugin['name']} option {option}" for option in plugin["options"])
        yield from (f"plugin {plugin['name']} form {form}" for form in plugin["forms"])


def _described(name, value):
    yield name
    if inspect.isfunction(value):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name} argument {place} is {parameter.name}"
            yield f"{name} takes {parameter.name}"
            if parameter.default is not parameter.empty:
                yield f"{name} can do without {parameter.name}"
    elif inspect.isclass(value):
        fields = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        for member in {*vars(value), *fields}:
            if not member.startswith("_") or (member == "__init__" and not fields):
                yield from _described(f"{name}.{member}", getattr(value, member, None))


def flags(command=main, path="debiasqa"):
    yield path
    for parameter in command.params:
        yield from (f"{path} {spelling}" for spelling in parameter.opts)
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from flags(command.get_command(None, name), f"{path} {name}")


def keywords():
    """Those behind `**settings`, and the names that a setting takes. The error for a wrong one lists them."""
    model, tokenizer = _loaded()
    calls = {
        "run takes": lambda: debiasqa.run(wrong=1),
        "evaluate takes": lambda: debiasqa.evaluate(START, wrong=1),
        "export takes": lambda: debiasqa.export(START, out="unused", wrong=1),
        "Answerer takes": lambda: debiasqa.Answerer(START, wrong=1),
        "wrap takes": lambda: debiasqa.wrap(model, tokenizer, train=TRAIN, wrong=1),
        "preset": lambda: debiasqa.run(preset="wrong"),
        "shortcut": lambda: debiasqa.audit(TRAIN, shortcut="wrong"),
        "suite": lambda: debiasqa.bench("wrong", out="unused", dry_run=True),
    }
    for what, call in calls.items():
        with pytest.raises(debiasqa.DebiasQAError, match="Choose from") as refusal:
            call()
        listed = str(refusal.value).partition("Choose from: ")[2].rstrip(".")
        yield from (f"{what} {name}" for name in listed.split(", "))
    yield from (f"pipeline takes {field.name}" for field in dataclasses.fields(Options))


def returned(out):
    """The keys of the documents, and the members of the objects, that public functions return."""
    suite, run = out / "suite.toml", out / "run"
    suite.write_text(
        f"settings = {{ model = {json.dumps(START)}, epochs = 1 }}\n"
        f"data = {{ train = {json.dumps(TRAIN)}, dev = {json.dumps(TEST)} }}\n"
        'grids.main = { methods = ["none"], eval = ["dev"] }'
    )
    settings = {"model": START, "epochs": 1, "train": TRAIN, "eval": TEST, "device": "cpu"}
    tuned = {"plugins": "lm,cfeqa", "options": {"cfeqa.alpha": "auto"}, "sweep": "cfeqa.alpha=1"}
    wrapped = debiasqa.wrap(*_loaded(), train=TRAIN, plugins="lm")
    rows = map(json.loads, Path(TEST).read_text().splitlines())
    gold = {row["id"]: row["answers"]["text"][0] for row in rows}
    documents = {
        "run": debiasqa.run(out=run, **settings | tuned),
        "validated run": debiasqa.run(out=out / "validated", patience=1, **settings),
        "spans": json.loads((run / "spans.json").read_text()),
        "rows": json.loads((run / "questions/test.jsonl").read_text().splitlines()[0]),
        "evaluate": debiasqa.evaluate(run, eval=TEST, device="cpu"),
        "confidence": debiasqa.evaluate(run, eval=TEST, fit_confidence=TRAIN, device="cpu")["confidence"],
        "predict": debiasqa.predict(run, input=TEST, device="cpu"),
        "export": debiasqa.export(run, out=out / "export"),
        "publish": debiasqa.publish(run, out=out / "published", audit="none"),
        "score": debiasqa.score(TEST, run / "predictions/test.json"),
        "compare": debiasqa.compare(run, gold),
        "audit": debiasqa.audit(TRAIN, model=run, device="cpu"),
        "audit of a function": debiasqa.audit(TRAIN, model=lambda _, context: context.split()[1]),
        "bench": debiasqa.bench(suite, out=out / "bench", device="cpu"),
        "cell": json.loads((out / "bench/dev/k1/none-seed0/result.json").read_text())["cell"],
        "leaderboard": debiasqa.leaderboard(out / "bench"),
        "plugins": debiasqa.list_plugins(),
        "plugins check": json.loads(CliRunner().invoke(main, ["plugins", "check", "er", "--json"]).stdout),
        "wrapped.model": wrapped.model(**wrapped.collator([wrapped.dataset[0]])),
        "wrapped.save": wrapped.save(out / "wrapped", eval=TEST),
    }
    qa, answerer = debiasqa.pipeline(model=run, device="cpu"), debiasqa.Answerer(run, device="cpu")
    documents["pipeline"] = qa(question="what oak?", context="Elm oak. Fir yew.")
    documents["slices"] = documents["run"]["scores"]["test"]
    for name, document in documents.items():
        yield from _paths(f"json {name}", document)
    objects = {
        "pipeline": qa,
        "wrap": wrapped,
        "answer": answerer.answer("what oak?", "Elm oak."),
        "answer_documents": answerer.answer_documents("what oak?", ["Elm oak.", "Fir yew."])[0],
    }
    for name, value in objects.items():
        for member in dir(value):
            if not member.startswith("_") or member == "__call__":
                yield from _described(f"object {name}.{member}", getattr(type(value), member, None))


def _loaded():
    return AutoModelForQuestionAnswering.from_pretrained(START), AutoTokenizer.from_pretrained(START)


def _paths(path, value):
    yield path
    if isinstance(value, list):
        for item in value:
            yield from _paths(f"{path}[]", item)
    elif isinstance(value, dict) and path.rpartition(".")[2] not in _BY_USER:
        for key, item in value.items():
            yield from _paths(f"{path}.{key}", item)


def surface():
    with tempfile.TemporaryDirectory() as out:
        return {*names(), *flags(), *keywords(), *returned(Path(out))}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
