"""The public surface of debiasqa, as one line for each name, argument, flag and JSON key.

At a release, `python -m tests.surface > tests/stored/surface-COMMIT.txt` records it.
"""

import dataclasses
import inspect
import json
import tempfile
from pathlib import Path

import click

import debiasqa
import debiasqa.hookspecs
import debiasqa.testing
from debiasqa._cli import main

STORED = Path(__file__).parent / "stored"
_BY_USER = {"scores", "skipped", "options", "asked", "repairs", "left_out", "forms"}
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


def keys(out):
    start, train, test = (str(STORED / "format-1" / name) for name in ("start", "train.jsonl", "test.jsonl"))
    settings = {"model": start, "epochs": 1}
    suite, run = out / "suite.toml", out / "run"
    suite.write_text(
        f"settings = {{ model = {json.dumps(start)}, epochs = 1 }}\n"
        f"data = {{ train = {json.dumps(train)}, dev = {json.dumps(test)} }}\n"
        'grids.main = { methods = ["none"], eval = ["dev"] }'
    )
    tuned = {"plugins": "lm,cfeqa", "options": {"cfeqa.alpha": "auto"}, "sweep": "cfeqa.alpha=1"}
    documents = {
        "run": debiasqa.run(train=train, eval=test, out=run, device="cpu", **settings | tuned),
        "spans": json.loads((run / "spans.json").read_text()),
        "evaluate": debiasqa.evaluate(run, eval=test, device="cpu"),
        "predict": debiasqa.predict(run, input=test, device="cpu"),
        "score": debiasqa.score(test, run / "predictions/test.json"),
        "audit": debiasqa.audit(train, model=run, device="cpu"),
        "bench": debiasqa.bench(suite, out=out / "bench", device="cpu"),
        "cell": json.loads((out / "bench/dev/k1/none-seed0/result.json").read_text())["cell"],
        "leaderboard": debiasqa.leaderboard(out / "bench"),
        "plugins": debiasqa.list_plugins(),
    }
    documents["slices"] = documents["run"]["scores"]["test"]
    for name, document in documents.items():
        yield from _paths(f"json {name}", document)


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
        return {*names(), *flags(), *keys(Path(out))}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
