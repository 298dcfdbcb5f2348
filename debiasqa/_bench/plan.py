"""From a suite to its cells, and from cells to the jobs that share a trained model."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from debiasqa._bench.suite import TRAIN, Method, Suite
from debiasqa._errors import DebiasQAError
from debiasqa._evaluation.metrics import scorer_name
from debiasqa._inference.calibration import plan_tunings
from debiasqa._inference.sweep import plan_sweep
from debiasqa._runs.folder import RunFolder, file_name
from debiasqa._runs.result import read_result
from debiasqa._runs.run import FREE_TO_CHANGE, load_stack
from debiasqa._runs.settings import RunSettings, flag
from debiasqa._runs.spans import read_spans


@dataclass(frozen=True)
class Cell:
    """One method, trained on one subset with one seed, and scored on one set."""

    method: str
    subset: str
    data: str
    """The suite's name for the evaluation set."""
    settings: RunSettings
    """Those of the `debiasqa run` that gives the same scores, but for the control's size."""
    training: RunSettings
    """The same, without all that cannot change the trained model."""
    asked: dict[str, Any]

    @property
    def path(self) -> Path:
        subset = f"k{self.subset}" if self.subset[0].isdigit() else self.subset
        return Path(self.data, subset, f"{file_name(self.method.replace(',', '+'))}-seed{self.settings.seed}")

    def is_finished(self, out: Path, hashes: Mapping[str, str] | None = None) -> bool:
        """Refuse a damaged result, or one of another experiment. `hashes` are of the data, by name."""
        folder = RunFolder(out / self.path)
        if not folder.result.exists():
            return False
        result = read_result(folder.result)
        read_spans(folder.spans)
        scored, trained = result.data.get(f"eval/{self.data}"), result.data.get("train")
        if not (result.cell and scored and trained):
            raise DebiasQAError(f"{folder.path} holds a result that no suite wrote. Move it away.")
        before = result.cell.asked
        # A setting that only one side knows came with a later release.
        changes = [
            f"{key} was {before[key]!r}, and is now {now!r}"
            for key, now in self.asked.items()
            if before.get(key, now) != now
        ]
        changes += [
            f"the data '{name}' has other questions now"
            for name, was in ((TRAIN, trained.source_sha256), (self.data, scored.sha256))
            if (hashes or {}).get(name, was) != was
        ]
        if changes:
            raise DebiasQAError(
                f"{folder.path} holds another experiment: {'; '.join(changes)}. "
                "Delete it, or choose another --out."
            )
        return True


def plan_cells(suite: Suite, grids: Sequence[str], overrides: Mapping[str, Any]) -> list[Cell]:
    """The cells of `grids`, each once. A cell takes its sweep from whichever grid gives it one."""
    sweeps: dict[tuple[str, str, int, str], str | None] = {}
    wanted = []
    for name, grid in suite.grids.items():
        for seed, subset, method, data in product(grid.seeds, grid.subsets, grid.methods, grid.eval):
            key = method, subset, seed, data
            if grid.sweep and sweeps.get(key) not in (None, grid.sweep):
                raise DebiasQAError(f"Two grids give the method '{method}' different sweeps. Keep one.")
            sweeps[key] = grid.sweep or sweeps.get(key)
            wanted += [key] if name in grids else []
    cells = [_cell(suite, *key, {"sweep": sweeps[key], **overrides}) for key in dict.fromkeys(wanted)]
    owners: dict[str, str] = {}
    for cell in cells:
        if (owner := owners.setdefault(str(cell.path).lower(), cell.method)) != cell.method:
            raise DebiasQAError(
                f"The methods '{owner}' and '{cell.method}' would share a folder. Rename one."
            )
    return cells


def plan_jobs(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Group the cells that differ only after training."""
    jobs: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        key = cell.subset, json.dumps(cell.training.model_dump(mode="json"), sort_keys=True)
        jobs.setdefault(key, []).append(cell)
    return list(jobs.values())


def _cell(suite: Suite, name: str, subset: str, seed: int, data: str, overrides: Mapping[str, Any]) -> Cell:
    method = suite.methods.get(name, Method())
    given = {
        "plugins": name if method.plugins is None else method.plugins,
        "options": method.options,
        "answer_sentence": "all" if subset == "control" else subset,
        "seed": seed,
        # A source left blank is refused only if a cell that needs it has to run.
        "train": suite.data[TRAIN] or TRAIN,
        "eval": suite.data[data] or data,
    }
    try:
        settings = RunSettings.resolve(
            None, suite.settings | given | {k: v for k, v in overrides.items() if v is not None}
        )
        stack = load_stack(settings)
        plan_sweep(settings.sweep, stack)
        plan_tunings(stack)
    except DebiasQAError as error:
        raise DebiasQAError(f"In the method '{name}': {error}") from error
    scorer_name(settings.language)
    trained = [member for member in stack.members if member.trains]
    training = settings.model_copy(
        update={
            "plugins": sorted(member.spec for member in trained),
            "options": {f"{m.name}.{key}": value for m in trained for key, value in m.options.items()},
            "eval": [],
            "max_eval": None,
            "sweep": None,
        }
    )
    hidden = {*FREE_TO_CHANGE, "precision", "train", "eval", "plugins", "options"}
    asked = {flag(key): value for key, value in settings.model_dump(mode="json", exclude=hidden).items()}
    asked["--plugins"] = sorted(member.name for member in stack.members)
    asked |= {f"{m.name}.{key}": value for m in stack.members for key, value in m.options.items()}
    return Cell(name, subset, data, settings, training, asked)
