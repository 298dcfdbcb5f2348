"""Rendering the boards as Markdown, LaTeX and HTML, with their plots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from debiasqa._evaluation.figures import data_uri
from debiasqa._leaderboard.markup import latex_text, markdown_text, template
from debiasqa._leaderboard.plots import Plot, Styles, board_plots
from debiasqa._leaderboard.rows import Board
from debiasqa._leaderboard.sections.across_sets import across_sets_section
from debiasqa._leaderboard.sections.board import board_section
from debiasqa._leaderboard.sections.key import key_notes
from debiasqa._leaderboard.sections.paper import paper_plugins, paper_section
from debiasqa._leaderboard.sections.summary import summary_section
from debiasqa._leaderboard.sheets import Section


class _Part(NamedTuple):
    """A section with its plots, which are by the names of their SVG files."""

    section: Section
    plots: dict[str, Plot]


def render_pages(boards: Sequence[Board], *, with_summary: bool, with_paper: bool) -> dict[str, str | bytes]:
    """Return the content of each page, LaTeX table and plot, by its file's name."""
    parts = _parts(boards, with_summary=with_summary, with_paper=with_paper)
    sheets = [sheet for part in parts for sheet in part.section.sheets]
    labels = {line[0].text.removesuffix(" †") for sheet in sheets for line in sheet.lines}
    titles = {row.label: row.title for board in boards for row in board.rows}
    values = {
        "sections": parts,
        "key": key_notes(boards, paper_plugins() if with_paper else ()),
        "methods": [(label, titles.get(label)) for label in sorted(labels, key=str.lower)],
        "data_uri": data_uri,
    }

    files: dict[str, str | bytes] = {
        "leaderboard.md": template("page.md.jinja", markdown_text).render(values),
        "leaderboard.tex": template("page.tex.jinja", latex_text).render(values),
        "leaderboard.html": template("page.html.jinja", escape=None).render(values),
    }
    tabular = template("tabular.tex.jinja", latex_text)
    for sheet in sheets:
        files[f"tables/{sheet.key}.tex"] = tabular.render(sheet=sheet)
    for part in parts:
        for name, plot in part.plots.items():
            files[name] = plot.svg
            files[name.removesuffix(".svg") + ".pdf"] = plot.pdf
    return files


def _parts(boards: Sequence[Board], *, with_summary: bool, with_paper: bool) -> list[_Part]:
    styles = Styles()
    parts = []
    for number, board in enumerate(boards, 1):
        plots = {f"plots/{number}-{plot.name}.svg": plot for plot in board_plots(board, styles)}
        parts.append(_Part(board_section(board, number), plots))

    summary = summary_section(boards[0]) if with_summary else None
    if summary:
        # The first board's first plot moves up into the summary.
        first_plots = parts[0].plots
        name = next(iter(first_plots))
        parts.insert(0, _Part(summary, {name: first_plots.pop(name)}))

    across_sets = across_sets_section(boards)
    if across_sets:
        parts.append(_Part(across_sets, {}))
    if with_paper:
        parts.append(_Part(paper_section(), {}))
    return parts
