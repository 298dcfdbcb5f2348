"""Filling the report's template."""

from __future__ import annotations

from typing import Any

import jinja2

from debiasqa._audit.by_question import most_telling
from debiasqa._audit.findings import notes
from debiasqa._audit.report.charts import f1_plot, logit_plot, predicted_plot, spread_plot
from debiasqa._audit.report.excerpts import pieces
from debiasqa._shortcuts.registry import load_shortcut
from debiasqa._util.errors import clipped
from debiasqa._util.terminal import printable

_MOST_ROWS = 40
"""How many groups of questions a table shows."""


def render(findings: dict[str, Any]) -> str:
    """Turn an audit's document into a page that loads nothing else and runs no script."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("debiasqa._audit", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "decimal": "{:.1f}".format, "clipped": clipped}
    page = environment.get_template("audit.html").render(
        findings,
        say=load_shortcut(findings["shortcut"]).say,
        notes=notes(findings),
        pieces=pieces,
        most_telling=most_telling,
        most_rows=_MOST_ROWS,
        f1_plot=f1_plot,
        logit_plot=logit_plot,
        predicted_plot=predicted_plot,
        spread_plot=spread_plot,
    )
    return printable(page)
