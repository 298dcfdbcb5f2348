"""Rendering the boards as Markdown, LaTeX and HTML, with their plots."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import NamedTuple

from debiasqa._evaluation.figures import data_uri
from debiasqa._leaderboard.markup import latex_text, markdown_text, template
from debiasqa._leaderboard.plots.board import board_plots
from debiasqa._leaderboard.plots.drawing import Plot
from debiasqa._leaderboard.plots.styles import Styles
from debiasqa._leaderboard.rows import Board, short_name
from debiasqa._leaderboard.sections.across_sets import across_sets_sections
from debiasqa._leaderboard.sections.board import board_section
from debiasqa._leaderboard.sections.key import key_notes
from debiasqa._leaderboard.sections.paper import paper_plugins, paper_section
from debiasqa._leaderboard.sections.summary import summary_section
from debiasqa._leaderboard.sheets import Section
from debiasqa._util.files import file_name

_PAPER_PRESETS = frozenset({"paper", "base", "small"})
"""The presets that follow the paper's protocol. Its figures say nothing of other runs."""


class _Part(NamedTuple):
    """A section with its plots, which are by the names of their SVG files."""

    section: Section
    plots: dict[str, Plot]


def render_pages(
    boards: Sequence[Board], *, with_summary: bool, presets: Set[str | None]
) -> dict[str, str | bytes]:
    """Return the content of each page, LaTeX table and plot, by its file's name. `presets` are the runs'."""
    parts, summary = _parts(boards, with_summary=with_summary)
    with_paper = not _PAPER_PRESETS.isdisjoint(presets)
    if with_paper:
        parts.append(_Part(paper_section(is_reproduced="paper" in presets), {}))

    every_part = [summary, *parts] if summary else parts
    sheets = [sheet for part in every_part for sheet in part.section.sheets]
    labels = {line.method for sheet in sheets for line in sheet.lines}
    titles = {row.label: row.title for board in boards for row in board.rows}
    values = {
        "summary": summary,
        "parts": parts,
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
    for part in every_part:
        for name, plot in part.plots.items():
            files[name] = plot.svg
            files[name.removesuffix(".svg") + ".pdf"] = plot.pdf
    return files


def _parts(boards: Sequence[Board], *, with_summary: bool) -> tuple[list[_Part], _Part | None]:
    """Return the boards' parts in their order, and the summary, which takes the first board's first plot."""
    styles = Styles()
    across_sets = across_sets_sections(boards)
    parts = []
    summary = None
    for board, key in zip(boards, _board_keys(boards), strict=True):
        plots = {f"plots/{key}-{plot.name}.svg": plot for plot in board_plots(board, styles)}
        if with_summary and board is boards[0] and (section := summary_section(board)):
            name = next(iter(plots))
            summary = _Part(section, {name: plots.pop(name)})
        if board.training_key in across_sets:
            parts.append(_Part(across_sets.pop(board.training_key), {}))
        parts.append(_Part(board_section(board, key), plots))
    return parts, summary


def _board_keys(boards: Sequence[Board]) -> list[str]:
    """Name each board's files after its model and its data, so that a further board does not rename them."""
    keys: list[str] = []
    for board in boards:
        words = ["orders" if board.ranks_orders else "evaluated"]
        if board.training:
            model = short_name(next(iter(board.models))) if len(board.models) == 1 else "models"
            source = board.training.source.removesuffix(".gz")
            words = [model, source.rpartition(".")[0] or source]
        plain = "-".join(_as_word(word) for word in [*words, board.test.name])
        key, count = plain, 1
        while key in keys:
            count += 1
            key = f"{plain}-v{count}"
        keys.append(key)
    return keys


def _as_word(text: str) -> str:
    """Shorten a name to what a file's name, a link and a LaTeX label can all hold as it is."""
    ascii_text = text.lower().encode("ascii", "replace").decode()
    words = file_name(ascii_text).replace("_", " ").replace("-", " ").split()
    return "-".join(words)[:40].strip("-.") or "x"
