"""Reading back what a plot shows, so that tests do not depend on how matplotlib lays it out."""

import re
from xml.etree import ElementTree


def x_ticks(path):
    return [_text(tick) for tick in _groups(_read(path), "xtick")]


def y_ticks(path):
    return [_text(tick) for tick in _groups(_read(path), "ytick")]


def x_places(path):
    return [float(tick.find(".//{*}use").get("x")) for tick in _groups(_read(path), "xtick")]


def words(path):
    """List the texts but for the ticks, which matplotlib chooses: titles, legend and a heat map's scores."""
    root = _read(path)
    ticks = _groups(root, "xtick") + _groups(root, "ytick")
    tick_texts = {text for tick in ticks for text in tick.iterfind(".//{*}text")}
    return sorted(text.text for text in root.iterfind(".//{*}text") if text not in tick_texts)


def legend_colours(path):
    """Return the colour of each line in the legend, by its label."""
    [legend] = _groups(_read(path), "legend")
    colours = {}
    for line, label in zip(_groups(legend, "line2d"), _groups(legend, "text"), strict=True):
        colours[_text(label)] = re.search(r"stroke: (#\w+)", line.find("{*}path").get("style"))[1]
    return colours


def plotted_values(path):
    """Read each marker's value off the axis of F1, curve by curve."""
    root = _read(path)
    markers = root.findall(".//{*}g[@clip-path]/{*}use")
    if not markers:
        return []
    ticks = _groups(root, "ytick")
    axis = "y"
    if not re.fullmatch(r"[−\d.]+", _text(ticks[0])):  # The plot by question lies on its side.
        axis, ticks = "x", _groups(root, "xtick")
    (start, low), (end, high) = _place_and_value(ticks[0], axis), _place_and_value(ticks[-1], axis)
    return [low + (high - low) * (float(marker.get(axis)) - start) / (end - start) for marker in markers]


def _place_and_value(tick, axis):
    return float(tick.find(".//{*}use").get(axis)), float(_text(tick).replace("−", "-"))


def _read(path):
    return ElementTree.parse(path).getroot()


def _groups(element, kind):
    return [group for group in element.iterfind(".//{*}g") if group.get("id", "").startswith(f"{kind}_")]


def _text(group):
    return " ".join(text.text for text in group.iterfind(".//{*}text"))
