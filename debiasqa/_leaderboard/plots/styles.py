"""The colour and the marker of each method."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.colors import hsv_to_rgb, to_hex

Style = Mapping[str, Any]
"""Keywords for matplotlib's `plot`."""

BASELINE_STYLE = {"color": "#7d8694", "marker": "x"}
CONTROL_STYLE = {"color": "#1b2029", "linestyle": "--"}

_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),  # Okabe and Ito's, for any eye.
    *("#7b3fb8", "#8c510a", "#b2182b", "#8a9a00"),
)
_MARKERS = "osD^vP*"


class Styles:
    """Gives the methods of one plot different colours. A method keeps its style wherever that is possible."""

    def __init__(self) -> None:
        self._kept: dict[str, Style] = {}

    def for_plot(self, labels: Iterable[str]) -> dict[str, Style]:
        """Return the style of each method of a plot, by its label."""
        styles: dict[str, Style] = {}
        # Those that were drawn before choose first.
        for label in sorted(set(labels), key=lambda label: (label not in self._kept, label)):
            taken = {style["color"] for style in styles.values()}
            if label == "none":
                styles[label] = BASELINE_STYLE
            elif label in self._kept and self._kept[label]["color"] not in taken:
                styles[label] = self._kept[label]
            else:
                marker = _MARKERS[len(self._kept) % len(_MARKERS)]
                styles[label] = {"color": self._free_colour(taken), "marker": marker}
                self._kept.setdefault(label, styles[label])
        return styles

    def _free_colour(self, taken: set[str]) -> str:
        """Choose the colour that the fewest methods have, among those that this plot lacks."""
        uses = Counter(style["color"] for style in self._kept.values())
        free = [colour for colour in _COLOURS if colour not in taken]
        if free:
            return min(free, key=lambda colour: uses[colour])
        hue = len(taken) * 0.618 % 1  # Steps of the golden ratio never come back to a hue.
        return to_hex(tuple(hsv_to_rgb((hue, 0.7, 0.7))))
