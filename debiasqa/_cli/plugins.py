"""`debiasqa plugins`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click
from rich.padding import Padding
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json


@click.group("plugins")
def command() -> None:
    """See, scaffold and check plugins and shortcuts."""


@command.command("list")
@options.json_flag
def list_(as_json: bool) -> None:
    """Show each plugin's package, hooks and options, and then the shortcuts."""
    plugins, shortcuts = debiasqa.list_plugins(), debiasqa.list_shortcuts()
    if as_json:
        print_json({"plugins": plugins, "shortcuts": shortcuts})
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
    out.print("Shortcuts", style="bold")
    for shortcut in shortcuts:
        about = (
            shortcut.get("error") or f"{shortcut['summary']} ({shortcut['package']} {shortcut['version']})"
        )
        out.print(f"  {shortcut['name']}  {about}")


@command.command("new")
@click.argument("name")
@click.option("--shortcut", is_flag=True, help="Write a shortcut, and not a plugin.")
@options.json_flag
def new(name: str, shortcut: bool, as_json: bool) -> None:
    """Write an installable plugin package into ./NAME/."""
    folder = debiasqa.new_plugin(name, shortcut=shortcut)
    if as_json:
        print_json({"name": name, "folder": str(folder)})
    else:
        check = f"debiasqa plugins check {name}" + " --shortcut" * shortcut
        click.echo(f"Wrote {folder}/. Next:\n  pip install -e ./{folder}\n  {check}")


@command.command("check")
@click.argument("name")
@options.set_options
@click.option("--shortcut", is_flag=True, help="NAME is a shortcut. An installed one needs no such flag.")
@options.json_flag
def check(name: str, options: dict[str, str] | None, shortcut: bool, as_json: bool) -> None:
    """Test a plugin on a tiny model, or a shortcut on the demo. NAME may be path/to/file.py:Class."""
    from debiasqa._plugins.discovery import installed
    from debiasqa.testing import CHECKS, SHORTCUT_CHECKS, check_plugin, check_shortcut

    shortcut |= name not in installed() and any(one["name"] == name for one in debiasqa.list_shortcuts())
    if shortcut and options:
        raise click.UsageError("A shortcut has no options to --set.")
    faults: dict[str, str | None] = dict.fromkeys(SHORTCUT_CHECKS if shortcut else CHECKS)
    run = check_shortcut if shortcut else partial(check_plugin, options=options)
    for title in faults:
        try:
            run(name, title)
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
