"""From a suite to its cells, and from cells to the jobs that share a trained model."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from debiasqa._bench.suite import TRAIN, Method, Suite
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.chat.model import ChatModel
from debiasqa._runner.sequence import load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes, digest, identity, of_data, public_name
from debiasqa._store.result import CellRecord, Result
from debiasqa._store.settings import CHAT_PREFIX, RunSettings
from debiasqa._store.stored import read_sets
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import file_name

_log = logging.getLogger("debiasqa")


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
        """A language model is not trained. Its plugins measure it on the suite's training data."""
        return self.settings.model.startswith(CHAT_PREFIX)

    @property
    def path(self) -> Path:
        subset = file_name(f"k{self.subset}") if self.subset[0].isdigit() else self.subset
        name = f"{file_name(self.method.replace(',', '+'))}-seed{self.settings.seed}"
        return Path(self.data, subset, self.folder or name)

    @property
    def training(self) -> RunSettings:
        """The settings without all that cannot change the trained model."""
        specs = sorted(spec for spec, plugin in self.plugins.items() if plugin.role.trains)
        rest: dict[str, Any] = {
            "options": self.options(trains=True),
            "eval": [],
            "max_eval": None,
            "sweep": None,
        }
        return self.settings.model_copy(update={"plugins": specs, **rest})

    def options(self, *, trains: bool) -> dict[str, Any]:
        """Every option of the plugins that act in training, or of the others."""
        plugins = [plugin for plugin in self.plugins.values() if plugin.role.trains == trains]
        return {f"{plugin.name}.{key}": value for plugin in plugins for key, value in plugin.options.items()}

    def identity(self, hashes: Mapping[str, str]) -> Identity:
        """`hashes` are of the data that could be read, by the suite's names."""
        return identity(
            self.settings, self.plugins.values(), of_data({n: hashes.get(n) for n in (TRAIN, self.data)})
        )

    def published(self, result: Result) -> Result:
        """A cell's result may be made public, so files keep only their names."""
        config = result.config | {
            k: public_name(result.config[k]) for k in ("model", "train") if k in result.config
        }
        data = {
            role: r.model_copy(update={"source": public_name(r.source)}) for role, r in result.data.items()
        }
        return result.model_copy(
            update={
                "cell": CellRecord(method=self.method, asked=self.identity({})),
                "config": config | {"eval": list(map(public_name, config["eval"]))},
                "data": data,
                "model": result.model.model_copy(update={"name": config["model"]}),
            }
        )

    def stored_identity(self, out: Path, hashes: Mapping[str, str]) -> Identity | None:
        """None unless the cell is finished. Refuses a damaged result, or one of another experiment."""
        folder = RunFolder(out / self.path)
        if not folder.result.exists():
            return None
        result = folder.read_result()
        read_sets(folder, result)
        scored, trained = (
            result.data.get(f"eval/{self.data}"),
            result.data.get("train", result.data.get("calibrate")),
        )
        if not (result.cell and scored and (trained or result.usage)):
            raise DebiasQAError(f"{folder.path} holds a result that no suite wrote. Move it away.")
        stored = result.cell.asked | of_data(
            {self.data: scored.whole_sha256, TRAIN: trained.source_sha256 if trained else None}
        )
        if changed := changes(stored, self.identity(hashes)):
            raise DebiasQAError(
                f"{folder.path} holds another experiment: {'; '.join(changed)}. "
                "Delete it, or choose another `out`."
            )
        return stored


def plan_cells(suite: Suite, grids: Sequence[str], overrides: Mapping[str, Any]) -> list[Cell]:
    """The cells of `grids`, each once. A cell takes its sweep from whichever grid gives it one."""
    sweeps: dict[tuple[str, str, int, str], str | None] = {}
    wanted = []
    is_chat = str(overrides.get("model") or suite.settings.get("model")).startswith(CHAT_PREFIX)
    for name, grid in suite.grids.items():
        subsets = ["all"] if is_chat else grid.subsets
        for seed, subset, method, data in product(grid.seeds, subsets, grid.methods, grid.eval):
            key = method, subset, seed, data
            if grid.sweep and sweeps.get(key) not in (None, grid.sweep):
                raise DebiasQAError(f"Two grids give the method '{method}' different sweeps. Keep one.")
            sweeps[key] = grid.sweep or sweeps.get(key)
            wanted += [key] if name in grids else []

    cells = []
    plugins: dict[tuple[str, str | None], dict[str, PluginRecord]] = {}
    owners: dict[str, str] = {}
    for method, subset, seed, data in dict.fromkeys(wanted):
        sweep = sweeps[method, subset, seed, data]
        try:
            settings = _settings(suite, method, subset, seed, data, {"sweep": sweep, **overrides})
            if (method, sweep) not in plugins:
                plugins[method, sweep] = _plugins(method, settings)
        except DebiasQAError as error:
            raise DebiasQAError(f"In the method '{method}': {error}") from error
        cells.append(Cell(method, subset, data, settings, plugins[method, sweep]))
        if (owner := owners.setdefault(str(cells[-1].path).lower(), method)) != method:
            raise DebiasQAError(f"The methods '{owner}' and '{method}' would share a folder. Rename one.")
    return cells


def plan_jobs(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Group the cells that differ only after training."""
    jobs: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        trained = (plugin for plugin in cell.plugins.values() if plugin.role.trains)
        jobs.setdefault((cell.subset, digest(identity(cell.training, trained, {}))), []).append(cell)
    return list(jobs.values())


def _settings(
    suite: Suite, name: str, subset: str, seed: int, data: str, overrides: Mapping[str, Any]
) -> RunSettings:
    method = suite.methods.get(name, Method())
    sentence, _, share = subset.partition("@")
    given = {
        "plugins": name if method.plugins is None else method.plugins,
        "options": method.options,
        "answer_sentence": "all" if subset == "control" else sentence,
        "answer_share": float(share) if share else None,
        "seed": seed,
        # A source left blank is refused only if a cell that needs it has to run.
        "train": suite.data[TRAIN] or TRAIN,
        "eval": suite.data[data] or data,
    }
    return RunSettings.resolve(
        None, suite.settings | given | {k: v for k, v in overrides.items() if v is not None}
    )


def _plugins(method: str, settings: RunSettings) -> dict[str, PluginRecord]:
    if settings.model.startswith(CHAT_PREFIX):
        ChatModel(settings.model).plugins(settings.plugins, settings.options)
    else:
        settings.check_trainable()
    stack = load_stack(settings)
    plan_sweep(settings.sweep, stack)
    if not method.strip(", \t"):
        _log.warning(
            "A method has a blank name. It runs the plugins %s.", ",".join(settings.plugins) or "none"
        )
    return {member.spec: member.record() for member in stack.members}
