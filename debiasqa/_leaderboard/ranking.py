"""Deciding which runs may be ranked together, and building their boards, tables and rows."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from debiasqa._data.example import POSITIONS
from debiasqa._leaderboard.entries import Entry, grouped, refuse
from debiasqa._leaderboard.names import summarize
from debiasqa._leaderboard.noise import gain_over, least_margin, pooled_seed_margin
from debiasqa._leaderboard.rows import (
    SCORES,
    UNKNOWN_SUBSET,
    Board,
    Calls,
    Gain,
    Row,
    Table,
    TrainingData,
    short_name,
    training_title,
)
from debiasqa._leaderboard.seeds import Method, group_seeds
from debiasqa._store.result import DataRecord
from debiasqa._util.errors import DebiasQAError, choices


class _Standing(NamedTuple):
    """How a method compares with the others of its table. `Row` describes the fields."""

    gain: Gain | None
    gap_closed: float | None
    leads: bool


@dataclass(frozen=True)
class _Yardsticks:
    """What the methods of one table are measured against."""

    best: Method
    worst: Method
    baseline: Method | None
    control: Method | None
    gap: float | None
    """The control's gain over the baseline. None unless that is clearly above zero."""
    seed_margin: float

    def standing(self, method: Method) -> _Standing:
        gain = None
        if self.baseline and method is not self.baseline:
            gain = gain_over(method, self.baseline, self.seed_margin)

        gap_closed = None
        if self.gap is not None:
            gap_closed = 100 * gain.value / self.gap if gain else 0.0

        advantage = gain or gain_over(method, self.baseline or self.worst, self.seed_margin)
        leads = (
            method is not self.control
            and advantage.value > advantage.noise
            and gain_over(method, self.best, self.seed_margin).is_noise
        )
        return _Standing(gain, gap_closed, leads)


def rank(entries: Sequence[Entry], lead: str | None = None) -> list[Board]:
    """Build the boards. Those of the model `lead` come first."""
    groups = sorted(grouped(entries, _board_key).values(), key=_board_order)
    if lead is not None:
        known = _model_names(entries)
        if lead not in known:
            raise DebiasQAError(
                f"`lead` names the model '{lead}', which has no result. {choices(lead, known)}"
            )
        groups.sort(key=lambda group: lead not in _model_names(group))
    return [_board(group) for group in groups]


def _board_key(entry: Entry) -> str:
    """Return what the runs of one board share.

    Scores on a set that the model was trained on are never ranked against test scores.
    """
    data, scorer = entry.data, entry.result.scorer
    if entry.train is None:
        return json.dumps([data.sha256, entry.recipe, scorer, data.all_seen])
    return json.dumps([_training_key(entry, entry.train), data.sha256, scorer, data.all_seen])


def _training_key(entry: Entry, train: DataRecord) -> str:
    model = entry.result.model
    return json.dumps([model.name, model.revision or model.sha256, train.whole_sha256, entry.recipe])


def _board_order(entries: Sequence[Entry]) -> tuple[bool, bool, int, str, str]:
    """Put test scores before other scores, trained models before evaluated ones, and larger boards first."""
    first = entries[0]
    return first.data.all_seen, first.train is None, -len(entries), first.name, _board_key(first)


def _model_names(entries: Sequence[Entry]) -> set[str]:
    """Return the models' names, both in full and as the pages' headings shorten them."""
    return {entry.model for entry in entries} | {short_name(entry.model) for entry in entries}


def _board(entries: Sequence[Entry]) -> Board:
    _check_same_questions(entries)
    first = entries[0]
    unit = "rank" if first.recipe.get("shortcut") else "sentence"

    by_table = grouped(entries, _table_key)
    methods_by_table = [group_seeds(by_table[key]) for key in sorted(by_table)]
    all_methods = [method for methods in methods_by_table for method in methods]
    seed_margin = pooled_seed_margin(all_methods)
    controls = {
        method.train_size: method
        for method in all_methods
        if method.first.subset == "all" and not method.has_plugins
    }

    training = None
    if first.train:
        training = TrainingData(
            name=short_name(first.train.source),
            sha256=first.train.source_sha256 or "",
            key=_training_key(first, first.train),
        )
    return Board(
        model=first.model,
        revision=first.result.model.revision,
        recipe=first.recipe,
        training=training,
        ranks_orders=first.usage is not None,
        eval_set=first.name,
        eval_source=short_name(first.data.source),
        eval_sha256=first.data.sha256,
        eval_questions=first.data.questions,
        scorer=first.result.scorer,
        has_documents=bool(first.data.documents),
        unit=unit,
        all_seen=first.data.all_seen,
        least_margin=least_margin(first.spans.passages),
        tables=[_table(methods, controls, seed_margin, unit) for methods in methods_by_table],
    )


def _check_same_questions(entries: Sequence[Entry]) -> None:
    """Refuse the runs that list other questions than most runs do."""
    by_questions = grouped(entries, lambda entry: tuple(entry.spans.ids))
    usual = max(by_questions.values(), key=len)[0]
    odd = [entry for entry in entries if entry.spans.ids != usual.spans.ids]
    refuse([f"{entry.path} has other questions than {usual.path}." for entry in odd])


def _table_key(entry: Entry) -> tuple[str, float, int, str]:
    """Return what the runs of one table share. Sorted by it, a subset's most skewed table comes first."""
    share = 1 if entry.share is None else entry.share
    language_model = entry.model if entry.usage else ""
    return entry.subset, -share, entry.max_train or 0, language_model


def _table(methods: Sequence[Method], controls: Mapping[int, Method], seed_margin: float, unit: str) -> Table:
    """Rank the methods of one table. `controls` are by the number of their training questions."""
    methods = sorted(methods, key=lambda method: (-round(method.f1, 6), method.label))
    first = methods[0].first
    train_size = max(method.train_size for method in methods)

    baseline = None
    if first.subset != UNKNOWN_SUBSET or first.usage:  # Otherwise each row is another model.
        baseline = next((method for method in methods if not method.has_plugins), None)
    control = None if first.subset == "all" else controls.get(train_size)
    gap = None
    if baseline and control:
        control_gain = gain_over(control, baseline, seed_margin)
        if control_gain.value > control_gain.noise:
            gap = control_gain.value
    yardsticks = _Yardsticks(methods[0], methods[-1], baseline, control, gap, seed_margin)

    if first.usage:
        title = f"Answered by {first.model}"
    else:
        title = training_title(first.subset, train_size, first.share, unit)
    rows = {method: _row(method, yardsticks.standing(method)) for method in methods}
    return Table(
        title=title,
        subset=first.subset,
        share=first.share,
        train_size=train_size,
        rows=list(rows.values()),
        baseline=rows[baseline] if baseline else None,
        control=_row(control, yardsticks.standing(control)) if control else None,
    )


def _row(method: Method, standing: _Standing) -> Row:
    first, entries = method.first, method.entries
    scored = [*SCORES, *((position, "f1") for position in POSITIONS)]
    calls = None
    if first.usage:
        calls = Calls(first.usage.calls, first.usage.tokens, faults=sum(first.usage.faults.values()))
    return Row(
        name=method.name,
        label=method.label,
        plugin_list=first.plugin_list,
        plugins=[summarize(plugin) for plugin in first.result.plugins],
        options=first.options,
        seeds=len(entries),
        model=first.model,
        eval_set=first.name,
        train_size=first.train.questions if first.train else None,
        train_seconds=fmean(entry.train_seconds for entry in entries),
        devices=sorted({f"{entry.result.device}, {entry.result.precision}" for entry in entries}),
        calls=calls,
        saw_eval_inputs=any(entry.result.saw_eval_inputs for entry in entries),
        seen_left_out=max(entry.data.seen_left_out for entry in entries),
        f1=method.f1,
        f1_margin=method.f1_margin,
        scores={(part, metric): method.score(part, metric) for part, metric in scored},
        position_margins={position: method.position_margin(position) for position in POSITIONS},
        own_slices={name: method.own_slice(name) for name in first.own_slices},
        sweep=method.sweep(),
        gain=standing.gain,
        gap_closed=standing.gap_closed,
        leads=standing.leads,
    )
