"""Finding and reading result files."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Self

import pydantic

from debiasqa._data.sources import DEMO
from debiasqa._evaluation.own_slices import members, warn_of_absent
from debiasqa._evaluation.slices import flat
from debiasqa._plugins.record import label
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import digest, public_name
from debiasqa._store.result import DataRecord, Result, Usage
from debiasqa._store.settings import RunSettings, ScoringSettings, Use
from debiasqa._store.stored import StoredSet, read_sets
from debiasqa._util.errors import DebiasQAError

UNKNOWN = "unknown"
"""The subset of a model that was only evaluated."""

_ADDED_LATER = {name: one.default for name, one in RunSettings.model_fields.items() if not one.default}
"""An older result lacks the settings that came after it. Each of those is off unless it is set."""

_Percent = Annotated[float, pydantic.Field(ge=0, le=100)]
_SECONDS = pydantic.TypeAdapter(Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)])


class Slice(pydantic.BaseModel):
    n: int
    em: _Percent | None
    f1: _Percent | None

    @pydantic.model_validator(mode="after")
    def _scored(self) -> Self:
        if self.n and None in (self.em, self.f1):
            raise ValueError("a score is missing")
        return self


@dataclass(frozen=True)
class Entry(StoredSet):
    """One run's scores on one evaluation set."""

    train: DataRecord | None
    """None for a result of `evaluate`, which does not know how its model was trained."""
    slices: dict[str, Slice]
    """By "all", "first", "later" and each position."""
    sweep: dict[str, float]
    """F1 for each value of a swept option."""
    f1_without_inference: float | None
    train_seconds: float
    recipe: dict[str, Any]
    subset: str
    share: float | None
    """Of the training answers that lie in the subset's sentence, unless all do."""
    max_train: int | None
    own_slices: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.folder.result

    @property
    def seed(self) -> int:
        return self.result.seed or 0

    @property
    def plugins(self) -> str:
        return label(self.result.plugins)

    @property
    def model(self) -> str:
        """Without the path of a local one."""
        return public_name(self.result.model.name)

    @property
    def usage(self) -> Usage | None:
        """Only for a language model's cell, which is ranked against the other cells of that model."""
        return self.result.usage.get(self.name) if self.result.cell else None

    @property
    def method(self) -> dict[str, str]:
        """Each plugin's version and options. A tuned option is as asked, since its value follows the seed."""
        plugins = self.result.plugins
        options = {f"{p.name}.{key}": value for p in plugins for key, value in p.options.items()}
        if not (self.train or self.usage):  # Only their answers tell two such models of one name apart.
            answers = self.spans.model_dump(exclude=None if self.spans.failed else {"failed"})
            options |= {"model": self.model, "answers": digest(answers)}
        options |= {tuned.option: tuned.asked for tuned in self.result.tuned}
        return {f"{p.name} version": p.version for p in plugins if not p.is_bundled} | {
            key: _text(value) for key, value in options.items()
        }


def read_entries(folders: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """Every result under `folders`, and why any run there cannot be ranked. Damage is an error."""
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise DebiasQAError(f"There is no folder {absent[0]}. Pass the `out` of `debiasqa bench` or `run`.")
    marks = ("result.json", "spans.json", "run.json")
    runs = {file.parent.resolve(): file.parent for f in folders for mark in marks for file in f.rglob(mark)}
    entries: list[Entry] = []
    left_out, faults = {}, []
    for run in map(RunFolder, sorted(runs.values())):
        try:
            result = run.read_result() if run.result.exists() else None
            if reason := _unranked(result):
                left_out[str(run.path)] = reason
            elif result:
                entries += map(_entry, read_sets(run, result))
        except DebiasQAError as error:
            faults.append(str(error))
    refuse(faults)
    if not entries:
        reasons = "".join(f"\n  {run}: {reason}" for run, reason in left_out.items())
        raise DebiasQAError(f"There is no result to rank in {', '.join(map(str, folders))}.{reasons}")
    return entries, left_out


def completed(entries: Sequence[Entry]) -> list[Entry]:
    """Fill in what older results lack from newer ones, so that their seeds still share a row.

    An option that a plugin gained later had its default. A local model that was stored without a hash is
    the one of that name, if there is only one.
    """
    results = [entry.result for entry in entries]
    defaults = {
        (plugin.name, plugin.is_bundled or plugin.version): plugin.options | plugin.defaults
        for result in results
        for plugin in result.plugins
        if plugin.defaults is not None
    }
    hashed = {(public_name(r.model.name), r.model.sha256): r.model for r in results if r.model.sha256}

    def complete(entry: Entry) -> Entry:
        model = entry.result.model
        namesakes = [other for (name, _), other in hashed.items() if name == entry.model]
        if len(namesakes) == 1 and not (model.sha256 or model.revision):
            [model] = namesakes
        plugins = [
            p.model_copy(
                update={"options": defaults.get((p.name, p.is_bundled or p.version), {}) | p.options}
            )
            for p in entry.result.plugins
        ]
        return replace(entry, result=entry.result.model_copy(update={"model": model, "plugins": plugins}))

    return list(map(complete, entries))


def sliced(entries: Sequence[Entry], slices: Mapping[str, Set[str]]) -> list[Entry]:
    """With F1 on the user's own slices, of which a set may have no question."""
    warn_of_absent(slices, {id_ for entry in entries for id_ in entry.spans.ids} if slices else set())

    def means(entry: Entry) -> dict[str, float | None]:
        by_name = members(slices, entry.spans.ids).items()
        return {
            name: fmean(entry.spans.f1[n] for n in numbers) if numbers else None for name, numbers in by_name
        }

    return [replace(entry, own_slices=means(entry)) for entry in entries]


def refuse(faults: Sequence[str]) -> None:
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise DebiasQAError(f"No leaderboard was written. Mend or remove these results:{listed}")


def _unranked(result: Result | None) -> str | None:
    if result is None:
        return "it has no result.json, so the run is unfinished."
    if any(record.source in DEMO for record in result.data.values()):
        return "it used the demo corpus, which is no benchmark. Give the suite real data with `data`."
    return None


def _entry(stored: StoredSet) -> Entry:
    result, name, path = stored.result, stored.name, stored.folder.result
    trained, plain = result.command == "run", result.without_inference_plugins
    # An evaluated model's null threshold is its own, and no part of a recipe.
    shared = RunSettings.named(Use.RECIPE) if trained else ScoringSettings.named(Use.RECIPE)
    shared = [key for key in shared if trained or key != "null_threshold"]
    if result.cell and result.usage:
        shared = [key for key in shared if key in ScoringSettings.named(Use.CHAT | Use.ANY_READER)]
    try:
        config = _ADDED_LATER | result.config
        keys = (*shared, "answer_sentence", "answer_share", "max_train") if trained else shared
        settings = RunSettings(**{key: config[key] for key in keys if config[key] is not None})
        entry = Entry(
            **vars(stored),
            train=result.data["train"] if trained else None,
            slices=_slices(result.scores[name]),
            sweep={str(point.value): _f1(point.scores[name]) for point in result.sweep},
            f1_without_inference=_f1(plain.scores[name]) if plain else None,
            train_seconds=_SECONDS.validate_python(result.timings["train_seconds"]),
            # A loop of the user's own may leave its recipe unknown.
            recipe={key: None if config[key] is None else getattr(settings, key) for key in shared},
            subset=settings.answer_sentence if trained else UNKNOWN,
            share=None if settings.answer_share == 1 else settings.answer_share,
            max_train=settings.max_train,
        )
    except KeyError as error:
        raise DebiasQAError(f"{path.parent} is damaged: its files have nothing valid for {error}.") from error
    except (ValueError, TypeError) as error:
        raise DebiasQAError(f"{path} is damaged: a score or a setting is not a valid number.") from error
    f1 = entry.spans.f1
    if len(f1) != entry.data.questions or abs(fmean(f1) - _f1(result.scores[name])) > 0.01:
        raise DebiasQAError(f"{path} does not agree with the spans.json beside it on '{name}'.")
    return entry


def _slices(scores: dict[str, Any]) -> dict[str, Slice]:
    return {name: Slice.model_validate(values) for name, values in flat(scores).items()}


def _text(option: object) -> str:
    """2 and 2.0 give the same text, as JSON tools turn one into the other."""
    return option if isinstance(option, str) else json.dumps(option).removesuffix(".0")


def _f1(scores: dict[str, Any]) -> float:
    return _slices(scores)["all"].f1 or 0.0
