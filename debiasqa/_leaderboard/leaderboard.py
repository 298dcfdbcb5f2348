"""From folders of results to the leaderboard's files."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._data.memory import Data
from debiasqa._errors import DebiasQAError
from debiasqa._files import atomic, write_text
from debiasqa._leaderboard import verify as verification
from debiasqa._leaderboard.boards import Board, rank
from debiasqa._leaderboard.entries import read_entries
from debiasqa._leaderboard.flat import records
from debiasqa._leaderboard.page_text import Section, board_section, published_section
from debiasqa._leaderboard.pages import pages
from debiasqa._leaderboard.plots import Plot, plots
from debiasqa._leaderboard.summary import summary_section
from debiasqa._spreadsheet import as_csv
from debiasqa._store.folder import output_path
from debiasqa._terminal import printable
from debiasqa._validation import public

_log = logging.getLogger("debiasqa")


@public
def leaderboard(
    results: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str] | None = None,
    verify: bool = False,
    data: Mapping[str, Data] | None = None,
    lead: str | None = None,
) -> dict[str, Any]:
    """Rank the results of `bench`, `run` and `evaluate` under one folder or several.

    Args:
        results: Where to look, at any depth.
        out: Where to write Markdown, CSV, LaTeX, HTML and the plots. Without it, nothing is written.
        verify: Score every stored prediction again first.
        data: For `verify`, the source of each evaluation set, by its name.
        lead: The model whose results come first. Without it, the board with the most runs does.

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
    boards = rank(entries, lead)
    rows, written = records(boards), []
    if out is not None:
        # Only the presets follow the paper's protocol, so its figures say nothing of other runs.
        published = any(entry.result.config.get("preset") in ("paper", "base", "small") for entry in entries)
        sections = _sections(boards) + ([(published_section(), {})] if published else [])
        drawn = {name: plot for _, some in sections for name, plot in some.items()}
        texts = pages(sections) | {"leaderboard.csv": as_csv(rows)} | {n: p.svg for n, p in drawn.items()}
        for name, text in texts.items():
            write_text(out / name, printable(text))
            written.append(str(out / name))
        for name, plot in drawn.items():
            with atomic(path := (out / name).with_suffix(".pdf")) as draft:
                draft.write_bytes(plot.pdf)
            written.append(str(path))
    return {"rows": rows, "files": written, "verified": len(entries) * verify, "left_out": left_out}


def _sections(boards: Sequence[Board]) -> list[tuple[Section, dict[str, Plot]]]:
    """Each with its plots, by file name. The summary takes the first board's first plot."""
    sections = [
        (board_section(board, number), {f"plots/{number}-{plot.name}.svg": plot for plot in plots(board)})
        for number, board in enumerate(boards, 1)
    ]
    if summary := summary_section(boards[0]):
        (first, drawn), *others = sections
        lead, *rest = drawn.items()
        return [(summary, dict([lead])), (first, dict(rest)), *others]
    return sections
