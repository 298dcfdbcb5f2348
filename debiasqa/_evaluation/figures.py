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
    figure = Figure(figsize=size, layout="constrained")  # Not pyplot, which keeps global state.
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e8ebef")
    return figure, axes


def svg(figure: Figure) -> str:
    """The same figure gives the same bytes. Text stays text, so the viewer's fonts cover any script."""
    text = io.StringIO()
    _save(figure, text, "svg", {"Date": None, "Creator": None})
    # The last bits of a coordinate differ between machines. They show in its last digit, and in hashed ids.
    image = _TAG.sub(lambda tag: _LONG_NUMBER.sub(lambda n: f"{float(n[0]):.3f}", tag[0]), text.getvalue())
    numbers: dict[str, int] = {}
    return _HASHED_ID.sub(lambda id_: f"n{numbers.setdefault(id_[0], len(numbers))}", image)


def pdf(figure: Figure) -> bytes:
    """With TrueType fonts, as publishers refuse matplotlib's usual Type 3."""
    content = io.BytesIO()
    _save(figure, content, "pdf", {"CreationDate": None, "Creator": None, "Producer": None})
    return content.getvalue()


def _save(figure: Figure, file: IO[Any], kind: str, metadata: dict[str, None]) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format=kind, metadata=metadata)


def data_uri(image: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(image.encode()).decode()


def risk_plot(by_set: Mapping[str, Mapping[str, Any]]) -> str:
    figure, axes = canvas("Questions answered, most confident first (%)", "Not an exact match (%)")
    curves = [judged["risk_coverage"] for judged in by_set.values()]
    lines = [axes.plot([p["coverage"] for p in curve], [p["risk"] for p in curve])[0] for curve in curves]
    axes.set_xlim(0, 100)
    axes.set_ylim(bottom=0)
    for text in axes.legend(lines, list(map(printable, by_set)), frameon=False).get_texts():
        text.set_parse_math(False)
    return svg(figure)
