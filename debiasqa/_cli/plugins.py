"""`debiasqa plugins`."""

from __future__ import annotations

from typing import Any

import click
from rich.padding import Padding
from rich.table import Table

import debiasqa
from debiasqa._cli import options
from debiasqa._cli.output import console, print_json
from debiasqa._cli.setting_flags import setting_flags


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
        origin = f"{plugin['package']} {plugin['version']}"
        out.print(f"{origin}; hooks: {', '.join(plugin['hooks'])}", style="dim")
        out.print(Padding.indent(plugin["summary"], 2))
        out.print(Padding(_option_table(plugin), (0, 0, 1, 2), expand=False))
    out.print("Shortcuts", style="bold")
    for shortcut in shortcuts:
        about = shortcut.get("error")
        if not about:
            about = f"{shortcut['summary']} ({shortcut['package']} {shortcut['version']})"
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
        return
    check = f"debiasqa plugins check {name}"
    if shortcut:
        check += " --shortcut"
    click.echo(f"Wrote {folder}/. Next:\n  pip install -e ./{folder}\n  {check}")


@command.command("check")
@click.argument("name")
@setting_flags("options")
@click.option("--shortcut", is_flag=True, help="NAME is a shortcut. An installed one needs no such flag.")
@options.json_flag
def check(name: str, options: dict[str, str] | None, shortcut: bool, as_json: bool) -> None:
    """Test a plugin on a tiny model, or a shortcut on the demo. NAME may be path/to/file.py:Class."""
    is_shortcut = shortcut or _names_only_a_shortcut(name)
    if is_shortcut and options:
        raise click.UsageError("A shortcut has no options to --set.")
    faults = _run_checks(name, options, is_shortcut)
    if as_json:
        print_json({"name": name, "faults": faults})
    else:
        for title, fault in faults.items():
            if fault:
                console().print(f"FAILED  {title}: {fault}", style="red")
            else:
                console().print(f"passed  {title}")
    if any(faults.values()):
        raise SystemExit(1)


def _names_only_a_shortcut(name: str) -> bool:
    """Tell whether an installed shortcut has this name, and no installed plugin has."""
    from debiasqa._plugins.discovery import installed

    return name not in installed() and any(shortcut["name"] == name for shortcut in debiasqa.list_shortcuts())


def _run_checks(name: str, options: dict[str, str] | None, is_shortcut: bool) -> dict[str, str | None]:
    """Run every check, and return its fault by its title. A check that passed has None."""
    from debiasqa.testing import CHECKS, SHORTCUT_CHECKS, check_plugin, check_shortcut  # They need torch.

    faults: dict[str, str | None] = {}
    titles = SHORTCUT_CHECKS if is_shortcut else CHECKS
    for title in titles:
        faults[title] = None
        try:
            if is_shortcut:
                check_shortcut(name, title)
            else:
                check_plugin(name, title, options=options)
        except AssertionError as error:
            faults[title] = str(error)
    return faults


def _option_table(plugin: dict[str, Any]) -> Table:
    """Make a table of a plugin's options, each with its default and its description."""
    table = Table.grid(padding=(0, 2))
    for name, option in plugin["options"].items():
        default = "none" if option["default"] is None else option["default"]
        description = option["description"]
        if option["choices"]:
            description += f" ({' | '.join(map(str, option['choices']))})"
        table.add_row(f"{plugin['name']}.{name}={default}", description)
    if plugin["forms"]:
        table.add_row(f"{plugin['name']}.form", f"A named set of options. ({' | '.join(plugin['forms'])})")
    return table
