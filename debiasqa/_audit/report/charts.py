"""The report's plots, as SVG data URIs. They hold none of the user's text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from debiasqa._evaluation.figures import canvas, data_uri, svg

_INK = "#2456a6"
_MUTED = "#a9b1bd"
_REFERENCE_COLOURS = ("#1b7a43", "#b3441e")


def spread_plot(spread: Mapping[str, Any], label: str) -> str:
    """Draw the answers' shares beside those that length alone would give."""
    figure, axes = canvas(label, "Share of answers (%)")
    x = np.arange(len(spread["observed"]))
    axes.bar(x - 0.2, list(spread["observed"].values()), 0.4, color=_INK, label="Answers")
    axes.bar(x + 0.2, list(spread["expected"].values()), 0.4, color=_MUTED, label="By length alone")
    axes.set_xticks(x, list(spread["observed"]))
    return _data_uri(figure)


def f1_plot(model: Mapping[str, Any], heading: str, changed: str) -> str:
    """Draw F1 against the answer's position, with intervals."""
    figure, axes = canvas(heading, "F1")
    f1 = model["f1"]
    value = np.array([interval["value"] for interval in f1.values()])
    low = np.array([interval["low"] for interval in f1.values()])
    high = np.array([interval["high"] for interval in f1.values()])
    x = np.arange(len(f1))
    errors = (value - low, high - value)
    axes.errorbar(x, value, errors, color=_INK, marker="o", capsize=4, label=f"{changed}, 95% interval")
    axes.axhline(model["f1_as_written"]["value"], color=_MUTED, linestyle="--", label="As written", zorder=1)
    for (name, score), color in zip(model["references"].items(), _REFERENCE_COLOURS, strict=False):
        axes.axhline(score["value"], color=color, linestyle=":", label=name.capitalize(), zorder=1)
    axes.set_xticks(x, list(f1))
    axes.set_xlim(-0.5, len(f1) - 0.5)
    axes.set_ylim(-2, 102)
    return _data_uri(figure)


def predicted_plot(predicted: Mapping[str, Mapping[str, float]]) -> str:
    """Draw the share of the predictions in each sentence, with a row for each sentence of the gold answer."""
    figure, axes = canvas("Predicted sentence (% of the row)", "Gold sentence")
    shares = np.array([list(row.values()) for row in predicted.values()])
    colours = LinearSegmentedColormap.from_list("ink", ["#f0f2f5", _INK])
    axes.pcolormesh(shares, cmap=colours, vmin=0, vmax=100, edgecolors="white")
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 55 else "black"
        axes.text(column + 0.5, row + 0.5, f"{share:.0f}", color=colour, ha="center", va="center")
    columns = list(next(iter(predicted.values())))
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
    axes.set_yticks(np.arange(len(predicted)) + 0.5, list(predicted))
    axes.invert_yaxis()
    return data_uri(svg(figure))


def logit_plot(means: Sequence[Mapping[str, float]], unit: str) -> str:
    """Draw the mean start and end logit against the `unit` of the window: "sentence" or "token"."""
    figure, axes = canvas(f"{unit.capitalize()} of the window", "Mean logit")
    places = [mean[unit] for mean in means]
    for end, colour, line in (("start", _INK, "-"), ("end", _REFERENCE_COLOURS[1], "--")):
        logits = [mean[end] for mean in means]
        axes.plot(places, logits, color=colour, linestyle=line, marker=".", label=end.capitalize())
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    return _data_uri(figure)


def _data_uri(figure: Figure) -> str:
    """Add the legend, and encode the figure."""
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return data_uri(svg(figure))
