"""Flags and arguments that several commands share, other than those made from the settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import click


def parse_pairs(items: Iterable[str], example: str) -> dict[str, str] | None:
    """Parse items of the form NAME=VALUE. Return None if there are none, which stands for "not given"."""
    pairs = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (name.strip() and equals):
            raise click.BadParameter(f"'{item}' is not NAME=VALUE, as in {example}.")
        pairs[name.strip()] = value.strip()
    return pairs or None


def join_plugins(items: Sequence[str]) -> str | None:
    """Join the values of a repeated `--plugins`, which the settings split at the commas."""
    return ",".join(items) if items else None


def callback(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """Make a click callback from a function of the flag's value alone."""
    return lambda context, parameter, value: parse(value)


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
rows = click.option("--rows", metavar="FILE", help="Write one row for each question, as .csv or .jsonl.")
data = click.option(
    "--data",
    metavar="NAME=SRC",
    multiple=True,
    callback=callback(lambda items: parse_pairs(items, "dev=dev.json")),
    help="Where to find the data of this name. Repeatable.",
)
slices = click.option(
    "--slice",
    "slices",
    metavar="NAME=IDS.json",
    multiple=True,
    callback=callback(lambda items: parse_pairs(items, "hard=ids.json")),
    help="Also score the questions with the ids in this JSON list. Repeatable.",
)


def model_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the argument MODEL, which may also be passed as --model, as other commands take it."""

    @click.argument("model", metavar="MODEL", required=False)
    @click.option("--model", "model_flag", metavar="MODEL", help="The same as the argument MODEL.")
    @wraps(command)
    def with_model(model: str | None, model_flag: str | None, **settings: Any) -> Any:
        if model is None and model_flag is None:
            raise click.UsageError("Missing argument 'MODEL'.")
        if model is not None and model_flag is not None:
            raise click.UsageError("Name the model once.")
        return command(model_flag if model is None else model, **settings)

    return with_model
