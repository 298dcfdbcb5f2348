"""Reading the examples on a page of the manual, and running them as a reader would.

A block's language says what is done with it:

- `python` and `console` blocks are run.
- `py`, `shell` and `sh` blocks need a server or another framework, so they are only parsed.
- A `toml` block that starts with a comment such as `# suite.toml` is saved under that name.
"""

import importlib
import re
import shlex
import textwrap
from pathlib import Path

import click

from debiasqa._cli import main

ROOT = Path(__file__).parents[1]

HUB_MODEL = re.compile(r"(distilbert|cross-encoder|FacebookAI)/[\w-]+|\bMODEL\b")
SQUAD_PRESETS = {"small", "base", "paper"}


def blocks(text):
    """Return the language and the code of each fenced block."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(code)) for language, code in found]


def command_lines(language, code):
    """Return the words of each command in a block. In a `console` block, lines without `$` are output."""
    lines = code.replace("\\\n", " ").splitlines()
    if language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    elif language not in ("shell", "sh"):
        return []
    return [shlex.split(line, comments=True) for line in lines]


def debiasqa_arguments(words):
    """Return what a command line passes to debiasqa, directly or through a launcher, or else None."""
    for index, word in enumerate(words):
        if word in ("debiasqa", "--debiasqa"):
            return words[index + 1 :]
    return None


def parse(words):
    """Parse a command line of debiasqa or of a benchmark without running it. Return whether it is one."""
    arguments = debiasqa_arguments(words)
    if arguments is not None:
        command = main
        while isinstance(command, click.Group):
            _, command, arguments = command.resolve_command(click.Context(command), arguments)
        command.make_context(command.name, arguments)
        return True

    for index, word in enumerate(words):
        if word.startswith("benchmarks.") and words[index - 1] == "-m":
            module = importlib.import_module(word)
            if hasattr(module, "__path__"):
                module = importlib.import_module(f"{word}.__main__")
            # The GPU check uses argparse, and tests/benchmarks runs it.
            if isinstance(module.main, click.Command):
                module.main.make_context(word, words[index + 1 :])
            return True
    return False


def can_run(words):
    """Tell whether this is a debiasqa command that needs no launcher, Hub data set or long training."""
    if words[:1] != ["debiasqa"]:
        return False
    if words[1] == "bench":
        return words[2] == "suite.toml"
    if "--preset" in words and words[words.index("--preset") + 1] in SQUAD_PRESETS:
        return "--train" in words
    return True


def made_small(arguments, model):
    """Give `run` a tiny model in place of its default one, and only a few questions of the demo."""
    if arguments[0] != "run" or "--resume" in arguments:
        return arguments
    if "--model" not in arguments:
        arguments = [*arguments, "--model", model]
    if "--train" not in arguments and "--config" not in arguments:
        arguments = [*arguments, "--max-train", "12", "--max-eval", "12"]
    return arguments


def follow(invoke, page, model, *, replace=None, pip_install=None, **names):
    """Run a page's examples in the working folder, with `model` in place of each model on the Hub.

    `replace` maps further texts of the page to their stand-ins, `pip_install` is called with the folder of
    each `pip install -e`, and `names` are those that the page's Python takes as given.
    Return the Python names at the end, and what each debiasqa command printed.
    """
    text = HUB_MODEL.sub(lambda _: model, (ROOT / page).read_text(encoding="utf-8"))
    for old, new in (replace or {}).items():
        text = text.replace(old, new)

    printed = []
    for language, code in blocks(text):
        if language == "python":
            exec(compile(code, page, "exec", dont_inherit=True), names)
        elif language == "toml":
            file_name = re.match(r"# (\S+\.toml)\n", code)
            if file_name:
                Path(file_name[1]).write_text(code, encoding="utf-8")
        elif language == "console":
            for words in command_lines(language, code):
                if words[:3] == ["pip", "install", "-e"] and pip_install:
                    pip_install(Path(words[3]))
                elif can_run(words):
                    done = invoke(*made_small(words[1:], model))
                    assert done.exit_code == 0, f"{page}: {shlex.join(words)}\n{done.output}"
                    printed.append(done.stdout)
    return names, printed
