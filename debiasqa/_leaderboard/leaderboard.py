"""From folders of results to the leaderboard's files."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._data.memory import Data
from debiasqa._errors import DebiasQAError, explaining_file_errors
from debiasqa._files import output_path, write_text
from debiasqa._leaderboard import verify as verification
from debiasqa._leaderboard.boards import rank
from debiasqa._leaderboard.entries import read_entries
from debiasqa._leaderboard.flat import records
from debiasqa._leaderboard.pages import pages
from debiasqa._leaderboard.plots import plots
from debiasqa._leaderboard.sheets import board_section, published_section
from debiasqa._spreadsheet import as_csv
from debiasqa._terminal import printable

_log = logging.getLogger("debiasqa")


@explaining_file_errors()
def leaderboard(
    results: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str] | None = None,
    verify: bool = False,
    data: Mapping[str, Data] | None = None,
) -> dict[str, Any]:
    """Rank the results of `bench`, `run` and `evaluate` under one folder or several.

    Args:
        results: Where to look, at any depth.
        out: Where to write Markdown, CSV, LaTeX, HTML and the plots. Without it, nothing is written.
        verify: Score every stored prediction again first.
        data: For `verify`, the source of each evaluation set, by its name.

    Returns:
        `rows` as in the CSV file, the `files` written, the count `verified`, and the runs `left_out`.

    Raises:
        DebiasQAError: Some result is damaged, too new, there twice, or fails `verify`. It names them all.
    """
    if data and not verify:
        raise DebiasQAError("--data would go unused. Pass --verify too.")
    out = None if out is None else output_path(out)
    folders = [results] if isinstance(results, str | os.PathLike) else results
    entries, left_out = read_entries([Path(folder) for folder in folders])
    for run, reason in left_out.items():
        _log.warning("Left out %s: %s", run, reason)
    if verify:
        verification.verify(entries, data or {})
    boards = rank(entries)
    rows, written = records(boards), []
    if out is not None:
        sections = [
            (board_section(board), {f"plots/{number}-{plot.name}.svg": plot for plot in plots(board)})
            for number, board in enumerate(boards, 1)
        ]
        # Only the presets follow the paper's protocol, so its figures say nothing of other runs.
        if any(entry.result.config.get("preset") in ("paper", "small") for entry in entries):
            sections.append((published_section(), {}))
        files = pages(sections) | {"leaderboard.csv": as_csv(rows)}
        files |= {name: plot.svg for _, drawn in sections for name, plot in drawn.items()}
        for name, text in files.items():
            write_text(Path(out, name), printable(text))
            written.append(str(Path(out, name)))
    return {"rows": rows, "files": written, "verified": len(entries) * verify, "left_out": left_out}
