"""One run's scores on one evaluation set, with all that decides which runs it is ranked with."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Self, TypeVar

import pydantic

from debiasqa._evaluation.own_slices import members, warn_of_absent
from debiasqa._leaderboard.rows import Credit, value_text
from debiasqa._plugins.record import label
from debiasqa._store.identity import digest, public_name
from debiasqa._store.private_paths import hide_paths
from debiasqa._store.result import DataRecord, ModelRecord, Usage
from debiasqa._store.runs import varied_values
from debiasqa._store.stored import StoredSet
from debiasqa._util.errors import DebiasQAError

K = TypeVar("K", bound=Hashable)

SUBSET_SETTINGS = ("answer_sentence", "answer_share", "max_train")
_Percent = Annotated[float, pydantic.Field(ge=0, le=100)]


class Slice(pydantic.BaseModel):
    """The scores on one part of an evaluation set."""

    n: int
    em: _Percent | None
    f1: _Percent | None
    strict: _Percent | None = None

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
    train_hash: str | None
    eval_hash: str
    """This and `train_hash` are those of the result's own copies of the data, until `with_text_names`."""
    slices: dict[str, Slice]
    """By "all", "first", "later" and each position."""
    by_question: dict[str, Slice]
    """For the questions that repeat, if they make up much of the set. Their names may be published."""
    needs_strict: bool
    scorer: str
    """It tells the rules of `contains` apart from those that older results were scored by."""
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
    credit: Credit | None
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
    def question_names(self) -> list[str]:
        """Return the names that the questions have in any copy of the set, or else their ids."""
        return self.spans.text_ids or self.spans.ids

    @property
    def question_f1(self) -> dict[str, float]:
        return {question: scores.f1 or 0.0 for question, scores in self.by_question.items()}

    @property
    def varied(self) -> dict[str, Any]:
        return varied_values(self.result)

    def value_of(self, name: str) -> Any:
        """Return the value that was asked of a setting or a "plugin.option", or None if it has none."""
        if name in self.varied:
            return self.varied[name]
        return hide_paths((self.result.config | self._asked_options | {"model": self.model}).get(name))

    def ran_on(self, other: Entry) -> bool:
        """Tell whether `other` is this run without its inference plugins, by its plugins and its score."""
        kept = [plugin for plugin in self.result.plugins if not plugin.role.is_inference]
        if self.f1_without_inference is None or label(kept) != other.plugin_list:
            return False
        return math.isclose(self.f1_without_inference, other.slices["all"].f1 or 0.0, abs_tol=1e-9)

    @property
    def usage(self) -> Usage | None:
        """Return the calls of a language model's `bench` cell, or None for any other result."""
        return self.result.usage.get(self.name) if self.result.cell else None

    @property
    def is_evaluated_model(self) -> bool:
        """Tell whether this is a result of `evaluate`, whose row stands for a model and not for a method."""
        return self.train is None and self.usage is None

    @property
    def _asked_options(self) -> dict[str, Any]:
        """Return the plugins' options. A tuned one is as it was asked, as its value depends on the seed."""
        options: dict[str, Any] = {}
        for plugin in self.result.plugins:
            options |= {f"{plugin.name}.{option}": value for option, value in plugin.options.items()}
        return options | {tuned.option: tuned.asked for tuned in self.result.tuned}

    @cached_property
    def options(self) -> dict[str, str]:
        """Return the plugins' options as text, after the versions of the plugins that are not bundled.

        Paths are hidden as in a `bench` cell, so that no page shows one, and a run can share a cell's row.
        """
        options: dict[str, Any] = {}
        for plugin in self.result.plugins:
            if not plugin.is_bundled:
                options[f"{plugin.name} version"] = plugin.version
        options |= {option: hide_paths(value) for option, value in self._asked_options.items()}
        if self.is_evaluated_model:  # Only their answers tell two such models of one name apart.
            answers = self.spans.model_dump(
                exclude={"text_ids"} if self.spans.failed else {"text_ids", "failed"}
            )
            options["model"] = self.model
            options["answers"] = digest(answers)
        return {key: value_text(value) for key, value in options.items()}

    @property
    def method(self) -> dict[str, str]:
        """Return all that the seeds of one method share: `options`, and the bundled plugins' revisions."""
        bundled = [plugin for plugin in self.result.plugins if plugin.is_bundled]
        return self.options | {f"{plugin.name} revision": str(plugin.revision) for plugin in bundled}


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
    wanted = {
        eval_hash: _named_slices(slices, of_set)
        for eval_hash, of_set in grouped(entries, lambda entry: entry.eval_hash).items()
    }
    for entry in entries:
        f1 = {}
        for name, numbers in members(wanted[entry.eval_hash], entry.question_names).items():
            f1[name] = fmean(entry.spans.f1[number] for number in numbers) if numbers else None
        sliced.append(replace(entry, own_slices=f1))
    return sliced


def _named_slices(slices: Mapping[str, Set[str]], entries: Sequence[Entry]) -> dict[str, set[str]]:
    """Turn the slices' ids into the questions' names, so that one copy's ids serve for every copy."""
    pairs = {pair for entry in entries for pair in zip(entry.spans.ids, entry.question_names, strict=True)}
    return {name: {question for id_, question in pairs if id_ in ids} for name, ids in slices.items()}


def varied_names(entries: Iterable[Entry]) -> list[str]:
    """Name the settings and options that a grid varied for any of these runs."""
    return sorted({name for entry in entries for name in entry.varied})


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
