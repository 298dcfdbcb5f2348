"""From a suite to its cells, and from cells to the jobs that share a trained model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from debiasqa._bench.suite import TRAIN, Method, Suite
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.chat.model import ChatModel
from debiasqa._runner.load import load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes, identity, public_name
from debiasqa._store.private_paths import hide_option_paths
from debiasqa._store.result import CellRecord, Result
from debiasqa._store.settings import CHAT_PREFIX, RunSettings
from debiasqa._store.stored import read_sets
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import file_name


@dataclass(frozen=True)
class Cell:
    """One method, trained on one subset with one seed, and scored on one set."""

    method: str
    subset: str
    data: str
    """The suite's name for the evaluation set."""
    settings: RunSettings
    """Those of the `debiasqa run` that gives the same scores, but for the control's size."""
    plugins: Mapping[str, PluginRecord]
    """By name, or by `path/to/file.py:Class`."""
    folder: str | None = None
    """Unless given, it is named after the method and the seed."""

    @property
    def is_chat(self) -> bool:
        """Tell whether the model is a language model. That is not trained, but its plugins may measure it."""
        return self.settings.model.startswith(CHAT_PREFIX)

    @property
    def path(self) -> Path:
        """Return the cell's folder, relative to the suite's."""
        subset = file_name(f"k{self.subset}") if self.subset[0].isdigit() else self.subset
        method = file_name(self.method.replace(",", "+"))
        return Path(self.data, subset, self.folder or f"{method}-seed{self.settings.seed}")

    @property
    def training(self) -> RunSettings:
        """Return the settings without all that cannot change the trained model."""
        return self.settings.model_copy(
            update={
                "plugins": sorted(spec for spec, plugin in self.plugins.items() if plugin.role.trains),
                "options": self.options(trains=True),
                "eval": [],
                "max_eval": None,
                "sweep": None,
            }
        )

    def options(self, *, trains: bool) -> dict[str, Any]:
        """Return every option of the plugins that act in training, or of the others."""
        plugins = [plugin for plugin in self.plugins.values() if plugin.role.trains == trains]
        return {f"{plugin.name}.{key}": value for plugin in plugins for key, value in plugin.options.items()}

    def identity(self) -> Identity:
        """Return the cell's identity, without its data."""
        return identity(self.settings, self.plugins.values(), {})

    def published(self, result: Result) -> Result:
        """Return the result as the cell stores it. It may be made public, so it holds no path."""
        document = result.model_dump(mode="json")
        record = CellRecord(method=self.method, asked=self.identity().without_paths())
        document["cell"] = record.model_dump(mode="json")
        config = document["config"]
        for name in config.keys() & ("model", "train"):
            config[name] = public_name(config[name])
        config["eval"] = [public_name(source) for source in config["eval"]]
        document["model"]["name"] = config["model"]
        for data in document["data"].values():
            data["source"] = public_name(data["source"])
        hide_option_paths(document)
        return Result.model_validate(document)

    def stored_identity(self, out: Path, hashes: Mapping[str, str]) -> Identity | None:
        """Return the identity of the cell's stored result, or None if it has none.

        A damaged result is refused, and so is one of another experiment. `hashes` are those of the data that
        could be read, by the suite's names.
        """
        folder = RunFolder(out / self.path)
        if not folder.result.exists():
            return None
        result = folder.read_result()
        read_sets(folder, result)  # It refuses damaged spans.
        scored = result.data.get(f"eval/{self.data}")
        trained = result.data.get("train") or result.data.get("calibrate")
        if not (result.cell and scored and (trained or result.usage)):
            raise DebiasQAError(f"{folder.path} holds a result that no suite wrote. Move it away.")

        stored = result.cell.asked
        stored.sources = {self.data: scored.whole_sha256}
        if trained and trained.source_sha256:
            stored.sources[TRAIN] = trained.source_sha256
        wanted = self.identity()
        wanted.sources = dict(hashes)
        changed = changes(stored, wanted)
        if changed:
            raise DebiasQAError(
                f"{folder.path} holds another experiment: {'; '.join(changed)}. "
                "Delete it, or choose another `out`."
            )
        return stored


class _Key(NamedTuple):
    """What tells one cell of a suite from another."""

    method: str
    subset: str
    seed: int
    data: str


def plan_cells(suite: Suite, grids: Sequence[str], overrides: Mapping[str, Any]) -> list[Cell]:
    """List the cells of `grids`, each once. `overrides` are settings that win over the suite's."""
    cells = []
    plugins: dict[tuple[str, str | None], dict[str, PluginRecord]] = {}
    methods_by_folder: dict[str, str] = {}
    is_chat = str(overrides.get("model") or suite.settings.get("model")).startswith(CHAT_PREFIX)
    for key, sweep in _keys_and_sweeps(suite, grids, is_chat=is_chat).items():
        try:
            settings = _settings(suite, key, {"sweep": sweep, **overrides})
            if (key.method, sweep) not in plugins:
                plugins[key.method, sweep] = _plugins(settings)
        except DebiasQAError as error:
            raise DebiasQAError(f"In the method '{key.method}': {error}") from error
        cell = Cell(key.method, key.subset, key.data, settings, plugins[key.method, sweep])
        # Some file systems ignore the case of letters.
        owner = methods_by_folder.setdefault(str(cell.path).lower(), cell.method)
        if owner != cell.method:
            raise DebiasQAError(
                f"The methods '{owner}' and '{cell.method}' would share a folder. Rename one."
            )
        cells.append(cell)
    return cells


def plan_jobs(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Group the cells that differ only after training."""
    jobs: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        training_plugins = [plugin for plugin in cell.plugins.values() if plugin.role.trains]
        model = identity(cell.training, training_plugins, {}).digest()
        jobs.setdefault((cell.subset, model), []).append(cell)
    return list(jobs.values())


def _keys_and_sweeps(suite: Suite, grids: Sequence[str], *, is_chat: bool) -> dict[_Key, str | None]:
    """List the cells of `grids`. Each takes its sweep from whichever grid of the suite gives it one."""
    sweeps: dict[_Key, str] = {}
    wanted = []
    for name, grid in suite.grids.items():
        subsets = ["all"] if is_chat else grid.subsets
        for seed, subset, method, data in product(grid.seeds, subsets, grid.methods, grid.eval):
            key = _Key(method, subset, seed, data)
            if grid.sweep and sweeps.setdefault(key, grid.sweep) != grid.sweep:
                raise DebiasQAError(f"Two grids give the method '{method}' different sweeps. Keep one.")
            if name in grids:
                wanted.append(key)
    return {key: sweeps.get(key) for key in wanted}


def _settings(suite: Suite, key: _Key, overrides: Mapping[str, Any]) -> RunSettings:
    method = suite.methods.get(key.method, Method())
    sentence, _, share = key.subset.partition("@")
    of_cell = {
        "plugins": key.method if method.plugins is None else method.plugins,
        "options": method.options,
        "answer_sentence": "all" if key.subset == "control" else sentence,
        "answer_share": float(share) if share else None,
        "seed": key.seed,
        # A source left blank is refused only if a cell that needs it has to run.
        "train": suite.data[TRAIN] or TRAIN,
        "eval": suite.data[key.data] or key.data,
    }
    given = {name: value for name, value in overrides.items() if value is not None}
    return RunSettings.resolve(None, suite.settings | of_cell | given)


def _plugins(settings: RunSettings) -> dict[str, PluginRecord]:
    """Load a method's plugins, so that a mistake in them stops the suite before any training."""
    if settings.model.startswith(CHAT_PREFIX):
        ChatModel(settings.model).plugins(settings.plugins, settings.options)
    else:
        settings.check_trainable()
    stack = load_stack(settings)
    plan_sweep(settings.sweep, stack)
    return {member.spec: member.record() for member in stack.members}
