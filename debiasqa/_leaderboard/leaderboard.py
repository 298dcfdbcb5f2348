"""From folders of results to the leaderboard's files."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._data.memory import Data
from debiasqa._evaluation.own_slices import OwnSlices, read_slices
from debiasqa._leaderboard.copies import with_text_names
from debiasqa._leaderboard.entries import with_model_hashes, with_own_slices
from debiasqa._leaderboard.pages import render_pages
from debiasqa._leaderboard.ranking import rank
from debiasqa._leaderboard.reading import read_entries
from debiasqa._leaderboard.records import records, run_records, varied_columns
from debiasqa._leaderboard.selection import select_methods
from debiasqa._leaderboard.verify import verify_entries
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
    lead: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    methods: str | Sequence[str] | None = None,
    slices: OwnSlices | None = None,
) -> dict[str, Any]:
    """Rank the results of `bench`, `run` and `evaluate` under one folder or several.

    Args:
        results: The folder or folders to search, at any depth.
        out: Where to write Markdown, CSV, LaTeX, HTML and the plots. Without it, nothing is written.
        verify: Score every stored prediction again first.
        data: For `verify`, the source of each evaluation set, by the set's name.
        lead: The model or the folder whose results come first, or several in order. Without it, the board
            with the most runs does.
        methods: The methods to show, in this order, as a list or joined by commas.
        slices: Your own slices, as in `score`. Each gets a column.

    Returns:
        A dict with the `rows` of the CSV file, which average over seeds, and with `runs`, which has a flat
        row for each seed. It also has the columns that a grid `varied`, the `files` that were written, how
        many results were `verified`, and the runs that were `left_out`, each with the reason.

    Raises:
        DebiasQAError: Some result is damaged, too new, there twice, or fails `verify`. It names them all.

    Example:
        ```python
        report = debiasqa.leaderboard("results", out="board")
        for row in report["rows"]:
            print(row["label"], row["all_f1"], row["delta_f1"])
        ```
    """
    if data and not verify:
        raise DebiasQAError("`data` would go unused. Pass `verify=True` too.")
    out_folder = None if out is None else output_path(out)

    entries, left_out = read_entries([Path(folder) for folder in _as_texts(results)])
    for run, reason in left_out.items():
        _log.warning("Left out %s: %s", run, reason)
    if verify:
        verify_entries(entries, data or {})

    entries = with_text_names(with_model_hashes(entries))
    entries = with_own_slices(entries, read_slices(slices))
    boards = rank(entries, _as_texts(lead or []))
    if methods:
        boards = select_methods(boards, methods)
    rows = records(boards)

    written = []
    if out_folder is not None:
        presets = {entry.result.config.get("preset") for entry in entries}
        files = render_pages(boards, with_summary=not methods, presets=presets)
        files["leaderboard.csv"] = as_csv(rows)
        written = _write(files, out_folder)
    return {
        "rows": rows,
        "runs": run_records(boards),
        "varied": varied_columns(boards),
        "files": written,
        "verified": len(entries) if verify else 0,
        "left_out": left_out,
    }


def _as_texts(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[str]:
    items = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(item) for item in items]


def _write(files: Mapping[str, str | bytes], folder: Path) -> list[str]:
    """Write the files into the folder, and return their paths."""
    for name, content in files.items():
        if isinstance(content, str):
            write_text(folder / name, printable(content))
        else:
            with atomic(folder / name) as draft:
                draft.write_bytes(content)
    return [str(folder / name) for name in files]
