"""Which runs may be ranked together, and their ranking."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import PurePath
from typing import TypeVar

from debiasqa._leaderboard.entries import UNKNOWN, Entry, completed, refuse
from debiasqa._leaderboard.methods import Difference, Row, difference, seed_margin
from debiasqa._leaderboard.names import shown_name, stored_name
from debiasqa._store.copies import copied_answers
from debiasqa._util.errors import DebiasQAError, choices

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Standing:
    row: Row
    leads: bool
    """Whether it is within noise of the best, and more than noise above the baseline, or else the worst."""
    gain: Difference | None
    """Over the baseline."""
    gap_closed: float | None
    """In percent."""


@dataclass(frozen=True)
class Table:
    """The methods trained on one subset, best first."""

    subset: str
    questions: int
    standings: list[Standing]
    baseline: Row | None
    control: Standing | None
    share: float | None = None
    """Of the training answers that lie in the subset's sentence, unless all do."""

    @property
    def reader(self) -> str:
        """The language model whose orders of documents it ranks, if it is such a table."""
        entry = self.standings[0].row.entries[0] if self.standings else None
        return entry.model if entry and entry.usage else ""

    @property
    def unit(self) -> str:
        """What its positions count."""
        return (
            "rank"
            if self.standings and self.standings[0].row.entries[0].recipe.get("shortcut")
            else "sentence"
        )

    @property
    def title(self) -> str:
        if self.reader:
            return f"Answered by {self.reader}"
        if self.subset == UNKNOWN:
            return "Evaluated models, whose training may differ"
        share = "" if self.share is None else f"{100 * self.share:g}% of them "
        where = "unfiltered" if self.subset == "all" else f"{share}answered in {self.unit} {self.subset}"
        return f"Trained on {self.questions:,} questions, {where}"


@dataclass(frozen=True)
class Board:
    """Runs with one model, training source, recipe and evaluation set."""

    sample: Entry
    tables: list[Table]

    @property
    def rows(self) -> list[Row]:
        return [standing.row for table in self.tables for standing in table.standings]


def rank(entries: Sequence[Entry], lead: str | None = None) -> list[Board]:
    """The boards of the model `lead` come first, then those with more runs, and evaluated models last."""
    groups = _grouped(completed(entries), _board_key)

    def place(key: str) -> tuple[bool, bool, int, str, str]:
        sample = groups[key][0]
        return sample.data.all_seen, not sample.train, -len(groups[key]), sample.name, key

    order = sorted(groups, key=place)
    if lead is not None:
        names = {key: _model_names(groups[key]) for key in order}
        if lead not in (known := set().union(*names.values())):
            raise DebiasQAError(
                f"`lead` names the model '{lead}', which has no result. {choices(lead, known)}"
            )
        order.sort(key=lambda key: lead not in names[key])
    return [_board(groups[key]) for key in order]


def narrowed(boards: Sequence[Board], methods: str | Sequence[str]) -> list[Board]:
    """Only these methods, in this order. Gains and marks stay those of the whole table."""
    labels = {row.name: row.label for b in boards for row in b.rows} | {
        row.label: row.label for b in boards for row in b.rows
    }
    wanted = []
    for given in [methods] if isinstance(methods, str) else methods:
        parts = [part.strip() for part in given.split(",")]
        while parts:  # A name may hold commas itself, and the longest that fits is meant.
            count = next((n for n in range(len(parts), 0, -1) if ",".join(parts[:n]) in labels), 0)
            if not count:
                raise DebiasQAError(
                    f"`methods` names '{parts[0]}', which has no result. "
                    + choices(parts[0], set(labels.values()))
                )
            wanted.append(labels[",".join(parts[:count])])
            parts = parts[count:]

    def kept(table: Table) -> Table:
        by_label = {standing.row.label: standing for standing in table.standings}
        return replace(
            table, standings=[by_label[label] for label in dict.fromkeys(wanted) if label in by_label]
        )

    boards = [replace(b, tables=[table for table in map(kept, b.tables) if table.standings]) for b in boards]
    return [board for board in boards if board.tables]


def _model_names(entries: Sequence[Entry]) -> set[str]:
    """In full, and without the publisher, as in the pages' headings."""
    return {name for entry in entries for name in (entry.model, PurePath(entry.model).name)}


def _board_key(entry: Entry) -> str:
    """Scores on a set that the model was trained on are never ranked against test scores."""
    scorer, data = entry.result.scorer, entry.data
    if not entry.train:
        return json.dumps([data.sha256, entry.recipe, scorer, data.all_seen])
    return json.dumps([training_key(entry), data.sha256, scorer, data.all_seen])


def training_key(entry: Entry) -> str:
    model, train = entry.result.model, entry.train
    assert train is not None
    return json.dumps(
        [model.name, model.revision or model.sha256, train.source_sha256 or train.sha256, entry.recipe]
    )


def _board(entries: Sequence[Entry]) -> Board:
    usual = max(_grouped(entries, lambda entry: tuple(entry.spans.ids)).values(), key=len)[0]
    refuse(
        [
            f"{e.path} has other questions than {usual.path}."
            for e in entries
            if e.spans.ids != usual.spans.ids
        ]
    )
    subsets = _grouped(
        entries,
        lambda e: (e.subset, -(1 if e.share is None else e.share), e.max_train or 0, e.usage and e.model),
    )
    rows = {key: _rows(subsets[key]) for key in sorted(subsets)}
    one_seed = seed_margin([row for subset in rows.values() for row in subset])
    unfiltered = [row for (subset, *_), some in rows.items() if subset == "all" for row in some]
    controls = {_trained_on([row]): row for row in unfiltered if row.plugins == "none"}
    tables = [_table(subset, some, controls, one_seed) for (subset, *_), some in rows.items()]
    return Board(entries[0], tables)


def _table(subset: str, rows: Sequence[Row], controls: dict[int, Row], one_seed: float) -> Table:
    rows = sorted(rows, key=lambda row: (-round(row.f1, 6), row.label))
    is_one_model = subset != UNKNOWN or rows[0].entries[0].usage
    baseline = next((row for row in rows if row.plugins == "none" and is_one_model), None)
    questions = _trained_on(rows)
    control = None if subset == "all" else controls.get(questions)
    whole = difference(control, baseline, one_seed) if control and baseline else None
    gap = whole.value if whole and not whole.is_noise else 0

    def standing(row: Row) -> Standing:
        gain = difference(row, baseline, one_seed) if baseline and row is not baseline else None
        lead = gain or difference(row, baseline or rows[-1], one_seed)
        leads = row is not control and lead.value > lead.noise and difference(row, rows[0], one_seed).is_noise
        return Standing(row, leads, gain, 100 * (gain.value if gain else 0) / gap if gap > 0 else None)

    standings, share = list(map(standing, rows)), rows[0].entries[0].share
    return Table(subset, questions, standings, baseline, standing(control) if control else None, share)


def _trained_on(rows: Sequence[Row]) -> int:
    return max((entry.train.questions for row in rows for entry in row.entries if entry.train), default=0)


def _rows(entries: Sequence[Entry]) -> list[Row]:
    """A repeat with the same predictions counts once."""
    methods = []
    for runs in _grouped(entries, lambda entry: json.dumps(entry.method, sort_keys=True)).values():
        by_seed = _grouped(runs, lambda entry: entry.seed)
        refuse(
            [
                f"{first.path} and {other.path} are the same method with the same seed, and differ. Keep one."
                for first, *others in by_seed.values()
                for other in others
                if other.spans != first.spans
            ]
        )
        seeds = [by_seed[seed][0] for seed in sorted(by_seed)]
        refuse(
            [
                f"{first.path} and {other.path} give different seeds, but have {shared}."
                for first, other in combinations(seeds, 2)
                if (shared := copied_answers(first, other))
            ]
        )
        refuse([fault for first, other in combinations(seeds, 2) if (fault := _unlike(first, other))])
        methods.append(seeds)
    firsts = [runs[0] for runs in methods]
    return [
        Row(_unique(stored_name, runs[0], firsts), _unique(shown_name, runs[0], firsts), runs)
        for runs in methods
    ]


def _unlike(first: Entry, other: Entry) -> str | None:
    """Say why two runs with the same plugins and options are still not seeds of one method."""
    both = f"{first.path} and {other.path} would be seeds of one method, but"
    codes = {plugin.name: plugin.code for plugin in first.result.plugins if not plugin.is_bundled}
    for plugin in other.result.plugins:
        if plugin.code and codes.get(plugin.name) not in (None, plugin.code):
            return f"{both} ran different code of plugin '{plugin.name}' under one version. Keep one."
    validations = [entry.result.data.get("validation") for entry in (first, other)]
    if len({record.sha256 if record else None for record in validations}) > 1:
        return f"{both} were not validated on the same questions. Keep one."
    return None


def _unique(name: Callable[[Entry], str], entry: Entry, others: Sequence[Entry]) -> str:
    """Methods of one name are told apart by the options in which they differ."""
    namesakes = [other.method for other in others if name(other) == name(entry)]
    marks = [
        f"{key}={value}" for key, value in entry.method.items() if any(n.get(key) != value for n in namesakes)
    ]
    return " ".join([name(entry), *marks])


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], K]) -> dict[K, list[Entry]]:
    groups: dict[K, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups
