"""The parts of a page, as plain text that each format escapes in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from debiasqa._leaderboard.rows import Credit, Gain, Row, Spread, value_text


@dataclass(frozen=True)
class Cell:
    text: str
    order: float | None = None
    """What its column is sorted by, if not by the text."""
    bold: bool = False
    detail: str = ""
    """Shown after the text, in smaller type."""
    credit: Credit | None = None


EMPTY = Cell("–")


@dataclass(frozen=True)
class Line:
    method: str
    """The label by which the HTML page filters."""
    cells: Sequence[Cell]
    """The first names the line."""


@dataclass(frozen=True)
class Sheet:
    """A table as it is printed."""

    key: str
    """The name of its LaTeX file and label."""
    title: str
    headings: Sequence[str]
    lines: Sequence[Line]
    reference: Line | None = None
    """A line below the others, which is not ranked with them."""
    training: str = ""
    """The title of its training set, by which the HTML page filters."""


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str]
    sheets: Sequence[Sheet]
    details: Sequence[str] = ()
    """Notes that a reader can skip."""


def one_line(value: object) -> str:
    """Return a value as text, with a space for each line break or control character."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def marked(label: str, saw_eval_inputs: bool) -> str:
    """Add a dagger to the label of a method whose training or calibration read test passages."""
    return f"{label} †" if saw_eval_inputs else label


def name_cell(row: Row, label: str, detail: str = "") -> Cell:
    """Name a row, with its marks and with whose it is."""
    return Cell(marked(label, row.saw_eval_inputs), detail=detail, credit=row.credit)


def value_cell(value: Any) -> Cell:
    """Show the value of a varied setting or option."""
    if value is None:
        return EMPTY
    return Cell(value_text(value), order=value if type(value) in (int, float) else None)


def score_heading(part: str, metric: str) -> str:
    """Return a heading such as "Later F1"."""
    return f"{part.capitalize()} {'strict' if metric == 'strict' else metric.upper()}"


def score_cell(score: Spread | None, *, bold: bool = False, detail: str = "") -> Cell:
    if score is None:
        return EMPTY
    text = f"{score.mean:.1f}"
    if score.sd is not None:
        text += f" ± {score.sd:.1f}"
    return Cell(text, order=score.mean, bold=bold, detail=detail)


def gain_text(gain: Gain) -> str:
    """Return a gain with its sign, after "≈" if it may be noise."""
    text = signed(gain.value)
    return f"≈ {text}" if gain.is_noise else text


def interval_text(gain: Gain) -> str:
    """Return a gain's interval. An end that rounds to 0 keeps its sign, which shows whether 0 lies inside."""
    return f"{gain.low:+.1f} to {gain.high:+.1f}".replace("-", "−")


def signed(value: float) -> str:
    return f"{value:+z.1f}".replace("-", "−")
