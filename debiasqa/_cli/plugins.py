"""`debiasqa plugins`."""

from __future__ import annotations

from typing import Any

import click
from rich.padding import Padding
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json


@click.group("plugins")
def command() -> None:
    """See, scaffold and check plugins."""


@command.command("list")
@options.json_flag
def list_(as_json: bool) -> None:
    """Show each plugin's package, hooks and options."""
    plugins = debiasqa.list_plugins()
    if as_json:
        print_json({"plugins": plugins})
        return
    out = console()
    for plugin in plugins:
        out.print(plugin["name"], style="bold", end="  ")
        if "error" in plugin:
            out.print(plugin["error"], style="red", end="\n\n")
            continue
        origin = f"{plugin['package']} {plugin['version']}; interface {plugin['interface']}"
        out.print(f"{origin}; hooks: {', '.join(plugin['hooks'])}", style="dim")
        out.print(Padding.indent(plugin["summary"], 2))
        out.print(Padding(_options(plugin), (0, 0, 1, 2), expand=False))


@command.command("new")
@click.argument("name")
@options.json_flag
def new(name: str, as_json: bool) -> None:
    """Write an installable plugin package into ./NAME/."""
    folder = debiasqa.new_plugin(name)
    if as_json:
        print_json({"name": name, "folder": str(folder)})
    else:
        click.echo(f"Wrote {folder}/. Next:\n  pip install -e ./{folder}\n  debiasqa plugins check {name}")


@command.command("check")
@click.argument("name")
@options.set_options
@options.json_flag
def check(name: str, options: dict[str, str] | None, as_json: bool) -> None:
    """Test a plugin, or a path/to/file.py:Class, on a tiny model."""
    from debiasqa.testing import CHECKS, check_plugin

    faults: dict[str, str | None] = dict.fromkeys(CHECKS)
    for title in CHECKS:
        try:
            check_plugin(name, title, options=options)
        except AssertionError as error:
            faults[title] = str(error)
    if as_json:
        print_json({"name": name, "faults": faults})
    else:
        for title, fault in faults.items():
            line = f"FAILED  {title}: {fault}" if fault else f"passed  {title}"
            console().print(line, style="red" if fault else None)
    if any(faults.values()):
        raise SystemExit(1)


def _options(plugin: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    for name, option in plugin["options"].items():
        default = "none" if option["default"] is None else option["default"]
        choices = f" ({' | '.join(map(str, option['choices']))})" if option["choices"] else ""
        table.add_row(f"{plugin['name']}.{name}={default}", option["description"] + choices)
    if plugin["forms"]:
        table.add_row(f"{plugin['name']}.form", f"A named set of options. ({' | '.join(plugin['forms'])})")
    return table
