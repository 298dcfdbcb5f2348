"""Finding and reading result files."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Self, TypeVar

import pydantic

from debiasqa._data.sources import DEMO
from debiasqa._evaluation.own_slices import members, warn_of_absent
from debiasqa._evaluation.slices import flat
from debiasqa._leaderboard.rows import UNKNOWN_SUBSET
from debiasqa._plugins.record import label
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import digest, public_name
from debiasqa._store.private_paths import hide_paths
from debiasqa._store.result import DataRecord, ModelRecord, Result, Usage
from debiasqa._store.settings import RunSettings, ScoringSettings, Use
from debiasqa._store.stored import StoredSet, read_sets
from debiasqa._util.errors import DebiasQAError

K = TypeVar("K", bound=Hashable)

_RUN_FILES = ("result.json", "spans.json", "run.json")
"""A folder with any of these is a run, finished or not."""
_SUBSET_SETTINGS = ("answer_sentence", "answer_share", "max_train")
_Percent = Annotated[float, pydantic.Field(ge=0, le=100)]
_SECONDS = pydantic.TypeAdapter(Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)])


class Slice(pydantic.BaseModel):
    """The scores on one part of an evaluation set."""

    n: int
    em: _Percent | None
    f1: _Percent | None

    @pydantic.model_validator(mode="after")
    def _check_scored(self) -> Self:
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
    """The settings that the runs of one board share."""
    subset: str
    """The sentence that holds the training answers, or "all", or `UNKNOWN_SUBSET`."""
    share: float | None
    """The share of the training answers that lie in that sentence. None if all do."""
    max_train: int | None
    own_slices: Mapping[str, float | None] = field(default_factory=dict)
    """F1 on each of the user's own slices."""

    @property
    def path(self) -> Path:
        return self.folder.result

    @property
    def seed(self) -> int:
        return self.result.seed or 0

    @property
    def plugin_list(self) -> str:
        return label(self.result.plugins)

    @property
    def model(self) -> str:
        """Return the model's name, without the path of a local one."""
        return public_name(self.result.model.name)

    @property
    def usage(self) -> Usage | None:
        """Return the calls of a language model's `bench` cell, or None for any other result."""
        return self.result.usage.get(self.name) if self.result.cell else None

    @property
    def is_evaluated_model(self) -> bool:
        """Tell whether this is a result of `evaluate`, whose row stands for a model and not for a method."""
        return self.train is None and self.usage is None

    @cached_property
    def options(self) -> dict[str, str]:
        """Return the plugins' options as text, after the versions of the plugins that are not bundled.

        Paths are hidden as in a `bench` cell, so that no page shows one, and a run can share a cell's row.
        """
        plugins = self.result.plugins
        options: dict[str, Any] = {}
        for plugin in plugins:
            if not plugin.is_bundled:
                options[f"{plugin.name} version"] = plugin.version
        for plugin in plugins:
            for option, value in plugin.options.items():
                options[f"{plugin.name}.{option}"] = hide_paths(value)
        if self.is_evaluated_model:  # Only their answers tell two such models of one name apart.
            answers = self.spans.model_dump(exclude=None if self.spans.failed else {"failed"})
            options["model"] = self.model
            options["answers"] = digest(answers)
        for tuned in self.result.tuned:  # The value that was chosen depends on the seed.
            options[tuned.option] = hide_paths(tuned.asked)
        return {key: _option_text(value) for key, value in options.items()}

    @property
    def method(self) -> dict[str, str]:
        """Return all that the seeds of one method share: `options`, and the bundled plugins' revisions."""
        bundled = [plugin for plugin in self.result.plugins if plugin.is_bundled]
        return self.options | {f"{plugin.name} revision": str(plugin.revision) for plugin in bundled}


def read_entries(folders: Sequence[Path]) -> tuple[list[Entry], dict[str, str]]:
    """Read every result under the folders. Also return the runs that cannot be ranked, each with the reason.

    Damaged results are an error, which names them all.
    """
    entries: list[Entry] = []
    left_out = {}
    faults = []
    for run in _find_runs(folders):
        if not run.result.exists():
            left_out[str(run.path)] = "it has no result.json, so the run is unfinished."
            continue
        try:
            result = run.read_result()
            if any(record.source in DEMO for record in result.data.values()):
                left_out[str(run.path)] = (
                    "it used the demo corpus, which is no benchmark. Give the suite real data with `data`."
                )
            else:
                entries += [_entry(stored) for stored in read_sets(run, result)]
        except DebiasQAError as error:
            faults.append(str(error))
    refuse(faults)
    if not entries:
        reasons = "".join(f"\n  {run}: {reason}" for run, reason in left_out.items())
        raise DebiasQAError(f"There is no result to rank in {', '.join(map(str, folders))}.{reasons}")
    return entries, left_out


def with_model_hashes(entries: Sequence[Entry]) -> list[Entry]:
    """Take a local model without a hash to be the hashed model of the same name, if there is only one.

    Its seeds then share a row with that model's.
    """
    hashed: dict[str, dict[str, ModelRecord]] = {}  # By name, and then by hash.
    for entry in entries:
        model = entry.result.model
        if model.sha256:
            hashed.setdefault(entry.model, {})[model.sha256] = model

    def with_hash(entry: Entry) -> Entry:
        model = entry.result.model
        namesakes = list(hashed.get(entry.model, {}).values())
        if model.sha256 or model.revision or len(namesakes) != 1:
            return entry
        return replace(entry, result=entry.result.model_copy(update={"model": namesakes[0]}))

    return [with_hash(entry) for entry in entries]


def with_own_slices(entries: Sequence[Entry], slices: Mapping[str, Set[str]]) -> list[Entry]:
    """Add the F1 on the user's own slices. It is None where a set has no question of a slice."""
    if not slices:
        return list(entries)
    warn_of_absent(slices, {id_ for entry in entries for id_ in entry.spans.ids})
    sliced = []
    for entry in entries:
        f1 = {}
        for name, numbers in members(slices, entry.spans.ids).items():
            f1[name] = fmean(entry.spans.f1[number] for number in numbers) if numbers else None
        sliced.append(replace(entry, own_slices=f1))
    return sliced


def grouped(entries: Iterable[Entry], key: Callable[[Entry], K]) -> dict[K, list[Entry]]:
    """Group entries by a key, keeping their order."""
    groups: dict[K, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def refuse(faults: Sequence[str]) -> None:
    """Stop with a list of the faults, if there are any."""
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise DebiasQAError(f"No leaderboard was written. Mend or remove these results:{listed}")


def _find_runs(folders: Sequence[Path]) -> list[RunFolder]:
    """List the run folders at any depth. One that is reached by two paths is listed once."""
    by_real_path = {}
    for folder in folders:
        if not folder.is_dir():
            raise DebiasQAError(f"There is no folder {folder}. Pass the `out` of `debiasqa bench` or `run`.")
        for name in _RUN_FILES:
            for file in folder.rglob(name):
                by_real_path[file.parent.resolve()] = file.parent
    return [RunFolder(path) for path in sorted(by_real_path.values())]


def _entry(stored: StoredSet) -> Entry:
    """Read one set's scores and settings, and check them."""
    path = stored.folder.result
    try:
        entry = _parse_entry(stored)
    except KeyError as error:
        raise DebiasQAError(f"{path.parent} is damaged: its files have nothing valid for {error}.") from error
    except (ValueError, TypeError) as error:
        raise DebiasQAError(f"{path} is damaged: a score or a setting is not a valid number.") from error

    by_question = entry.spans.f1
    claimed = entry.slices["all"].f1 or 0.0
    if len(by_question) != entry.data.questions or abs(fmean(by_question) - claimed) > 0.01:
        raise DebiasQAError(f"{path} does not agree with the spans.json beside it on '{stored.name}'.")
    return entry


def _parse_entry(stored: StoredSet) -> Entry:
    result, name = stored.result, stored.name
    is_trained = result.command == "run"
    config = result.config
    recipe_keys = _recipe_keys(result)
    keys = [*recipe_keys, *_SUBSET_SETTINGS] if is_trained else recipe_keys
    settings = RunSettings(**{key: config[key] for key in keys if config[key] is not None})
    # A training loop of the user's own may leave parts of its recipe unknown.
    recipe = {key: None if config[key] is None else getattr(settings, key) for key in recipe_keys}

    plain = result.without_inference_plugins
    return Entry(
        folder=stored.folder,
        result=result,
        name=name,
        spans=stored.spans,
        train=result.data["train"] if is_trained else None,
        slices=_slices(result.scores[name]),
        sweep={str(point.value): _overall_f1(point.scores[name]) for point in result.sweep},
        f1_without_inference=_overall_f1(plain.scores[name]) if plain else None,
        train_seconds=_SECONDS.validate_python(result.timings["train_seconds"]),
        recipe=recipe,
        subset=settings.answer_sentence if is_trained else UNKNOWN_SUBSET,
        share=None if settings.answer_share == 1 else settings.answer_share,
        max_train=settings.max_train,
    )


def _recipe_keys(result: Result) -> list[str]:
    """List the settings that results of this kind must share to be ranked together."""
    if result.command == "run":
        return list(RunSettings.named(Use.RECIPE))
    # An evaluated model's null threshold is its own, and no part of a recipe.
    keys = [key for key in ScoringSettings.named(Use.RECIPE) if key != "null_threshold"]
    if result.cell and result.usage:
        of_language_models = ScoringSettings.named(Use.CHAT | Use.ANY_READER)
        return [key for key in keys if key in of_language_models]
    return keys


def _slices(scores: dict[str, Any]) -> dict[str, Slice]:
    return {name: Slice.model_validate(values) for name, values in flat(scores).items()}


def _overall_f1(scores: dict[str, Any]) -> float:
    return _slices(scores)["all"].f1 or 0.0


def _option_text(value: object) -> str:
    """Write an option's value. 2 and 2.0 give the same text, as JSON tools turn one into the other."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
