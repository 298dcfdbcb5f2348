"""Checking that the runs given as one system differ only in their seed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from debiasqa._plugins.record import label
from debiasqa._store.copies import copied_answers, copied_record, seed_fault
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import model_hash, public_name
from debiasqa._store.result import Result
from debiasqa._store.settings import RunSettings, Use
from debiasqa._store.stored import StoredSet
from debiasqa._util.errors import DebiasQAError


def check_seeds(runs: Sequence[StoredSet], system: str) -> None:
    """Refuse runs of different methods, and one run given twice. `system` is "A" or "B"."""
    if len(runs) < 2:
        return
    histories = [_history(run) for run in runs]
    for run in runs:
        if fault := seed_fault(run.result):
            raise DebiasQAError(f"{run.folder.result} is damaged. {fault}")
    for (first, ours), (second, theirs) in combinations(zip(runs, histories, strict=True), 2):
        reason = _difference(ours, theirs)
        if not reason and (shared := _repeated(ours[-1], theirs[-1]) or copied_answers(first, second)):
            reason = f"they have {shared}"
        if reason:
            raise DebiasQAError(
                f"{first.folder.path} and {second.folder.path} are not two seeds of one method: {reason}. "
                f"Narrow {system} to one."
            )


def _history(run: StoredSet) -> list[Result]:
    """List a result, and for an evaluation the results that led to its model, back to the training."""
    results, visited = [run.result], set()
    while results[-1].command == "evaluate" and not results[-1].usage:
        model = results[-1].model
        folder = RunFolder.at(model.name)
        is_there = folder.result.is_file() and model.sha256 in (None, model_hash(model.name))
        if not is_there or model.name in visited:
            raise DebiasQAError(
                f"{run.folder.path} scores the model {model.name}, and no run folder of that name says how "
                "it was trained. So it cannot count as one seed among others. Compare it alone, or vouch for "
                "the seeds by passing their predictions files as a pattern, with `data`."
            )
        visited.add(model.name)
        results.append(folder.read_result())
    return results


def _repeated(first: Result, second: Result) -> str | None:
    if first.seed is not None and first.seed == second.seed:
        return "the same seed"
    return copied_record(first, second)


def _difference(ours: Sequence[Result], theirs: Sequence[Result]) -> str | None:
    """Name the first thing in which two histories differ. An older result may lack a setting or an option."""
    if [result.command for result in ours] != [result.command for result in theirs]:
        return "their models were made in different steps"
    for results in zip(ours, theirs, strict=True):
        first, second = map(_method, results)
        if "the model's files" in first.keys() & second.keys():  # A folder may have been renamed.
            del first["the model"]
        for key, value in first.items():
            if second.get(key, value) != value:
                return f"they differ in {key}"
    return None


def _method(result: Result) -> dict[str, Any]:
    """Collect what decides a result besides its seed."""
    parts: dict[str, Any] = {"their plugins": label(result.plugins)}
    for plugin in result.plugins:
        parts |= {f"{plugin.name}.{option}": value for option, value in plugin.options.items()}
        if not plugin.is_bundled:
            parts[f"the version of {plugin.name}"] = plugin.version
        if plugin.code and not plugin.is_bundled:
            parts[f"the code of {plugin.name}"] = plugin.code
    # A tuned option counts as asked, since its value follows the seed.
    parts |= {tuned.option: tuned.asked for tuned in result.tuned}

    for role in ("train", "validation", "calibrate"):
        record = result.data.get(role)
        parts[f"their {role} data"] = record.sha256 if record else None
    for name in RunSettings.named(Use.RECIPE):
        if name in result.config:
            parts[f"`{name}`"] = result.config[name]

    # The model that an evaluation scores differs by seed, and is judged by the rest of its history.
    if result.command == "run" or result.usage:
        model = result.model
        parts["the model"] = public_name(model.name)
        if model.revision:
            parts["the model's revision"] = model.revision
        if model.sha256:
            parts["the model's files"] = model.sha256
    return parts
