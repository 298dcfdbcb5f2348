"""The examples that a plugin's author reads, in the docstrings and in docs/plugins.md."""

import re
import textwrap
from pathlib import Path

import pytest
import torch

import debiasqa
from debiasqa import Calibration, Plugin, hookimpl, hookspecs
from debiasqa.testing import check_plugin

PACKAGE = Path(debiasqa.__file__).parent
FILES = [
    "hookspecs.py",
    "testing.py",
    "_authoring/scaffold.py",
    "_plugins/base.py",
    "_plugins/context.py",
    "_plugins/registry.py",
]


class Rest(Plugin):
    """The other parts of a plugin that calibrates and tunes, for an example that shows only one part."""

    def calibration(self):
        return Calibration()

    @hookimpl
    def calibrate(self):
        return None

    @hookimpl
    def calibrated(self):
        return None

    @hookimpl
    def inference(self):
        return None


def examples():
    for file in FILES:
        source = (PACKAGE / file).read_text(encoding="utf-8")
        for number, code in enumerate(re.findall(r"```python\n(.*?) *```", source, re.DOTALL), 1):
            yield pytest.param(textwrap.dedent(code), id=f"{file}-{number}")


@pytest.mark.parametrize("code", list(examples()))
@pytest.mark.slow
def test_an_example_runs_and_passes_the_checks(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(debiasqa, name) for name in debiasqa.__all__ if not name.islower()}
    names |= {"debiasqa": debiasqa, "hookimpl": hookimpl, "torch": torch, "Rest": Rest}
    if re.search(r"^def \w+\(self", code, re.MULTILINE):
        base = "Rest" if re.search("def (calibrat|tuning)", code) else "Plugin"
        code = f"class Mine({base}):\n{textwrap.indent(code, '    ')}"
    exec(code, names)
    for name in re.findall(r"^class (\w+)\((?:Plugin|Rest)\)", code, re.MULTILINE):
        check_plugin(names[name])


@pytest.mark.parametrize("hook", hookspecs.__all__)
def test_a_hook_is_documented_with_an_example_of_itself(hook):
    docstring = getattr(hookspecs, hook).__doc__
    assert re.search(rf"Args:.*Returns:.*Example:.*def {hook}\(self", docstring, re.DOTALL)


@pytest.mark.slow
def test_the_references_examples_pass_the_checks():
    page = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    names = {"__name__": __name__}
    exec(code, names)
    classes = re.findall(r"^class (\w+)\(Plugin\)", code, re.MULTILINE)
    assert classes
    for name in classes:
        check_plugin(names[name])
