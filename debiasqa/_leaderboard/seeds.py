"""Grouping runs into methods, and averaging each method over its seeds."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

import numpy as np

from debiasqa._evaluation.intervals import Bootstrap, Floats
from debiasqa._leaderboard.entries import Entry, grouped, refuse
from debiasqa._leaderboard.names import shown_name, stored_name
from debiasqa._leaderboard.rows import Spread, Sweep, value_text
from debiasqa._store.copies import copied_answers


@dataclass(frozen=True, eq=False)
class Method:
    """The runs that differ only in their seed."""

    name: str
    """Its name in the results."""
    label: str
    """Its name on the pages."""
    entries: Sequence[Entry]
    varied: Mapping[str, Any]
    """Its value of each setting and option that was varied on its board."""

    @property
    def settings(self) -> dict[str, str]:
        """Return the varied values that its baseline must share: those that are no plugin's option."""
        return {name: value_text(value) for name, value in self.varied.items() if "." not in name}

    @property
    def first(self) -> Entry:
        """Return the run with the lowest seed, which stands for all in what they share."""
        return self.entries[0]

    @property
    def has_plugins(self) -> bool:
        return bool(self.first.result.plugins)

    @property
    def changes_training(self) -> bool:
        return any(plugin.role.trains for plugin in self.first.result.plugins)

    @property
    def inference_change(self) -> float | None:
        """Return how much F1 its inference plugins add to the models that they ran on, if it has any."""
        plain = [entry.f1_without_inference for entry in self.entries]
        known = [f1 for f1 in plain if f1 is not None]
        return self.f1 - fmean(known) if len(known) == len(plain) else None

    def models_among(self, other: Method) -> Method | None:
        """Return the runs of `other` that are this method's own without their inference plugins.

        It is None unless `other` has one for each seed.
        """
        by_seed = {entry.seed: entry for entry in other.entries}
        if not all(entry.seed in by_seed and entry.ran_on(by_seed[entry.seed]) for entry in self.entries):
            return None
        return replace(other, entries=[by_seed[entry.seed] for entry in self.entries])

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
        """Return "em", "f1" or "strict" on one part of the set, or None unless every seed has that score."""
        return _spread(getattr(entry.slices[part], metric) for entry in self.entries)

    def own_slice(self, name: str) -> Spread | None:
        """Return the F1 on one of the user's slices, or None if no question is in it."""
        return _spread(entry.own_slices[name] for entry in self.entries)

    def question_f1(self) -> dict[str, float]:
        """Return the F1 on each question that repeats, over the seeds that recorded it."""
        recorded = [entry.question_f1 for entry in self.entries if entry.question_f1]
        questions = dict.fromkeys(question for scores in recorded for question in scores)
        return {
            question: fmean(scores[question] for scores in recorded if question in scores)
            for question in questions
        }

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


def group_seeds(entries: Sequence[Entry], varied: Sequence[str]) -> list[Method]:
    """Group the runs of one table into methods. No two have the same name and the same `varied` values."""

    def method_key(entry: Entry) -> str:
        settings = [value_text(entry.value_of(name)) for name in varied if "." not in name]
        return json.dumps([entry.method, settings], sort_keys=True)

    methods = []
    for runs in grouped(entries, method_key).values():
        # One grid may vary a setting to the value that another has anyway. Its runs say more.
        runs.sort(key=lambda entry: -len(entry.varied))
        described = runs[0]
        seeds = _one_run_per_seed(runs)
        values = {name: described.value_of(name) for name in varied}
        methods.append(Method(stored_name(seeds[0]), shown_name(seeds[0], described.varied), seeds, values))

    names = _unique_names(methods, lambda method: method.name)
    labels = _unique_names(methods, lambda method: method.label)
    return [
        replace(method, name=name, label=label)
        for method, name, label in zip(methods, names, labels, strict=True)
    ]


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

    if not _were_validated_alike(first, second):
        return "would be seeds of one method, but were not validated on the same questions. Keep one."
    return None


def _were_validated_alike(first: Entry, second: Entry) -> bool:
    """Compare the validation questions: by hash, or by number if the ids are those of two copies."""
    one, other = first.result.data.get("validation"), second.result.data.get("validation")
    if one is None or other is None:
        return one is other
    if first.train and second.train and first.train.whole_sha256 != second.train.whole_sha256:
        return one.questions == other.questions
    return one.sha256 == other.sha256


def _unique_names(methods: Sequence[Method], name_of: Callable[[Method], str]) -> list[str]:
    """Name each method. Those with one name and the same varied values also get the options that differ."""
    names = []
    for method in methods:
        name = name_of(method)
        namesakes = [other for other in methods if name_of(other) == name and other.varied == method.varied]
        words = [name]
        for key, value in method.first.method.items():
            if any(namesake.first.method.get(key) != value for namesake in namesakes):
                words.append(f"{key}={value}")
        names.append(" ".join(words))
    return names


def _spread(scores: Iterable[float | None]) -> Spread | None:
    by_seed = list(scores)
    values = [score for score in by_seed if score is not None]
    if len(values) < len(by_seed):
        return None
    return Spread(mean=fmean(values), sd=stdev(values) if len(values) > 1 else None)
