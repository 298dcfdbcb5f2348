"""Checking that the runs given as one system differ only in their seed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from debiasqa._plugins.record import label
from debiasqa._store.copies import copied_answers, copied_record, seed_fault
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import model_hash, public_name
from debiasqa._store.private_paths import hide_paths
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
        fault = seed_fault(run.result)
        if fault:
            raise DebiasQAError(f"{run.folder.result} is damaged. {fault}")

    for first, second in combinations(range(len(runs)), 2):
        reason = _difference(histories[first], histories[second])
        if not reason:
            shared = _repeated(histories[first][-1], histories[second][-1])
            shared = shared or copied_answers(runs[first], runs[second])
            reason = f"they have {shared}" if shared else None
        if reason:
            raise DebiasQAError(
                f"{runs[first].folder.path} and {runs[second].folder.path} are not two seeds of one method: "
                f"{reason}. Narrow {system} to one."
            )


def _history(run: StoredSet) -> list[Result]:
    """List a result, and for an evaluation the results that led to its model, back to the training."""
    results = [run.result]
    visited = set()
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
    """Name what shows two trainings to be the same one, if anything does."""
    if first.seed is not None and first.seed == second.seed:
        return "the same seed"
    return copied_record(first, second)


def _difference(ours: Sequence[Result], theirs: Sequence[Result]) -> str | None:
    """Name the first thing in which two histories differ, among those that both record."""
    if [result.command for result in ours] != [result.command for result in theirs]:
        return "their models were made in different steps"
    for our_result, their_result in zip(ours, theirs, strict=True):
        first, second = _method(our_result), _method(their_result)
        if "the model's files" in first and "the model's files" in second:
            del first["the model"]  # The files decide, as a folder may have been renamed.
        for key, value in first.items():
            if key in second and second[key] != value:
                return f"they differ in {key}"
    return None


def _method(result: Result) -> dict[str, Any]:
    """Collect what decides a result besides its seed, by the words that a message uses for each part."""
    parts: dict[str, Any] = {"their plugins": label(result.plugins)}
    for plugin in result.plugins:
        for option, value in plugin.options.items():
            parts[f"{plugin.name}.{option}"] = hide_paths(value)  # As a `bench` cell stores it.
        if plugin.is_bundled:
            parts[f"the revision of {plugin.name}"] = plugin.revision
        else:
            parts[f"the version of {plugin.name}"] = plugin.version
            if plugin.code:
                parts[f"the code of {plugin.name}"] = plugin.code
    for tuned in result.tuned:  # The value that was chosen depends on the seed.
        parts[tuned.option] = hide_paths(tuned.asked)

    for role in ("train", "validation", "calibrate"):
        record = result.data.get(role)
        parts[f"their {role} data"] = record.sha256 if record else None
    for name in RunSettings.named(Use.RECIPE):
        if name in result.config:  # An evaluation has no training settings.
            parts[f"`{name}`"] = hide_paths(result.config[name])

    # The model that an evaluation scores differs by seed, and is judged by the rest of its history.
    if result.command == "run" or result.usage:
        model = result.model
        parts["the model"] = public_name(model.name)
        if model.revision:
            parts["the model's revision"] = model.revision
        if model.sha256:
            parts["the model's files"] = model.sha256
    return parts
