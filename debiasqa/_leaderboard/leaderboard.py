"""From folders of results to the leaderboard's files."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._data.memory import Data
from debiasqa._evaluation.own_slices import OwnSlices, read_slices
from debiasqa._leaderboard import verify as verification
from debiasqa._leaderboard.boards import Board, narrowed, rank
from debiasqa._leaderboard.entries import read_entries, sliced
from debiasqa._leaderboard.flat import records
from debiasqa._leaderboard.overview import across_sets, full_names, glossary
from debiasqa._leaderboard.page_text import Section, board_section, published_section
from debiasqa._leaderboard.pages import pages
from debiasqa._leaderboard.plots import Plot, Styles, plots
from debiasqa._leaderboard.summary import summary_section
from debiasqa._store.folder import output_path
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import atomic, write_text
from debiasqa._util.spreadsheet import as_csv
from debiasqa._util.terminal import printable
from debiasqa._util.validation import public

_log = logging.getLogger("debiasqa")


@public
def leaderboard(
    results: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str] | None = None,
    verify: bool = False,
    data: Mapping[str, Data] | None = None,
    lead: str | None = None,
    methods: str | Sequence[str] | None = None,
    slices: OwnSlices | None = None,
) -> dict[str, Any]:
    """Rank the results of `bench`, `run` and `evaluate` under one folder or several.

    Args:
        results: Where to look, at any depth.
        out: Where to write Markdown, CSV, LaTeX, HTML and the plots. Without it, nothing is written.
        verify: Score every stored prediction again first.
        data: For `verify`, the source of each evaluation set, by its name.
        lead: The model whose results come first. Without it, the board with the most runs does.
        methods: The methods to show, in this order, as a list or joined by commas.
        slices: Your own, as in `score`. Each gets a column.

    Returns:
        `rows` as in the CSV file, the `files` written, the count `verified`, and the runs `left_out`.

    Raises:
        DebiasQAError: Some result is damaged, too new, there twice, or fails `verify`. It names them all.
    """
    if data and not verify:
        raise DebiasQAError("`data` would go unused. Pass `verify=True` too.")
    out = None if out is None else output_path(out)
    folders = [results] if isinstance(results, str | os.PathLike) else results
    entries, left_out = read_entries([Path(folder) for folder in folders])
    for run, reason in left_out.items():
        _log.warning("Left out %s: %s", run, reason)
    if verify:
        verification.verify(entries, data or {})
    boards = rank(sliced(entries, read_slices(slices)), lead)
    boards = narrowed(boards, methods) if methods else boards
    rows, written = records(boards), []
    if out is not None:
        # Only the presets follow the paper's protocol, so its figures say nothing of other runs.
        published = any(entry.result.config.get("preset") in ("paper", "base", "small") for entry in entries)
        sections = _sections(boards, summary=not methods) + ([(published_section(), {})] if published else [])
        drawn = {name: plot for _, some in sections for name, plot in some.items()}
        names = glossary(boards, [section for section, _ in sections])
        texts = (
            pages(sections, names, full_names(boards))
            | {"leaderboard.csv": as_csv(rows)}
            | {n: p.svg for n, p in drawn.items()}
        )
        for name, text in texts.items():
            write_text(out / name, printable(text))
            written.append(str(out / name))
        for name, plot in drawn.items():
            with atomic(path := (out / name).with_suffix(".pdf")) as draft:
                draft.write_bytes(plot.pdf)
            written.append(str(path))
    return {"rows": rows, "files": written, "verified": len(entries) * verify, "left_out": left_out}


def _sections(boards: Sequence[Board], *, summary: bool) -> list[tuple[Section, dict[str, Plot]]]:
    """Each with its plots, by file name. The summary takes the first board's first plot."""
    styles = Styles()
    sections = [
        (
            board_section(board, number),
            {f"plots/{number}-{plot.name}.svg": plot for plot in plots(board, styles)},
        )
        for number, board in enumerate(boards, 1)
    ]
    if across := across_sets(boards):
        sections.append((across, {}))
    if summary and (opening := summary_section(boards[0])):
        (first, drawn), *others = sections
        lead, *rest = drawn.items()
        return [(opening, dict([lead])), (first, dict(rest)), *others]
    return sections
