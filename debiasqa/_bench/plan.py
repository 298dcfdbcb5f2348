"""From a suite to its cells, and from cells to the jobs that share a trained model."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from debiasqa._bench.suite import TRAIN, Method, Suite
from debiasqa._bench.vary import combinations, folder_label, is_option
from debiasqa._data.by_text import Draw
from debiasqa._evaluation.repeats import hide_question_texts
from debiasqa._model.sweep import plan_sweep
from debiasqa._plugins.record import PluginRecord
from debiasqa._readers.chat.model import ChatModel
from debiasqa._runner.load import load_stack
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Identity, changes, identity, public_name
from debiasqa._store.private_paths import hide_option_paths, hide_paths
from debiasqa._store.result import CellRecord, Result
from debiasqa._store.settings import CHAT_PREFIX, RunSettings
from debiasqa._store.stored import read_sets
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import file_name

_DECODING = ("max_answer", "whole_words", "null_threshold", "scorer")
"""The settings that act on a trained model's answers. Training depends on them only through validation."""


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
    draw: Draw = "ids"
    varied: Mapping[str, Any] = field(default_factory=dict)
    """Its value of each setting and "plugin.option" that its grid varies, with paths hidden."""
    public_questions: Sequence[str] = ()
    folder: str | None = None
    """Unless given, it is named after the method, the varied values and the seed."""

    @property
    def is_chat(self) -> bool:
        """Tell whether the model is a language model. That is not trained, but its plugins may measure it."""
        return self.settings.model.startswith(CHAT_PREFIX)

    @property
    def path(self) -> Path:
        """Return the cell's folder, relative to the suite's."""
        subset = file_name(f"k{self.subset}") if self.subset[0].isdigit() else self.subset
        name = self.method.replace(",", "+")
        if self.varied:
            name += f"-{folder_label(self.varied)}"
        return Path(self.data, subset, self.folder or f"{file_name(name)}-seed{self.settings.seed}")

    @property
    def scoring(self) -> tuple[Any, ...]:
        """Return what the cells of one model must share to be scored in one pass."""
        return self.data, self.settings.max_eval, *(getattr(self.settings, name) for name in _DECODING)

    @property
    def training(self) -> RunSettings:
        """Return the settings without all that cannot change the trained model."""
        unused = () if self.settings.validates else self.varied.keys() & _DECODING
        return self.settings.model_copy(
            update={
                **{name: RunSettings.model_fields[name].default for name in unused},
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

    def published(self, result: Result, *, ambiguous: int) -> Result:
        """Return the result as the cell stores it. It may be published, so it has no path or question.

        `ambiguous` counts the questions of the training source that the draw left out.
        """
        document = result.model_dump(mode="json")
        record = CellRecord(
            method=self.method,
            asked=self.identity().without_paths(),
            draw=self.draw,
            ambiguous_left_out=ambiguous,
            varied=dict(self.varied),
        )
        document["cell"] = record.model_dump(mode="json")
        config = document["config"]
        for name in config.keys() & ("model", "train"):
            config[name] = public_name(config[name])
        config["eval"] = [public_name(source) for source in config["eval"]]
        document["model"]["name"] = config["model"]
        for data in document["data"].values():
            data["source"] = public_name(data["source"])
        hide_option_paths(document)
        hide_question_texts(document, public=[*self.public_questions, *(config.get("fields") or {}).values()])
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
        if result.cell.draw != self.draw:
            changed = [f"its questions were drawn by {result.cell.draw}, and the suite draws by {self.draw}"]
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
    varied: str
    """The values that the grid gives it, as JSON."""


def plan_cells(suite: Suite, grids: Sequence[str], overrides: Mapping[str, Any]) -> list[Cell]:
    """List the cells of `grids`, each once. `overrides` are settings that win over the suite's."""
    given = {name: value for name, value in overrides.items() if value is not None}
    suite = suite.without_varying(given)
    cells: dict[str, Cell] = {}  # By their folders, in lower case, as some file systems ignore case.
    loaded: dict[tuple[str, str, str | None], dict[str, PluginRecord]] = {}
    for key, sweep in _keys_and_sweeps(suite, grids, given).items():
        try:
            settings = _settings(suite, key, {"sweep": sweep, **given})
            if (key.method, key.varied, sweep) not in loaded:
                loaded[key.method, key.varied, sweep] = _plugins(settings)
        except DebiasQAError as error:
            raise DebiasQAError(f"In the method '{key.method}': {error}") from error
        plugins = loaded[key.method, key.varied, sweep]
        cell = Cell(
            method=key.method,
            subset=key.subset,
            data=key.data,
            settings=settings,
            plugins=plugins,
            draw=suite.draw or "ids",
            varied=_checked_values(json.loads(key.varied), settings, plugins.values()),
            public_questions=suite.public_questions,
        )
        _check_folder(cell, cells.setdefault(str(cell.path).lower(), cell))
    return list(cells.values())


def _check_folder(cell: Cell, owner: Cell) -> None:
    """Refuse a cell whose folder belongs to another. Two grids may spell one value as 1 and as 1.0."""
    if owner.method != cell.method:
        raise DebiasQAError(
            f"The methods '{owner.method}' and '{cell.method}' would share a folder. Rename one."
        )
    if owner.varied != cell.varied or owner.settings.sweep != cell.settings.sweep:
        raise DebiasQAError(
            f"Two cells would share the folder {cell.path}. Write their values alike in vary."
        )


def plan_jobs(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Group the cells that differ only after training."""
    jobs: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        training_plugins = [plugin for plugin in cell.plugins.values() if plugin.role.trains]
        model = identity(cell.training, training_plugins, {}).digest()
        jobs.setdefault((cell.subset, model), []).append(cell)
    return list(jobs.values())


def _keys_and_sweeps(suite: Suite, grids: Sequence[str], given: Mapping[str, Any]) -> dict[_Key, str | None]:
    """List the cells of `grids`. Each takes its sweep from whichever grid of the suite gives it one."""
    sweeps: dict[_Key, str] = {}
    wanted = []
    for name, grid in suite.grids.items():
        for seed, subset, method, data in product(grid.seeds, grid.subsets, grid.methods, grid.eval):
            for values in combinations(grid.vary, suite.plugins_of(method)):
                model = {**suite.settings, **values, **given}.get("model")
                is_chat = str(model).startswith(CHAT_PREFIX)
                key = _Key(method, "all" if is_chat else subset, seed, data, json.dumps(values))
                if grid.sweep and sweeps.setdefault(key, grid.sweep) != grid.sweep:
                    raise DebiasQAError(f"Two grids give the method '{method}' different sweeps. Keep one.")
                if name in grids:
                    wanted.append(key)
    return {key: sweeps.get(key) for key in wanted}


def _settings(suite: Suite, key: _Key, given: Mapping[str, Any]) -> RunSettings:
    method = suite.methods.get(key.method, Method())
    values = json.loads(key.varied)
    options = {name: value for name, value in values.items() if is_option(name)}
    varied = {name: value for name, value in values.items() if not is_option(name)}
    sentence, _, share = key.subset.partition("@")
    of_cell = {
        "plugins": key.method if method.plugins is None else method.plugins,
        "options": method.options | options,
        "answer_sentence": "all" if key.subset == "control" else sentence,
        "answer_share": float(share) if share else None,
        "seed": key.seed,
        # A source left blank is refused only if a cell that needs it has to run.
        "train": suite.data[TRAIN] or TRAIN,
        "eval": suite.data[key.data] or key.data,
    }
    return RunSettings.resolve(None, {**suite.settings, **varied, **of_cell, **given})


def _checked_values(
    values: Mapping[str, Any], settings: RunSettings, plugins: Iterable[PluginRecord]
) -> dict[str, Any]:
    """Return varied values as the settings and the plugins have read them, with paths hidden."""
    checked = settings.model_dump(mode="json", include=set(values))
    for plugin in plugins:
        checked |= {f"{plugin.name}.{option}": value for option, value in plugin.options.items()}
    # A form is no option of its own, so it stays as it was given.
    return {name: hide_paths(checked.get(name, value)) for name, value in values.items()}


def _plugins(settings: RunSettings) -> dict[str, PluginRecord]:
    """Load a method's plugins, so that a mistake in them stops the suite before any training."""
    if settings.model.startswith(CHAT_PREFIX):
        ChatModel(settings.model).plugins(settings.plugins, settings.options)
    else:
        settings.check_trainable()
    stack = load_stack(settings)
    plan_sweep(settings.sweep, stack)
    return {member.spec: member.record() for member in stack.members}
