"""Options that several commands share. Each is None or False unless given, so the library owns the defaults."""

from __future__ import annotations

from collections.abc import Iterable

import click


def _pairs(items: Iterable[str], example: str) -> dict[str, str] | None:
    pairs = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise click.BadParameter(f"'{item}' is not NAME=VALUE, as in {example}.")
        pairs[key.strip()] = value.strip()
    return pairs or None


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
language = click.option(
    "--language", metavar="CODE", help="Language of the text, for sentence splitting and scoring: en, de, zh..."
)
columns = click.option(
    "--columns",
    metavar="FIELD=NAME,...",
    callback=lambda _, __, value: _pairs(value.split(",") if value else (), "context=Passage"),
    help="Your own column names, such as context=Passage,question=Q.",
)
skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Leave out rows that cannot be repaired, and record them."
)
plugins = click.option(
    "--plugins", metavar="A,B", help="Plugins to use, or none. `debiasqa plugins list` shows them."
)
set_options = click.option(
    "--set",
    "options",
    metavar="PLUGIN.OPTION=VALUE",
    multiple=True,
    callback=lambda _, __, values: _pairs(values, "plugin.option=1.5"),
    help="Set a plugin's option. Repeatable.",
)
device = click.option("--device", metavar="DEVICE", help="auto (CUDA when present), cpu, cuda or cuda:N.")
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16", "fp16"]),
    help="auto is mixed precision on CUDA, and fp32 on a CPU.",
)
