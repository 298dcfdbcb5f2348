"""The key to the tables: what their names and marks mean."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from debiasqa._leaderboard.names import PAPER_FORM, bundled_plugin
from debiasqa._leaderboard.rows import Board

_MARKS = (
    "Scores are means over seeds ± one standard deviation. First and later are the answer's sentence.",
    "Gap closed is the share of the F1 between the baseline (none) and the control that a method makes up. "
    "The control has no plugin, and trains on as many unfiltered questions.",
    "ΔF1 is the gain over the baseline. Its 95% interval covers the choice of test passages and of seeds. "
    "≈ marks a gain whose interval includes zero. On n passages, an interval is at least ±300/n (the rule "
    "of three), unless the row scores as the baseline does on every question.",
    "Inference ΔF1 is what a row's inference plugins add to the very models that they ran on. For a method "
    "that needs no training, ΔF1 is measured against those models too.",
    "Bold marks the best method and those within noise of it, if they clearly beat the baseline. "
    "† marks a method whose training or calibration read some of the test passages.",
    "A plain list of plugins is what --plugins runs, and other options follow in brackets. "
    f"A row marked {PAPER_FORM} has those of the CF-EQA paper.",
)


def key_notes(boards: Sequence[Board], other_plugins: Iterable[str]) -> list[str]:
    """Explain the plugins, the test sets and the marks. `other_plugins` are bundled ones that no row uses."""
    notes = [_plugins_note(boards, other_plugins), _sets_note(boards), *_MARKS]
    if any(row.needs_strict for board in boards for row in board.rows):
        notes.append(
            "Strict is an exact match in which a number's digits and sign count. EM takes 1250 for 12.50."
        )
    return notes


def _plugins_note(boards: Sequence[Board], other_plugins: Iterable[str]) -> str:
    titles = set()
    for name in other_plugins:
        bundled = bundled_plugin(name)
        if bundled:
            titles.add((name, bundled.title))
    for board in boards:
        for row in board.rows:
            titles.update((plugin.name, plugin.title) for plugin in row.plugins)

    meanings = ["none is no plugin"]
    meanings += [f"{name} is {title}" for name, title in sorted(titles) if title != name]
    return f"Methods: {'; '.join(meanings)}."


def _sets_note(boards: Sequence[Board]) -> str:
    meanings = []
    for board in boards:
        test = board.test
        source = test.source if test.title == test.name else f"{test.title} ({test.source})"
        meanings.append(f"{test.name} is {board.eval_questions:,} questions of {source}")
    return f"Test sets: {'; '.join(dict.fromkeys(meanings))}."
