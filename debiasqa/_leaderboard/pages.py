"""Markdown, LaTeX and HTML. Whatever a template prints is escaped for its format."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2

from debiasqa._evaluation.figures import data_uri
from debiasqa._leaderboard.page_text import KEY, Section, one_line
from debiasqa._leaderboard.plots import Plot

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`'"}  # Else ligatures, or arguments of \\.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "†": r"\dag{}",
        "–": r"\textendash{}",
        "−": "$-$",
        "±": r"$\pm$",
    }
    | {"≈": r"$\approx$", "Δ": r"$\Delta$", "α": r"$\alpha$"}
)


def markdown_text(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line(value))


def latex_text(value: object) -> str:
    return re.sub("-(?=-)", "-{}", one_line(value).translate(_LATEX))


def pages(
    sections: Sequence[tuple[Section, Mapping[str, Plot]]],
    glossary: Sequence[str],
    full_names: Mapping[str, str],
) -> dict[str, str]:
    """By file name. Each section comes with its plots, by theirs."""
    sheets = [sheet for section, _ in sections for sheet in section.sheets]
    labels = sorted(
        {line[0].text.removesuffix(" †") for sheet in sheets for line in sheet.lines}, key=str.lower
    )
    given: dict[str, Any] = {"sections": sections, "key": [*glossary, *KEY], "data_uri": data_uri}
    given["methods"] = [(label, full_names.get(label)) for label in labels]
    escapes = {"md": markdown_text, "tex": latex_text, "html": None}
    tabular = template("tabular.tex.jinja", latex_text)
    return {
        f"leaderboard.{suffix}": template(f"page.{suffix}.jinja", escape).render(given)
        for suffix, escape in escapes.items()
    } | {f"tables/{sheet.key}.tex": tabular.render(sheet=sheet) for sheet in sheets}


def template(
    name: str, escape: Callable[[Any], str] | None, package: str = "debiasqa._leaderboard"
) -> jinja2.Template:
    """From a package's folder `templates`. Without `escape`, values are escaped as HTML."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package, "templates"),
        autoescape=escape is None,
        finalize=escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    ).get_template(name)
