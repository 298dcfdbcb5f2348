"""What all plots share, and the plot of an evaluation."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Mapping
from typing import IO, Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from debiasqa._util.terminal import printable

_HASHED_ID = re.compile(r'(?:(?<= id=")|(?<=href="#)|(?<="url\(#))[a-z][0-9a-f]{10}\b')
_TAG = re.compile(r"<[^>]*>")
_LONG_NUMBER = re.compile(r"\d+\.\d{4,}")


def canvas(x_label: str, y_label: str, size: tuple[float, float] = (4.4, 3)) -> tuple[Figure, Axes]:
    """Return an empty figure and its axes, in the style that all plots share."""
    figure = Figure(figsize=size, layout="constrained")  # Not pyplot, which keeps global state.
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e8ebef")
    return figure, axes


def svg(figure: Figure) -> str:
    """Render a figure as SVG, with the same bytes on any machine.

    Text stays text, so the viewer's fonts cover any script.
    """
    text = io.StringIO()
    _save(figure, text, "svg", {"Date": None, "Creator": None})
    # The last bits of a coordinate differ between machines. They show in its last digit, and in hashed ids.
    image = _TAG.sub(_round_coordinates, text.getvalue())
    return _number_ids(image)


def _round_coordinates(tag: re.Match[str]) -> str:
    return _LONG_NUMBER.sub(lambda number: f"{float(number[0]):.3f}", tag[0])


def _number_ids(image: str) -> str:
    """Replace matplotlib's hashed ids with n0, n1 and so on, in the order in which they appear."""
    hashed_ids = dict.fromkeys(_HASHED_ID.findall(image))
    new_ids = {hashed: f"n{number}" for number, hashed in enumerate(hashed_ids)}
    return _HASHED_ID.sub(lambda match: new_ids[match[0]], image)


def pdf(figure: Figure) -> bytes:
    """Render a figure as PDF. Its fonts are TrueType, as publishers refuse matplotlib's usual Type 3."""
    content = io.BytesIO()
    _save(figure, content, "pdf", {"CreationDate": None, "Creator": None, "Producer": None})
    return content.getvalue()


def _save(figure: Figure, file: IO[Any], kind: str, metadata: dict[str, None]) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format=kind, metadata=metadata)


def data_uri(image: str) -> str:
    """Encode an SVG image as a URI that a page can embed."""
    return "data:image/svg+xml;base64," + base64.b64encode(image.encode()).decode()


def risk_plot(by_set: Mapping[str, Mapping[str, Any]]) -> str:
    """Draw each evaluation set's risk against its coverage, as SVG."""
    figure, axes = canvas("Questions answered, most confident first (%)", "Not an exact match (%)")
    lines = []
    for judged in by_set.values():
        curve = judged["risk_coverage"]
        lines += axes.plot([point["coverage"] for point in curve], [point["risk"] for point in curve])
    axes.set_xlim(0, 100)
    axes.set_ylim(bottom=0)
    legend = axes.legend(lines, [printable(name) for name in by_set], frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A dollar sign in a set's name is no formula.
    return svg(figure)
