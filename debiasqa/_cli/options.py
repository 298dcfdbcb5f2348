"""Options that several commands share. Each is None unless given, so the library owns the defaults."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def pairs(items: Iterable[str], example: str) -> dict[str, str] | None:
    parsed = []
    for item in items:
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise click.BadParameter(f"'{item}' is not NAME=VALUE, as in {example}.")
        parsed.append((key.strip(), value.strip()))
    if not parsed:
        return None
    from debiasqa._util.validation import last_wins  # pydantic would slow --help down.

    return last_wins(parsed, "name")


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
language = click.option(
    "--language",
    metavar="CODE",
    help="Language of the text, for sentence splitting and scoring: en, de, zh...",
)
columns = click.option(
    "--columns",
    metavar="FIELD=NAME,...",
    callback=lambda _, __, value: pairs(value.split(",") if value else (), "context=Passage"),
    help="Your own column names, such as context=Passage,question=Q.",
)
encoding = click.option(
    "--encoding", metavar="NAME", help="That of a text file, such as gbk. Unless given, it is detected."
)
scorer = click.option(
    "--scorer", metavar="NAME", help="squad, korquad, mlqa-CODE or contains. Unless given, the language's."
)
shortcut = click.option(
    "--shortcut",
    metavar="NAME",
    help="What ranks the sentences: position, overlap, or your own, also as FILE.py:Class.",
)
min_confidence = click.option(
    "--min-confidence", type=float, metavar="P", help='Say "no answer" below this confidence.'
)
rows = click.option("--rows", metavar="FILE", help="Write one row for each question, as .csv or .jsonl.")
skip_invalid = click.option(
    "--skip-invalid",
    is_flag=True,
    default=None,
    help="Leave out rows that cannot be repaired, and record them.",
)
plugins = click.option(
    "--plugins", metavar="A,B", help="Plugins to use, or none. `debiasqa plugins list` shows them."
)
set_options = click.option(
    "--set",
    "options",
    metavar="PLUGIN.OPTION=VALUE",
    multiple=True,
    callback=lambda _, __, values: pairs(values, "plugin.option=1.5"),
    help="Set a plugin's option. Repeatable.",
)
device = click.option(
    "--device", metavar="DEVICE", help="auto (CUDA when present), cpu, cuda, cuda:N or mps."
)
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "tf32", "bf16", "fp16"]),
    help="auto is mixed precision on CUDA, and fp32 on a CPU.",
)
micro_batch_size = click.option(
    "--micro-batch-size", type=int, help="Windows on a device at once. Lower it to save memory."
)
data = click.option(
    "--data",
    metavar="NAME=SRC",
    multiple=True,
    callback=lambda _, __, values: pairs(values, "dev=dev.json"),
    help="Where to find the data of this name. Repeatable.",
)
slices = click.option(
    "--slice",
    "slices",
    metavar="NAME=IDS.json",
    multiple=True,
    callback=lambda _, __, values: pairs(values, "hard=ids.json"),
    help="Also score the questions with the ids in this JSON list. Repeatable.",
)


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _json(text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        raise click.BadParameter("""It must be JSON, such as '{"temperature": 1}'.""") from None


def model_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    """MODEL, which may also be given as --model, as in other commands."""

    @click.argument("model", metavar="MODEL", required=False)
    @click.option("--model", "flag", metavar="MODEL", help="The same as the argument.")
    @wraps(command)
    def with_model(model: str | None, flag: str | None, **settings: Any) -> Any:
        if (model is None) == (flag is None):
            raise click.UsageError("Missing argument 'MODEL'." if model is None else "Name the model once.")
        return command(flag if model is None else model, **settings)

    return with_model


distractors = click.option(
    "--distractors",
    type=int,
    metavar="N",
    help="Put each question's passage among the N most similar others.",
)
max_answer = click.option(
    "--max-answer", type=int, help="Tokens in the longest answer (30), or a language model's reply (256)."
)
chat_settings = _together(
    click.option("--prompt", metavar="FILE", help="For openai:NAME, a text with {documents} and {question}."),
    click.option(
        "--request",
        metavar="JSON",
        callback=lambda _, __, text: _json(text),
        help="For openai:NAME, further fields of each request. null leaves one out.",
    ),
    click.option("--concurrency", type=int, metavar="N", help="The most requests in flight (4)."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The longest wait for one reply (300)."),
    click.option(
        "--max-calls",
        type=int,
        metavar="N",
        help="The most requests in all (10,000, and no bound for serve).",
    ),
)
window_settings = _together(
    language,
    click.option("--max-length", type=int, help="Tokens in a window (384)."),
    click.option("--advance", type=int, help="Tokens from one window of a long passage to the next (128)."),
    click.option(
        "--max-question",
        type=int,
        help="Cut questions at this many tokens. Unless given, they are read whole.",
    ),
    max_answer,
    click.option("--null-threshold", type=float, help='Say "no answer" when it leads by more than this.'),
)
model_settings = _together(
    window_settings,
    click.option(
        "--whole-words/--no-whole-words",
        default=None,
        help="Widen answers to whole words. Only predict does so unless asked.",
    ),
    device,
    precision,
    click.option("--compile", is_flag=True, default=None, help="Compile the encoder with torch.compile."),
    micro_batch_size,
)
scoring_settings = _together(
    click.option(
        "--eval",
        metavar="SRC",
        multiple=True,
        callback=lambda _, __, sources: list(sources) or None,
        help="A file or a Hub data set (name:split) to score on. Repeatable.",
    ),
    click.option("--max-eval", type=int, help="Score on a fixed sample of this many questions from each."),
    click.option(
        "--sweep", metavar="PLUGIN.OPTION=FIRST:LAST:STEP", help="Also score these values, or A,B,C."
    ),
    scorer,
    shortcut,
    rows,
    columns,
    encoding,
    skip_invalid,
)
