"""Templates that escape whatever they print, so that a user's text stays text in every format."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import jinja2

from debiasqa._leaderboard.sheets import one_line

_MARKDOWN_SPECIAL = re.compile(
    r"""
    [\\`*_\[\]<>|&~$\#!@]  # Markup.
    | :(?=//)              # The colon of "http://", which would start a link.
    | (?<=www)\.           # The dot of "www.", likewise.
    """,
    re.VERBOSE,
)

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Without braces, these would form ligatures, or be taken for an argument of the \\ before them.
    | {character: "{" + character + "}" for character in "[]*`'"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "†": r"\dag{}",
        "–": r"\textendash{}",
        "−": "$-$",
        "±": r"$\pm$",
        "≈": r"$\approx$",
        "Δ": r"$\Delta$",
        "α": r"$\alpha$",
    }
)


class _Address(str):
    """A link's target in which no character means anything to Markdown."""

    __slots__ = ()


def link_target(link: str) -> str:
    """Percent-encode whatever could end a link or a table's cell in Markdown."""
    return _Address(quote(link, safe=":/?#@&=+%,"))


def markdown_text(value: object) -> str:
    """Escape a value for one line of Markdown."""
    if isinstance(value, _Address):
        return value
    return _MARKDOWN_SPECIAL.sub(lambda match: "\\" + match[0], one_line(value))


def latex_text(value: object) -> str:
    """Escape a value for one line of LaTeX."""
    text = one_line(value).translate(_LATEX_ESCAPES)
    return re.sub("-(?=-)", "-{}", text)  # LaTeX would join two hyphens into a dash.


def template(
    name: str, escape: Callable[[Any], str] | None, package: str = "debiasqa._leaderboard"
) -> jinja2.Template:
    """Load a template from a package's folder `templates`. Without `escape`, it escapes values as HTML."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "templates"),
        autoescape=escape is None,
        finalize=escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["link_target"] = link_target
    return environment.get_template(name)
