"""The suite file."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import Field, PlainValidator

from debiasqa._bench.vary import Vary, check_vary
from debiasqa._data.by_text import Draw
from debiasqa._data.memory import Data, as_source
from debiasqa._plugins.specs import name_of
from debiasqa._store.settings import Options, PluginNames, read_toml, with_underscores
from debiasqa._util.bundled import suites_folder
from debiasqa._util.errors import DebiasQAError, choices
from debiasqa._util.validation import validated

TRAIN = "train"
"""The name of the training source under `[data]`."""

_MOST_CELLS = 10_000


def _subset(value: object) -> str:
    if not re.fullmatch(r"all|control|([1-4]|5\+)(@0(\.[0-9]*[1-9])?)?", str(value)):
        raise ValueError("Input should be 1, 2, 3, 4, '5+', 'all', 'control', or a mixture such as '1@0.8'")
    return str(value)


Subset = Annotated[str, PlainValidator(_subset)]
DataName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$")]

_SET_ELSEWHERE = {
    "train": "[data]",
    "eval": "[data]",
    "plugins": "[methods]",
    "options": "[methods]",
    "answer_sentence": "a grid's subsets",
    "answer_share": "a grid's subsets",
    "seed": "a grid's seeds",
    "sweep": "a grid",
    "vary": "a grid",
    "draw": "a line above [settings]",
    "public_questions": "a line above [settings]",
    "device": "`device`",
    "validation": "patience, which holds out training passages",
}
"""The settings that do not belong in [settings] or in `vary`, each with the place where it does."""


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class Method(_Table):
    """Plugins with their options."""

    plugins: PluginNames | None = None
    """Unless given, the method's name lists them."""
    options: Options = {}


class Grid(_Table):
    """A group of cells: every combination of its methods, evaluation sets, subsets, seeds and values."""

    methods: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1)
    eval: list[str] = Field(min_length=1)
    subsets: list[Subset] = Field(["1"], min_length=1)
    seeds: list[bool | int] = Field([0], min_length=1)
    """A boolean is kept as it is, so that the settings refuse it. `int` alone would make it 0 or 1."""
    sweep: str | None = None
    vary: Vary = {}
    """The values to try, by setting or by "plugin.option"."""

    @property
    def size(self) -> int:
        """Count the cells, as if each varied option applied to every method."""
        combinations = math.prod(len(values) for values in self.vary.values())
        return len(self.methods) * len(self.subsets) * len(self.seeds) * len(self.eval) * combinations


class Suite(_Table):
    """What a suite file holds."""

    draw: Draw | None = None
    """Unless it is given, it is "ids", or that of the cells which the suite finds in its folder."""
    public_questions: list[str] = []
    """The questions that a cell may name in its scores by question. It names the others by their rank."""
    settings: dict[str, Any] = {}
    data: dict[DataName, str]
    methods: dict[str, Method] = {}
    grids: dict[str, Grid] = Field(min_length=1)

    def with_data(self, sources: Mapping[str, Data]) -> Suite:
        """Return the suite with these sources in place of its own."""
        _check_names("data", list(sources), self.data)
        given = {name: as_source(source) for name, source in sources.items()}
        return self.model_copy(update={"data": self.data | given})

    def with_only(self, name: str, method: Method, grids: Sequence[str]) -> Suite:
        """Put one method in the place of all those of `grids`."""
        alone = {key: self.grids[key].model_copy(update={"methods": [name], "sweep": None}) for key in grids}
        return self.model_copy(update={"methods": {name: method}, "grids": alone})

    def without_varying(self, names: Collection[str]) -> Suite:
        """Stop varying these settings and options, to which the caller gives one value."""
        grids = {}
        for key, grid in self.grids.items():
            vary = {name: values for name, values in grid.vary.items() if name not in names}
            grids[key] = grid.model_copy(update={"vary": vary})
        return self.model_copy(update={"grids": grids})

    def plugins_of(self, method: str) -> set[str]:
        """Return the names of a method's plugins."""
        specs = self.methods.get(method, Method()).plugins
        return {name_of(spec.strip()) for spec in (method.split(",") if specs is None else specs)} - {"none"}

    def chosen(self, grids: Sequence[str]) -> list[str]:
        """Check the names of grids and return them. With none, return the names of all."""
        _check_names("grid", grids, self.grids)
        return list(grids or self.grids)


def bundled() -> dict[str, Path]:
    """Return the files of the bundled suites, by name."""
    return {path.stem: path for path in suites_folder().glob("*.toml")}


def read_suite(source: str | os.PathLike[str]) -> Suite:
    """Read a TOML file, or a bundled suite by its name."""
    name = os.fspath(source)
    if Path(name).is_file() or name.endswith(".toml"):
        path = Path(name)
    elif name in bundled():
        path = bundled()[name]
    else:
        raise DebiasQAError(
            f"'{name}' is neither a TOML file nor a bundled suite. {choices(name, bundled())}"
        )
    suite = validated(Suite, read_toml(path), lambda place: f"{name} is wrong at {place}: it")
    suite = suite.model_copy(update={"settings": with_underscores(suite.settings)})
    _check_suite(suite, name)
    return suite


def _check_suite(suite: Suite, name: str) -> None:
    """Refuse a suite whose tables do not fit together, or that is too large."""
    for setting in suite.settings:
        if setting in _SET_ELSEWHERE:
            raise DebiasQAError(f"{name} has {setting} in [settings]. Use {_SET_ELSEWHERE[setting]}.")
    if TRAIN not in suite.data:
        raise DebiasQAError(f'{name} has no training source. Add {TRAIN} = "SRC" under [data].')
    grids = suite.grids.values()
    cells = sum(grid.size for grid in grids)
    if cells > _MOST_CELLS:
        raise DebiasQAError(f"{name} has {cells:,} cells, more than the limit of {_MOST_CELLS:,}. Split it.")
    for grid_name, grid in suite.grids.items():
        _check_names("data", grid.eval, suite.data)
        try:
            _check_varied(suite, grid)
        except DebiasQAError as error:
            raise DebiasQAError(f"In the grid '{grid_name}' of {name}: {error}") from error
    for method in suite.methods:
        if not any(method in grid.methods for grid in grids):
            raise DebiasQAError(
                f"No grid of {name} lists the method '{method}'. Check its spelling, or remove it."
            )


def _check_varied(suite: Suite, grid: Grid) -> None:
    for setting in grid.vary:
        if setting in _SET_ELSEWHERE:
            raise DebiasQAError(f"vary has {setting}. Use {_SET_ELSEWHERE[setting]}.")
    plugins = {plugin for method in grid.methods for plugin in suite.plugins_of(method)}
    check_vary(grid.vary, plugins, grid.sweep)


def _check_names(kind: str, names: Sequence[str], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise DebiasQAError(f"The suite has no {kind} named '{name}'. {choices(name, known)}")
