"""Every public function, class and method is documented with its arguments, its result and an example."""

import ast
import dataclasses
import inspect
import json
import re
import shutil
import textwrap
from itertools import pairwise
from pathlib import Path

import pytest

import debiasqa
from debiasqa import hookspecs, testing
from debiasqa._api.pipeline import QuestionAnsweringPipeline


def public_objects():
    """Return the public functions and classes by name, with the classes that those functions return."""
    # `hookimpl` is an instance of pluggy's marker, so it has no docstring of its own at run time.
    found = {name: getattr(debiasqa, name) for name in debiasqa.__all__ if name != "hookimpl"}
    for function in list(filter(inspect.isfunction, found.values())):
        returned = inspect.unwrap(function).__globals__.get(function.__annotations__["return"])
        if inspect.isclass(returned) and returned.__module__.startswith("debiasqa"):
            found[returned.__name__] = returned
    for module in (hookspecs, testing):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                found[f"{module.__name__}.{name}"] = function
    return found


def section(docstring, title):
    """Return the indented lines under a Google-style heading, or "" if there is no such heading."""
    match = re.search(rf"^{title}:\n((?: +.*\n|\n)*)", docstring + "\n", re.MULTILINE)
    return textwrap.dedent(match[1]) if match else ""


def examples_in(docstring):
    return re.findall(r"^```python\n(.*?)^```", section(docstring, "Example"), re.MULTILINE | re.DOTALL)


def example_faults(docstring):
    examples = examples_in(docstring)
    if not examples:
        yield "has no example"
    for example in examples:
        try:
            compile(example, "example", "exec")
        except SyntaxError as error:
            yield f"has an example that does not compile: {error.msg}"


def argument_faults(function, docstring):
    described = re.findall(r"^\**(\w+):", section(docstring, "Args"), re.MULTILINE)
    # Unwrapped, it has `**settings` in place of the single settings, which their fields describe.
    parameters = inspect.signature(inspect.unwrap(function)).parameters
    arguments = [name for name in parameters if name not in ("self", "cls")]
    yield from (f"does not describe `{name}`" for name in arguments if name not in described)
    yield from (f"describes `{name}`, which it does not take" for name in described if name not in arguments)


def function_faults(function):
    docstring = inspect.getdoc(function) or ""
    yield from argument_faults(function, docstring)
    has_result = function.__annotations__.get("return") not in (None, "None")
    if has_result and not (section(docstring, "Returns") or section(docstring, "Yields")):
        yield "does not describe its result"
    yield from example_faults(docstring)


def field_faults(kind):
    """A dataclass's arguments are its fields, and each is described by a string on the next line."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    for statement, following in pairwise([*definition.body, None]):
        is_public_field = isinstance(statement, ast.AnnAssign) and not statement.target.id.startswith("_")
        if is_public_field and not isinstance(following, ast.Expr):
            yield f"does not describe `{statement.target.id}`"


def class_faults(kind):
    docstring = inspect.cleandoc(kind.__doc__ or "")
    yield from example_faults(docstring)
    if dataclasses.is_dataclass(kind):
        yield from field_faults(kind)
    elif "__init__" in vars(kind) and kind.__name__ in debiasqa.__all__:
        both = docstring + "\n\n" + inspect.cleandoc(kind.__init__.__doc__ or "")
        yield from argument_faults(kind.__init__, both)
    for name in vars(kind):
        if name.startswith("_") and name != "__call__":
            continue
        member = getattr(kind, name)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield from (f"{name}() {fault}" for fault in function_faults(member))
        elif isinstance(member, property) and not member.__doc__:
            yield f"{name} has no docstring"


PUBLIC = public_objects()


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    faults = class_faults if inspect.isclass(PUBLIC[name]) else function_faults
    found = list(faults(PUBLIC[name]))
    assert not found, "; ".join(found)


def test_the_check_reaches_hooks_and_returned_classes():
    assert {"run", "Wrapped", "QuestionAnsweringPipeline", "debiasqa.hookspecs.loss"} <= PUBLIC.keys()


def test_the_check_finds_each_kind_of_gap():
    def area(width, height) -> float:
        """Multiply `width` by `height`.

        Args:
            width: The width.
            depth: The depth.

        Example:
            ```python
            area(1, 2
            ```
        """

    assert [fault.partition(":")[0] for fault in function_faults(area)] == [
        "does not describe `height`",
        "describes `depth`, which it does not take",
        "does not describe its result",
        "has an example that does not compile",
    ]


def test_the_examples_on_answering_and_scoring_run(finished, recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished[0], tmp_path / "runs" / "mine")
    rows = [json.loads(line) for line in Path(recipe["eval"]).read_text().splitlines()]
    (tmp_path / "dev.json").write_text(json.dumps(rows))
    (tmp_path / "predictions.json").write_text(json.dumps({row["id"]: "oak" for row in rows}))
    answerer, pipeline = debiasqa.Answerer, QuestionAnsweringPipeline
    documented = [answerer, answerer.answer, answerer.answer_many, answerer.answer_documents]
    documented += [answerer.extract, answerer.extract_many, debiasqa.load_questions]
    documented += [debiasqa.pipeline, pipeline, pipeline.__call__, pipeline.predict, pipeline.save_pretrained]
    documented += [debiasqa.predict, debiasqa.score, debiasqa.DebiasQAError]
    names = {"debiasqa": debiasqa}
    for function in documented:
        [example] = examples_in(inspect.getdoc(function))
        exec(example, names)
    assert names["scores"]["all"]["n"] == len(rows)
    assert (tmp_path / "published" / "mine" / "config.json").exists()
