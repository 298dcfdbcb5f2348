"""Telling files, folders and Hub data sets apart."""

from __future__ import annotations

import os
import re
from pathlib import Path

from debiasqa._data.formats import read_file
from debiasqa._data.formats.arrow import read_saved_dataset
from debiasqa._data.formats.hub import read_hub
from debiasqa._data.formats.table import Header
from debiasqa._data.memory import InMemory, read_memory
from debiasqa._data.records import Records
from debiasqa._util.errors import DebiasQAError

DEMO = {
    f"demo:{split}": Path(__file__).with_name("demo") / f"demo-{split}.json" for split in ("train", "test")
}

_SUFFIXES = re.compile(r"(?<=.)(\.(arrow|csv|gz|json|jsonl|ndjson|parquet|tsv|txt|xlsx))+$", re.IGNORECASE)
_HUB = re.compile(
    r"(?P<name>[\w.-]{2,}(/[\w.-]+)?(@[\w./-]+)?)(:(?P<config>[\w.=-]+))?:(?P<split>\w[\w.+%-]*(\[.*\])?)"
)
_SOURCES = (
    "Pass a file (JSON, JSON Lines, CSV, TSV, xlsx or Parquet), a save_to_disk folder, "
    "or a Hub data set with its split, such as rajpurkar/squad:validation."
)


def open_source(source: str, columns: Header, encoding: str | None) -> tuple[str, Records]:
    """Return a source's name and its records. What is on disk wins over the Hub."""
    if isinstance(source, InMemory):
        return type(source.table).__name__.lower(), read_memory(source.table)
    # Unlike pathlib, os.path takes an impossible name or an unknown ~user for a file that is not there.
    path = os.path.expanduser(DEMO.get(source, source))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        return Path(path).resolve().name, read_saved_dataset(Path(path))
    if os.path.exists(path):  # noqa: PTH110
        return _SUFFIXES.sub("", Path(path).name), read_file(Path(path), columns, encoding)
    folder, _, split = path.rpartition(":")
    if folder and os.path.exists(Path(folder, "dataset_dict.json")):  # noqa: PTH110
        return f"{Path(folder).resolve().name}:{split}", read_saved_dataset(Path(folder), split)
    hub = _HUB.fullmatch(source)
    if hub and not _SUFFIXES.search(hub["name"]):
        return source, read_hub(hub["name"], hub["config"], hub["split"])
    if source.endswith(" in memory>"):
        raise DebiasQAError("it was in the memory of another call. Pass the data again.")
    raise DebiasQAError(f"there is no such file or folder. {_SOURCES}")


def is_local(source: str) -> bool:
    """Tell whether a source can be read without the Hub."""
    if isinstance(source, InMemory):
        return True
    path = os.path.expanduser(DEMO.get(source, source))  # noqa: PTH111
    folder = path.rpartition(":")[0]
    return os.path.exists(path) or os.path.exists(Path(folder, "dataset_dict.json"))  # noqa: PTH110
