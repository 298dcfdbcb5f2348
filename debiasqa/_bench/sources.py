"""Checking a suite's data before any training, and hashing it for the comparison with stored cells."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from debiasqa._bench.plan import Cell
from debiasqa._bench.questions import read_eval, read_source
from debiasqa._bench.suite import TRAIN, Suite
from debiasqa._data.sources import is_local
from debiasqa._store.folder import RunFolder
from debiasqa._store.settings import ScoringSettings
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import expanded


class SourceHashes:
    """The hashes of a suite's sources. Making them stops the suite if a source is bad."""

    def __init__(self, suite: Suite, cells: Sequence[Cell], names: set[str]) -> None:
        for name in sorted(names):
            if not suite.data[name]:
                raise DebiasQAError(
                    f"The suite leaves the data '{name}' to you. Pass `data={{'{name}': SRC}}`."
                )
        self._sources = suite.data
        self._hashes: dict[tuple[str, str], str] = {}  # By the source's name, and by how it is read.
        for cell in cells:
            for name in (cell.data, TRAIN):
                key = name, _reading(cell)
                if name in names and key not in self._hashes:
                    self._hashes[key] = _hash(name, cell)

    def of(self, cell: Cell) -> dict[str, str]:
        """Return the hashes of the sources that were read, by their names, as this cell reads them."""
        wanted = _reading(cell)
        return {name: sha256 for (name, reading), sha256 in self._hashes.items() if reading == wanted}

    def local_files(self) -> dict[str, str]:
        """Return the absolute paths of the sources on this machine, by their hashes."""
        return {
            sha256: str(expanded(self._sources[name]).absolute())
            for (name, _), sha256 in self._hashes.items()
            if is_local(self._sources[name])
        }


def data_to_check(suite: Suite, cells: Iterable[Cell], out: Path, *, dry_run: bool) -> set[str]:
    """Name the data to read. A set on the Hub is read only if a cell must run on it, or names another."""
    names = {name for name, source in suite.data.items() if is_local(source)}
    for cell in cells:
        if RunFolder(out / cell.path).result.exists():
            with suppress(DebiasQAError):  # Damage is reported with its cell.
                names |= _renamed_on_hub(suite, cell, out)
        elif not dry_run:
            names |= {TRAIN, cell.data}
    return names


def _renamed_on_hub(suite: Suite, cell: Cell, out: Path) -> set[str]:
    """Name the data for which a finished cell has another set on the Hub than the suite does."""
    records = RunFolder(out / cell.path).read_result().data
    names_by_role = {"train": TRAIN, "calibrate": TRAIN, f"eval/{cell.data}": cell.data}
    renamed = set()
    for role, name in names_by_role.items():
        if role in records:
            stored, wanted = records[role].source, suite.data[name]
            is_on_hub = "/" in stored  # A cell names a file without its path.
            if is_on_hub and wanted and stored != wanted:
                renamed.add(name)
    return renamed


def _reading(cell: Cell) -> str:
    """Describe the cell's varied settings that may change what is read from a source."""
    return json.dumps(
        {name: cell.varied[name] for name in cell.varied if name in ScoringSettings.model_fields}
    )


def _hash(name: str, cell: Cell) -> str:
    try:
        if name == TRAIN:
            return str(read_source(cell).pool.source_sha256)
        return read_eval(cell).selection.sha256
    except DebiasQAError as error:
        raise DebiasQAError(f"{error}\nTo use another source, pass `data={{'{name}': SRC}}`.") from error
