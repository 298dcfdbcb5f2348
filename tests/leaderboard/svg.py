"""Reading back what a plot shows, so that tests do not depend on how matplotlib lays it out."""

import re
from xml.etree import ElementTree


def x_ticks(path):
    return [_text(tick) for tick in _groups(_read(path), "xtick")]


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
    """Read each marker's value off the vertical axis, curve by curve."""
    root = _read(path)
    markers = root.findall(".//{*}g[@clip-path]/{*}use")
    if not markers:
        return []
    ticks = _groups(root, "ytick")
    (low_y, low), (high_y, high) = _height_and_value(ticks[0]), _height_and_value(ticks[-1])
    return [low + (high - low) * (float(marker.get("y")) - low_y) / (high_y - low_y) for marker in markers]


def _height_and_value(tick):
    return float(tick.find(".//{*}use").get("y")), float(_text(tick).replace("−", "-"))


def _read(path):
    return ElementTree.parse(path).getroot()


def _groups(element, kind):
    return [group for group in element.iterfind(".//{*}g") if group.get("id", "").startswith(f"{kind}_")]


def _text(group):
    return " ".join(text.text for text in group.iterfind(".//{*}text"))
