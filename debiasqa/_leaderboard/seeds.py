"""Grouping runs into methods, and averaging each method over its seeds."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean, stdev

import numpy as np

from debiasqa._evaluation.intervals import Bootstrap, Floats
from debiasqa._leaderboard.entries import Entry, grouped, refuse
from debiasqa._leaderboard.names import shown_name, stored_name
from debiasqa._leaderboard.rows import Spread, Sweep
from debiasqa._store.copies import copied_answers


@dataclass(frozen=True, eq=False)
class Method:
    """The runs that differ only in their seed."""

    name: str
    """Its name in the results."""
    label: str
    """Its name on the pages."""
    entries: Sequence[Entry]

    @property
    def first(self) -> Entry:
        """Return the run with the lowest seed, which stands for all in what they share."""
        return self.entries[0]

    @property
    def has_plugins(self) -> bool:
        return bool(self.first.result.plugins)

    @property
    def train_size(self) -> int:
        return max((entry.train.questions for entry in self.entries if entry.train), default=0)

    @property
    def f1(self) -> float:
        return fmean(self.f1_by_seed)

    @property
    def f1_by_seed(self) -> list[float]:
        return [entry.slices["all"].f1 or 0.0 for entry in self.entries]

    @cached_property
    def f1_by_question(self) -> Floats:
        means: Floats = np.mean([entry.spans.f1 for entry in self.entries], axis=0)
        return means

    @cached_property
    def f1_margin(self) -> float:
        """Return half the width of the 95% interval of `f1` over passages."""
        return Bootstrap(self.f1_by_question[:, None], self.first.spans.passages).margin(0)

    def position_margin(self, position: str) -> float:
        """Estimate half the width of the 95% interval of the F1 at one position, over questions and seeds.

        Results do not say which question lies where, so this takes the largest variance that scores from
        0 to 100 with that mean can have.
        """
        f1 = self.score(position, "f1")
        if f1 is None:
            return 0.0
        question_variance = f1.mean * (100 - f1.mean) / max(self.first.slices[position].n, 1)
        seed_variance = (f1.sd or 0) ** 2 / len(self.entries)
        return 1.96 * math.sqrt(question_variance + seed_variance)

    def score(self, part: str, metric: str) -> Spread | None:
        """Return "em" or "f1" on one part of the set, or None if no question is in that part."""
        return _spread(getattr(entry.slices[part], metric) for entry in self.entries)

    def own_slice(self, name: str) -> Spread | None:
        """Return the F1 on one of the user's slices, or None if no question is in it."""
        return _spread(entry.own_slices[name] for entry in self.entries)

    def sweep(self) -> Sweep | None:
        """Average the first sweep with those of the other seeds that tried the same values."""
        swept = [entry for entry in self.entries if entry.sweep]
        if not swept:
            return None
        values = swept[0].sweep.keys()
        alike = [entry for entry in swept if entry.sweep.keys() == values]
        return Sweep(
            option=swept[0].result.sweep[0].option,
            f1={value: fmean(entry.sweep[value] for entry in alike) for value in values},
            f1_without_inference_plugins=fmean(entry.f1_without_inference or 0 for entry in alike),
        )


def group_seeds(entries: Sequence[Entry]) -> list[Method]:
    """Group the runs of one table into methods, and give each a name that no other has."""
    by_method = grouped(entries, lambda entry: json.dumps(entry.method, sort_keys=True))
    groups = [_one_run_per_seed(runs) for runs in by_method.values()]
    firsts = [runs[0] for runs in groups]
    names = _unique_names(firsts, stored_name)
    labels = _unique_names(firsts, shown_name)
    return [Method(name, label, runs) for name, label, runs in zip(names, labels, groups, strict=True)]


def _one_run_per_seed(runs: Sequence[Entry]) -> list[Entry]:
    """Drop exact repeats, and check that the runs that remain are true seeds of one method."""
    by_seed = grouped(runs, lambda entry: entry.seed)
    faults = []
    for first, *repeats in by_seed.values():
        for repeat in repeats:
            if repeat.spans != first.spans:
                faults.append(
                    f"{first.path} and {repeat.path} are the same method with the same seed, and differ. "
                    "Keep one."
                )
    refuse(faults)

    seeds = [by_seed[seed][0] for seed in sorted(by_seed)]
    for first, second in combinations(seeds, 2):
        fault = _why_not_seeds(first, second)
        if fault:
            faults.append(f"{first.path} and {second.path} {fault}")
    refuse(faults)
    return seeds


def _why_not_seeds(first: Entry, second: Entry) -> str | None:
    """Say why two runs with the same plugins and options are still not seeds of one method."""
    shared = copied_answers(first, second)
    if shared:
        return f"give different seeds, but have {shared}."

    codes = {plugin.name: plugin.code for plugin in first.result.plugins if not plugin.is_bundled}
    for plugin in second.result.plugins:
        other_code = codes.get(plugin.name)
        if plugin.code and other_code and plugin.code != other_code:
            return (
                f"would be seeds of one method, but ran different code of plugin '{plugin.name}' "
                "under one version. Keep one."
            )

    if _validation_hash(first) != _validation_hash(second):
        return "would be seeds of one method, but were not validated on the same questions. Keep one."
    return None


def _validation_hash(entry: Entry) -> str | None:
    record = entry.result.data.get("validation")
    return record.sha256 if record else None


def _unique_names(entries: Sequence[Entry], name_of: Callable[[Entry], str]) -> list[str]:
    """Name each entry. Entries of the same name also get the options in which they differ."""
    by_name = grouped(entries, name_of)
    names = []
    for entry in entries:
        name = name_of(entry)
        words = [name]
        for key, value in entry.method.items():
            if any(namesake.method.get(key) != value for namesake in by_name[name]):
                words.append(f"{key}={value}")
        names.append(" ".join(words))
    return names


def _spread(scores: Iterable[float | None]) -> Spread | None:
    values = [score for score in scores if score is not None]
    if not values:
        return None
    return Spread(mean=fmean(values), sd=stdev(values) if len(values) > 1 else None)
